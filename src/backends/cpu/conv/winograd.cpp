// Winograd's method on the last two axes of each phase: a patch of 4 x 4 results takes 6 x 6 products for 3 x 3
// taps, and 5 x 5 for 2 x 2. Each point of the patches is a matrix product of its own. Taps along the depth are
// added plainly.
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/panel_products.h"
#include "backends/cpu/conv/tiled_conv.h"
#include "backends/cpu/conv/winograd_kernels.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

using Transform = WinogradKernels::Transform;
using Method = WinogradKernels::Method;

/// The distances between a patch's points, down and across.
using PatchSteps = TransformPass::Steps;

void transform_patch(const Transform& down, const Transform& across, const std::byte* in, PatchSteps in_steps,
                     std::byte* out, PatchSteps out_steps, int64_t bytes) {
  constexpr int64_t kPiece = 256;
  constexpr int64_t kRow = WinogradKernels::kMostPoints * kPiece;
  alignas(kWorkspaceAlignment) std::array<std::byte, WinogradKernels::kMostPoints * kRow> halfway;
  for (int64_t done = 0; done < bytes; done += kPiece) {
    const int64_t piece = std::min(kPiece, bytes - done);
    down.apply({in + done, in_steps, halfway.data(), {kRow, kPiece}, across.from, piece});
    across.apply({halfway.data(), {kPiece, kRow}, out + done, {out_steps.line, out_steps.point}, down.to, piece});
  }
}

/// The two methods of a phase.
struct Patch {
  Patch(const Phases& phases, const WinogradKernels& kernels)
      : down(kernels.by_taps[phases[1]->taps - 1]),
        across(kernels.by_taps[phases[2]->taps - 1]),
        depth_taps(phases[0]->taps) {}

  int64_t points() const { return down.cells.to * across.cells.to; }
  int64_t count(const Spatial& steps) const {
    return ceil_div(steps[1], down.results.to) * ceil_div(steps[2], across.results.to);
  }

  const Method& down;
  const Method& across;
  int64_t depth_taps;
};

Design winograd_design(const ConvProblem& problem, const Target& target) {
  Target plain = target;
  plain.extensions = {};  // Transformed numbers are no longer bf16.
  Design design(problem, Lanes::channels, plain);
  for (std::size_t i = 1; i < kSpatialAxes; ++i)
    design.step_unit[i] = design.axes[i].most_taps > 1 ? WinogradKernels::kMostResults : 1;
  return design;
}

Effort effort_of(const ConvProblem& problem, const Design& design, const Extents& tile, const Spatial& steps,
                 const Target& target) {
  // Cycles to transform one vector of one point, with its way through the cache.
  constexpr double kCellCycles = 8;
  constexpr double kResultCycles = 7;
  const auto in_vectors = static_cast<double>(ceil_div(problem.in_channels, design.arithmetic.lanes));
  const auto out_vectors = static_cast<double>(ceil_div(tile.channels, design.arithmetic.lanes));
  const auto vector_bytes = static_cast<double>(target.vector_bytes());
  Effort effort;
  for_each_phase(design.axes, [&](const Phases& phases) {
    const Patch patch(phases, kernels_for<WinogradKernels>(target));
    const auto points = static_cast<double>(patch.points());
    const double per_slice = static_cast<double>(tile.images) * static_cast<double>(patch.count(steps));
    const double rows = per_slice * static_cast<double>(steps[0]);
    const double cells = per_slice * static_cast<double>(steps[0] + patch.depth_taps - 1) * in_vectors;
    const double weights = static_cast<double>(patch.depth_taps * problem.in_channels) * out_vectors;
    effort.cycles +=
        points * ((rows + 1) * weights + cells * kCellCycles + rows * out_vectors * kResultCycles + 50);
    effort.bytes = std::max(effort.bytes, points * (cells + rows * out_vectors) * vector_bytes);
    effort.weight_bytes += points * weights * vector_bytes;
  });
  return effort;
}

Extents winograd_tile(const ConvProblem& problem, const Design& design, const Target& target) {
  const auto estimate = [&](const Extents& tile, const Spatial& steps, const StagedAxes&) {
    return effort_of(problem, design, tile, steps, target);
  };
  return choose_tile(problem, design, estimate, target);
}

Panels transformed_panels(const ConvProblem& problem, const Design& design, const Target& target) {
  Panels panels = design.panels;
  panels.rows = 0;
  for_each_phase(design.axes, [&](const Phases& phases) {
    const Patch patch(phases, kernels_for<WinogradKernels>(target));
    panels.rows += patch.points() * patch.depth_taps * problem.in_channels;
  });
  return panels;
}

/// Its packed weights are the transformed panels, and then the plain ones that they are made of.
class Winograd final : public TiledConv {
 public:
  Winograd(const ConvProblem& problem, const Design& design, const Target& target)
      : TiledConv(problem, design, winograd_tile(problem, design, target), target),
        panels_(transformed_panels(problem, design, target)),
        products_(panels_, Words::f32, target),
        cell_pitch_(design.staged_pitch(in_channels_, 1) * kFloatBytes),
        sum_pitch_(layout_.strides.cell[2] * kFloatBytes) {
    int64_t row = 0;
    int64_t cell_bytes = 0;
    int64_t sum_bytes = 0;
    int64_t most_rows = 0;
    for_each_phase(stager_.axes(), [&](const Phases& phases) {
      const Patch patch(phases, kernels_for<WinogradKernels>(target));
      const int64_t slice = patch.count(tile_steps_) * cell_pitch_;
      const int64_t image = (tile_steps_[0] + patch.depth_taps - 1) * slice;
      const int64_t rows = tile_.images * tile_steps_[0] * patch.count(tile_steps_);
      const Part part{phases,
                      patch,
                      row,
                      schedule_.sums(),
                      slice,
                      image,
                      odd_lines(tile_.images * image),
                      odd_lines(rows * sum_pitch_)};
      parts_.push_back(part);
      for (int64_t point = 0; point < patch.points(); ++point) {
        schedule_.add_sum(patch.depth_taps * in_channels_, kFloatBytes, [&](auto& cutter) {
          for (int64_t tap = 0; tap < patch.depth_taps; ++tap, row += in_channels_)
            cutter.add({tap * slice, row, in_channels_});
        });
      }
      cell_bytes = std::max(cell_bytes, patch.points() * part.cell_point_bytes);
      sum_bytes = std::max(sum_bytes, patch.points() * part.sum_point_bytes);
      most_rows = std::max(most_rows, rows);
    });
    cells_at_ = arena_.add(cell_bytes);
    point_sums_at_ = arena_.add(sum_bytes);
    rows_at_ = arena_.add(most_rows * int64_t{sizeof(RowOffsets)});
  }

  int64_t packed_bytes() const override { return panels_.bytes() + design_.panels.bytes(); }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    TiledConv::pack(weight, packed + panels_.bytes(), launch);
    const int64_t parts = std::ssize(parts_);
    const int64_t pieces = ceil_div(in_channels_, kChannelsPerPiece);
    parallel_for(launch, workers_, panels_.sets * panels_.per_set() * parts * pieces,
                 [&](int, int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t panel = task / pieces / parts;
                     transform_weights(parts_[task / pieces % parts], panel / panels_.per_set(),
                                       panel % panels_.per_set(), task % pieces * kChannelsPerPiece, packed);
                   }
                 });
  }

 private:
  static constexpr int64_t kFloatBytes = sizeof(float);
  static constexpr int64_t kChannelsPerPiece = 32;

  /// A phase's share of the work.
  struct Part {
    Phases phases;
    Patch patch;
    int64_t first_row;
    int64_t first_sum;
    // The transformed cells lie by point, image, slice and patch; the sums by point and row.
    int64_t slice_bytes;
    int64_t image_bytes;
    int64_t cell_point_bytes;
    int64_t sum_point_bytes;
  };

  /// So that the points of a patch fall into different cache sets.
  static int64_t odd_lines(int64_t bytes) { return round_up(bytes, kWorkspaceAlignment) | kWorkspaceAlignment; }

  void transform_weights(const Part& part, int64_t group, int64_t panel, int64_t first_channel,
                         std::byte* packed) const {
    const auto& [down, across, depth_taps] = part.patch;
    const int64_t row_bytes = panels_.width_of(panel) * kFloatBytes;
    const int64_t tap_bytes = in_channels_ * row_bytes;
    const PhasedAxes& axes = stager_.axes();
    for (int64_t tap = 0; tap < depth_taps; ++tap) {
      const int64_t plain_row = filter_index(axes, part.phases, {tap, 0, 0}) * in_channels_ + first_channel;
      transform_patch(down.weights, across.weights,
                      packed + panels_.bytes() + design_.panels.offset(group, panel, plain_row),
                      {axes[1].tap_step * axes[2].kernel * tap_bytes, axes[2].tap_step * tap_bytes},
                      packed + panels_.offset(group, panel, part.first_row + tap * in_channels_ + first_channel),
                      {across.weights.to * depth_taps * tap_bytes, depth_taps * tap_bytes},
                      std::min(kChannelsPerPiece, in_channels_ - first_channel) * row_bytes);
    }
  }

  /// Calls visit(image, slice, h, w, index within the slice) with the first steps of each patch.
  template <class Visit>
  static void for_each_patch(const Task& task, const Patch& patch, int64_t slices, Visit visit) {
    for (int64_t image = 0; image < task.box.images.count; ++image) {
      for (int64_t slice = 0; slice < slices; ++slice) {
        int64_t index = 0;
        for (int64_t h = 0; h < task.steps[1].count; h += patch.down.results.to) {
          for (int64_t w = 0; w < task.steps[2].count; w += patch.across.results.to)
            visit(image, Spatial{slice, h, w}, index++);
        }
      }
    }
  }

  void multiply_part(const Task& task, const Part& part) const {
    const auto& [down, across, depth_taps] = part.patch;
    const int64_t slices = design_.axes[0].steps_of(task.box.cells[0], *part.phases[0]).count;
    const int64_t lanes = design_.arithmetic.lanes;
    std::byte* const cells = task.scratch + cells_at_;
    std::byte* const point_sums = task.scratch + point_sums_at_;
    auto* const rows = reinterpret_cast<RowOffsets*>(task.scratch + rows_at_);
    if (slices < 1) return;

    const DataStrides staged = stager_.strides();
    const std::byte* const first_cell = task.staged + stager_.offset(part.phases, {});
    int64_t row_count = 0;
    for_each_patch(
        task, part.patch, slices + depth_taps - 1, [&](int64_t image, const Spatial& step, int64_t index) {
          const int64_t at = image * part.image_bytes + step[0] * part.slice_bytes + index * cell_pitch_;
          transform_patch(down.cells, across.cells, first_cell + image * staged.image + dot(step, staged.cell),
                          {staged.cell[1], staged.cell[2]}, cells + at,
                          {across.cells.to * part.cell_point_bytes, part.cell_point_bytes},
                          round_up(in_channels_, lanes) * kFloatBytes);
          if (step[0] >= slices) return;
          rows[row_count] = {at, row_count * sum_pitch_};
          ++row_count;
        });

    for (int64_t point = 0; point < part.patch.points(); ++point) {
      products_.multiply(schedule_, part.first_sum + point, task.box.groups.first, task.box.channels,
                         {cells + point * part.cell_point_bytes, task.packed,
                          point_sums + point * part.sum_point_bytes, rows, row_count},
                         [](int64_t) {});
    }

    Spatial step_bytes;
    std::byte* first_sum = task.sums;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      step_bytes[i] = design_.axes[i].out_step * layout_.strides.cell[i] * kFloatBytes;
      first_sum += part.phases[i]->first_result * layout_.strides.cell[i] * kFloatBytes;
    }
    const RowOffsets* row = rows;
    for_each_patch(task, part.patch, slices, [&](int64_t image, const Spatial& step, int64_t /*index*/) {
      transform_patch(down.results, across.results, point_sums + row++->sums,
                      {across.results.from * part.sum_point_bytes, part.sum_point_bytes},
                      first_sum + image * layout_.strides.image * kFloatBytes + dot(step, step_bytes),
                      {step_bytes[1], step_bytes[2]}, round_up(task.box.channels.count, lanes) * kFloatBytes);
    });
  }

  void multiply(const Task& task) const override {
    for (const Part& part : parts_) multiply_part(task, part);
  }

  Panels panels_;
  PanelProducts products_;
  int64_t cell_pitch_;
  int64_t sum_pitch_;
  std::vector<Part> parts_;
  Schedule schedule_;  ///< A sum for each point of each part.
  // In the scratch memory.
  int64_t cells_at_;
  int64_t point_sums_at_;
  int64_t rows_at_;
};

}  // namespace

Verdict consider_winograd(const ConvProblem& problem, const Target& target) {
  // Its sums are not compensated, and the last transform magnifies their errors.
  constexpr int64_t kMostTerms = 8192;
  // Patches of longer steps would not fit a cache.
  constexpr int64_t kLongestStep = 8;
  // To transform a vector of weights, and to store it.
  constexpr double kWeightCycles = 30;

  if (problem.sums() != DType::f32) return Verdict::cannot("the sums are not float32");
  const Design design = winograd_design(problem, target);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PhasedAxis& axis = design.axes[i];
    if (axis.phases.empty() || axis.in_step > 1 || axis.spacing > 1 || axis.out_step > kLongestStep ||
        axis.reach > axis.most_taps) {
      return Verdict::cannot("the phases are not dense convolutions of the same cells");
    }
    if (i > 0 && axis.most_taps > WinogradKernels::kMostTaps)
      return Verdict::cannot("a phase has more than 3 taps");
  }
  if (!design.has_patches()) return Verdict::cannot("the phases have one tap each");
  if (problem.in_channels > kMostTerms / design.axes[0].most_taps) return Verdict::cannot("the sums are too long");

  const Extents all{problem.images,
                    1,
                    problem.out_channels,
                    {problem.out_length(0), problem.out_length(1), problem.out_length(2)}};
  const Effort effort = effort_of(problem, design, all, design.steps_of(all.cells), target);
  const Arithmetic direct(problem, 0, true, target);
  double direct_cycles = static_cast<double>(all.images * ceil_div(all.channels, direct.lanes)) *
                         static_cast<double>(ceil_div(problem.in_channels, direct.depth));
  for (const PhasedAxis& axis : design.axes)
    direct_cycles *= static_cast<double>(axis.taps) * static_cast<double>(ceil_div(axis.out_length, axis.out_step));
  if (effort.cycles * 1.1 + effort.weight_bytes / static_cast<double>(target.vector_bytes()) * kWeightCycles >
      direct_cycles)
    return Verdict::passes("the transforms would cost more than they save");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_winograd(const ConvProblem& problem, const Target& target) {
  return std::make_unique<Winograd>(problem, winograd_design(problem, target), target);
}

}  // namespace tilewright::cpu
