// Runs Winograd's method on a tile. A float patch that the guards do not admit is computed by the direct formula.
#include <optional>

#include "backends/cpu/conv/fallback.h"
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/patch_guard.h"
#include "backends/cpu/conv/tiled_conv.h"
#include "backends/cpu/conv/winograd_design.h"
#include "backends/cpu/gemm/panel_gemm.h"

namespace tilewright::cpu {
namespace {

using Transform = WinogradKernels::Transform;

/// The distances between a patch's points, down and across.
using PatchSteps = TransformPass::Steps;

void transform_patch(const Transform& down, const Transform& across, const std::byte* in, PatchSteps in_steps,
                     std::byte* out, PatchSteps out_steps, int64_t bytes) {
  const int shift = down.lost_bits + across.lost_bits;
  // With one tap along an axis, there is nothing to do along it.
  if (down.to == 1) return across.apply({in, {in_steps.line, 0}, out, {out_steps.line, 0}, 1, bytes, shift});
  if (across.to == 1) return down.apply({in, in_steps, out, out_steps, 1, bytes, shift});
  constexpr int64_t kPiece = 256;
  constexpr int64_t kRow = WinogradKernels::kMostPoints * kPiece;
  alignas(kWorkspaceAlignment) std::array<std::byte, WinogradKernels::kMostPoints * kRow> halfway;
  for (int64_t done = 0; done < bytes; done += kPiece) {
    const int64_t piece = std::min(kPiece, bytes - done);
    down.apply({in + done, in_steps, halfway.data(), {kRow, kPiece}, across.from, piece});
    across.apply(
        {halfway.data(), {kPiece, kRow}, out + done, {out_steps.line, out_steps.point}, down.to, piece, shift});
  }
}

Panels transformed_panels(const ConvProblem& problem, const Design& design, const Target& target) {
  Panels panels = design.panels;
  panels.rows = 0;
  for_each_phase(design.axes, [&](const Phases& phases) {
    const Patch patch(phases, methods_of(problem, target));
    panels.rows += patch.points() * patch.depth_taps * words_of(problem, design);
  });
  return panels;
}

/// Transformed weights are up to four times as large as plain ones. If few tiles read each of them, writing them to
/// memory and reading them back takes longer than transforming them in cache for each tile.
bool keeps_transformed_weights(const ConvProblem& problem, const Extents& tile, const Panels& transformed,
                               const Target& target) {
  // Up to this many, transforming them again was level or ahead on Zen 5.
  constexpr int64_t kFewReaders = 4;
  int64_t readers = ceil_div(problem.images, tile.images);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) readers *= ceil_div(problem.out_length(i), tile.cells[i]);
  return readers > kFewReaders || transformed.bytes() <= most_kept_bytes(problem, target);
}

/// Its packed weights are the plain panels, the transformed ones if it keeps them, the fallback's own, and the
/// weight guard's findings.
class Winograd final : public TiledConv {
 public:
  Winograd(const ConvProblem& problem, const Design& design, const Target& target)
      : TiledConv(problem, design, winograd_tile(problem, design, target), target),
        words_(words_of(problem, design)),
        panels_(transformed_panels(problem, design, target)),
        keeps_weights_(keeps_transformed_weights(problem, tile_, panels_, target)),
        fallback_at_(design.panels.bytes() + (keeps_weights_ ? panels_.bytes() : 0)),
        products_(panels_, design.arithmetic.type, target),
        cell_bytes_(round_up(words_, design.arithmetic.lanes) * kWordBytes),
        cell_pitch_(design.staged_pitch(problem.in_channels, 1) * design.arithmetic.element_bytes()),
        sum_pitch_(layout_.strides.cell[2] * kWordBytes),
        staged_(stager_.strides()),
        schedule_(problem.is_quantized() ? kMaxKc : kFloatChunk) {
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      sum_steps_[i] = design.axes[i].out_step * layout_.strides.cell[i] * kWordBytes;
    for_each_phase(stager_.axes(), [&](const Phases& phases) { add_part(phases, methods_of(problem, target)); });

    const auto reserve = [&](auto bytes_for) {
      int64_t bytes = 0;
      for (const Part& part : parts_) bytes = std::max<int64_t>(bytes, bytes_for(part));
      return arena_.add(bytes);
    };
    cells_at_ = reserve([](const Part& part) { return part.patch.points() * part.cell_point_bytes; });
    point_sums_at_ = reserve([](const Part& part) { return part.patch.points() * part.sum_point_bytes; });
    weights_at_ = reserve(
        [&](const Part& part) { return keeps_weights_ ? 0 : part.patch.points() * part.weight_point_bytes; });
    patches_at_ = reserve([](const Part& part) { return part.slots * sizeof(Admitted); });
    rows_at_ = reserve([](const Part& part) { return part.slots * sizeof(IndirectRow); });
    transformed_at_ = reserve([](const Part& part) { return part.slots; });
    if (problem.is_quantized()) return;  // Integer transforms are exact.
    plain_rows_at_ =
        arena_.add(tile_.images * tile_steps_[0] * tile_steps_[1] * tile_steps_[2] * int64_t{sizeof(IndirectRow)});
    // One transformed axis magnifies errors about eight times less than two do.
    const bool is_square = design.step_unit[1] > 1 && design.step_unit[2] > 1;
    const WeightGuard::Form form{design.axes[0].kernel, kFloatChunk, is_square ? kMostDominance : 1};
    guards_ = {{design.panels, problem.taps(), form, target},
               {stager_, cell_bytes_, kMostRatio, target, arena_},
               {problem, stager_, target}};
    findings_at_ = fallback_at_ + guards_->fallback.packed_bytes();
  }

  int64_t packed_bytes() const override { return guards_ ? findings_at_ + guards_->weights.bytes() : fallback_at_; }
  std::string packed_form() const override {
    std::string form = concat("winograd ", TiledConv::packed_form(), keeps_weights_ ? ", transformed" : "");
    for (const Part& part : parts_) {
      form += concat(", ", Dims{filter_index(stager_.axes(), part.phases, {}), part.patch.depth_taps,
                                part.patch.down.weights.to, part.patch.across.weights.to});
    }
    return concat(form, ", ", Dims{design_.step_unit[1], design_.step_unit[2]});
  }
  int64_t workspace_bytes() const override {
    return std::max(TiledConv::workspace_bytes(), guards_ ? guards_->fallback.workspace_bytes() : 0);
  }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    packer_.pack(weight, packed, launch, [&](const WeightPacker::Piece& piece) {
      for (int64_t group = piece.sets.first; keeps_weights_ && group < piece.sets.end(); ++group)
        keep_weights(group, piece.panel, piece.words, packed);
    });
    if (!guards_) return;
    guards_->weights.inspect(packed, packed + findings_at_, launch, packer_.workers());
    guards_->fallback.pack(weight, packed + fallback_at_, launch);
  }

 private:
  static constexpr int64_t kWordBytes = 4;
  /// Where channels are alike their rounding errors add up, and the last transform magnifies them.
  static constexpr int64_t kFloatChunk = 64;
  // These two limits were set on equal channels, with the worst cells and filters that a search found: the error
  // then reaches 1.5e-5 of the promised scale. In pretrained ResNets, the first refuses up to 2% of the patches and
  // the second no filter.
  static constexpr float kMostRatio = 4;
  static constexpr float kMostDominance = 0.3F;

  struct Guards {
    WeightGuard weights;
    PatchGuard patches;
    Fallback fallback;
  };

  /// A phase's share of the work.
  struct Part {
    Phases phases;
    Patch patch;
    int64_t first_result = 0;  ///< Its offset in the tile's sums.
    int64_t first_row = 0;     ///< Of the transformed panels, where the rows go by point, depth tap and word.
    int64_t first_sum = 0;     ///< In the schedule, which has one for each point.
    // A slot holds a patch of transformed cells. They go by image, slice and patch.
    int64_t slice_slots = 0;
    int64_t image_slots = 0;
    int64_t slots = 0;
    // From one point to the next, in the scratch memory.
    int64_t cell_point_bytes = 0;
    int64_t sum_point_bytes = 0;
    int64_t weight_point_bytes = 0;
  };

  /// A patch that takes the fast form.
  struct Admitted {
    int64_t slot;         ///< That of its first depth tap.
    IndirectRow offsets;  ///< Of its first result.
  };

  /// So that the points of a patch fall into different cache sets.
  static int64_t odd_lines(int64_t bytes) { return round_up(bytes, kWorkspaceAlignment) | kWorkspaceAlignment; }

  void add_part(const Phases& phases, const WinogradKernels::Methods& methods) {
    Part part{phases, {phases, methods}};
    const int64_t depth_taps = part.patch.depth_taps;
    const int64_t terms = depth_taps * words_;
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      part.first_result += phases[i]->first_result * layout_.strides.cell[i] * kWordBytes;
    if (!parts_.empty()) {
      const Part& last = parts_.back();
      part.first_row = last.first_row + last.patch.points() * last.patch.depth_taps * words_;
    }
    part.first_sum = schedule_.sums();
    part.slice_slots = part.patch.count(tile_steps_);
    part.image_slots = (tile_steps_[0] + depth_taps - 1) * part.slice_slots;
    part.slots = tile_.images * part.image_slots;
    part.cell_point_bytes = odd_lines(part.slots * cell_pitch_);
    part.sum_point_bytes = odd_lines(tile_.images * tile_steps_[0] * part.slice_slots * sum_pitch_);
    part.weight_point_bytes = odd_lines(schedule_.kc_of(terms) * panels_.width * kWordBytes);
    for (int64_t point = 0; point < part.patch.points(); ++point) {
      schedule_.add_sum(terms, kWordBytes, [&](auto& cutter) {
        for (int64_t tap = 0; tap < depth_taps; ++tap)
          cutter.add({tap * part.slice_slots * cell_pitch_, part.first_row + point * terms + tap * words_, words_});
      });
    }
    parts_.push_back(part);
  }

  /// Transforms some words of one depth tap of a plain panel, to points that lie `point_bytes` apart.
  void transform_weights(const Part& part, const std::byte* packed, int64_t group, int64_t panel, int64_t tap,
                         Range words, std::byte* out, int64_t point_bytes) const {
    const PhasedAxes& axes = stager_.axes();
    const int64_t row_bytes = panels_.width_of(panel) * kWordBytes;
    const int64_t tap_bytes = words_ * row_bytes;
    const int64_t row = filter_index(axes, part.phases, {tap, 0, 0}) * words_ + words.first;
    transform_patch(part.patch.down.weights, part.patch.across.weights,
                    packed + design_.panels.offset(group, panel, row),
                    {axes[1].tap_step * axes[2].kernel * tap_bytes, axes[2].tap_step * tap_bytes}, out,
                    {part.patch.across.weights.to * point_bytes, point_bytes}, words.count * row_bytes);
  }

  void keep_weights(int64_t group, int64_t panel, Range words, std::byte* packed) const {
    std::byte* const kept = packed + design_.panels.bytes();
    for (const Part& part : parts_) {
      for (int64_t tap = 0; tap < part.patch.depth_taps; ++tap) {
        transform_weights(part, packed, group, panel, tap, words,
                          kept + panels_.offset(group, panel, part.first_row + tap * words_ + words.first),
                          part.patch.depth_taps * words_ * panels_.width_of(panel) * kWordBytes);
      }
    }
  }

  /// Sorts the phase's results in the tile into admitted patches, and rows for the direct formula. Returns how many
  /// there are of each.
  std::pair<int64_t, int64_t> screen(const Task& task, const Part& part, SafeRange safe, Admitted* patches,
                                     IndirectRow* plain_rows) const {
    Spatial steps;
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      steps[i] = design_.axes[i].steps_of(task.box.cells[i], *part.phases[i]).count;
    const Spatial size = part.patch.size();
    const int64_t per_row = ceil_div(tile_steps_[2], size[2]);
    const PatchGuard* const guard = guards_ && !safe.is_empty() ? &guards_->patches : nullptr;
    if (guard != nullptr) guard->measure_windows(&part - parts_.data(), task.scratch);
    int64_t patch_count = 0;
    int64_t row_count = 0;
    for_each_index({task.box.images.count, steps[0], ceil_div(steps[1], size[1])}, [&](const Spatial& at) {
      const auto [image, slice, row] = at;
      const int64_t h = row * size[1];
      const int64_t height = std::min(size[1], steps[1] - h);
      const IndirectRow first{image * staged_.image + slice * staged_.cell[0] + h * staged_.cell[1],
                              part.first_result + image * layout_.strides.image * kWordBytes +
                                  slice * sum_steps_[0] + h * sum_steps_[1]};
      const auto offsets = [&](int64_t down, int64_t across) {
        return IndirectRow{first.a + down * staged_.cell[1] + across * staged_.cell[2],
                           first.c + down * sum_steps_[1] + across * sum_steps_[2]};
      };
      const PatchRow measured = guard != nullptr ? guard->measure_row(image, {slice, h, 0}, size,
                                                                      {1, height, steps[2]}, safe, task.scratch)
                                                 : PatchRow{};
      int64_t slot = image * part.image_slots + slice * part.slice_slots + row * per_row;
      for (int64_t w = 0; w < steps[2]; w += size[2], ++slot) {
        const int64_t width = std::min(size[2], steps[2] - w);
        if (guard != nullptr ? measured.admits(w, size[2], width) : !guards_) {
          patches[patch_count++] = {slot, offsets(0, w)};
          continue;
        }
        for_each_index({1, height, width},
                       [&](const Spatial& cell) { plain_rows[row_count++] = offsets(cell[1], w + cell[2]); });
      }
    });
    return {patch_count, row_count};
  }

  /// Patches of neighbouring slices read the same slots, which are transformed once.
  void transform_cells(const Task& task, const Part& part, std::span<const Admitted> patches) const {
    const auto& [down, across, depth_taps] = part.patch;
    const std::byte* const first_cell = task.staged + stager_.offset(part.phases, {});
    bool* const is_transformed = reinterpret_cast<bool*>(task.scratch + transformed_at_);
    std::fill_n(is_transformed, part.slots, false);
    for (int64_t tap = 0; tap < depth_taps; ++tap) {
      for (const Admitted& patch : patches) {
        const int64_t slot = patch.slot + tap * part.slice_slots;
        if (std::exchange(is_transformed[slot], true)) continue;
        transform_patch(down.cells, across.cells, first_cell + patch.offsets.a + tap * staged_.cell[0],
                        {staged_.cell[1], staged_.cell[2]}, task.scratch + cells_at_ + slot * cell_pitch_,
                        {across.cells.to * part.cell_point_bytes, part.cell_point_bytes}, cell_bytes_);
      }
    }
  }

  /// `product` is that of the first point.
  void multiply_by_kept_weights(const Task& task, const Part& part, MicroGemm gemm) const {
    gemm.b = task.packed + design_.panels.bytes();
    for (int64_t point = 0; point < part.patch.points(); ++point) {
      products_.multiply(schedule_, part.first_sum + point, task.box.groups.first, task.box.channels, gemm,
                         [](int64_t) {});
      gemm.a += part.cell_point_bytes;
      gemm.c += part.sum_point_bytes;
    }
  }

  /// Gives the same bits: it transforms one chunk of a panel for all the points, and takes their sums through it.
  void multiply_by_plain_weights(const Task& task, const Part& part, const MicroGemm& first_point) const {
    const Range channels = task.box.channels;
    std::byte* const weights = task.scratch + weights_at_;
    std::array<KSegment, kMaxKc> runs;
    for (const KSchedule::Block& chunk : schedule_.blocks(part.first_sum)) {
      const KSegment* const scheduled = schedule_.segments(chunk);
      for (int64_t lane = 0; lane < channels.count; lane += panels_.width) {
        const int64_t panel = (channels.first + lane) / panels_.width;
        int64_t run_count = 0;
        for (const KSegment& run : std::span(scheduled, chunk.segment_count)) {
          runs[run_count++] = {run.a, run.b_row - scheduled->b_row, run.count};
          // A run may join several depth taps.
          for (int64_t row = run.b_row, count = 0; row < run.b_row + run.count; row += count) {
            const int64_t word = (row - part.first_row) % words_;
            count = std::min(words_ - word, run.b_row + run.count - row);
            transform_weights(
                part, task.packed, task.box.groups.first, panel, (row - part.first_row) / words_, {word, count},
                weights + (row - scheduled->b_row) * panels_.width_of(panel) * kWordBytes, part.weight_point_bytes);
          }
        }
        MicroGemm gemm = first_point;
        gemm.b = weights;
        gemm.c += lane * kWordBytes;
        gemm.segments = runs.data();
        gemm.segment_count = run_count;
        gemm.c_init = scheduled->b_row == part.first_row ? kZeroRow.data() : nullptr;
        gemm.b_prefetch = part.weight_point_bytes;
        for (int64_t point = 0; point < part.patch.points(); ++point) {
          products_.kernel(panel)(gemm);
          gemm.a += part.cell_point_bytes;
          gemm.b += part.weight_point_bytes;
          gemm.c += part.sum_point_bytes;
        }
      }
    }
  }

  void multiply_patches(const Task& task, const Part& part, std::span<const Admitted> patches) const {
    transform_cells(task, part, patches);

    auto* const rows = reinterpret_cast<IndirectRow*>(task.scratch + rows_at_);
    const int64_t count = std::ssize(patches);
    for (int64_t row = 0; row < count; ++row) rows[row] = {patches[row].slot * cell_pitch_, row * sum_pitch_};
    std::byte* const point_sums = task.scratch + point_sums_at_;
    const MicroGemm gemm{task.prefetches, task.scratch + cells_at_, nullptr, point_sums, rows, count};
    keeps_weights_ ? multiply_by_kept_weights(task, part, gemm) : multiply_by_plain_weights(task, part, gemm);

    const int64_t bytes = round_up(task.box.channels.count, design_.arithmetic.lanes) * kWordBytes;
    for (int64_t row = 0; row < count; ++row) {
      transform_patch(part.patch.down.results, part.patch.across.results, point_sums + row * sum_pitch_,
                      {part.patch.across.results.from * part.sum_point_bytes, part.sum_point_bytes},
                      task.sums + patches[row].offsets.c, {sum_steps_[1], sum_steps_[2]}, bytes);
    }
  }

  void multiply(const Task& task) const override {
    SafeRange safe;
    if (guards_) {
      safe = guards_->weights.safe_range(task.packed + findings_at_, task.box.groups.first);
      if (!safe.is_empty()) guards_->patches.measure_cells(task.staged, task.scratch);
    }
    auto* const patches = reinterpret_cast<Admitted*>(task.scratch + patches_at_);
    auto* const plain_rows = reinterpret_cast<IndirectRow*>(task.scratch + plain_rows_at_);
    for (const Part& part : parts_) {
      const auto [patch_count, row_count] = screen(task, part, safe, patches, plain_rows);
      if (patch_count > 0) multiply_patches(task, part, {patches, patches + patch_count});
      if (row_count == 0) continue;
      guards_->fallback.multiply(task, stager_, &part - parts_.data(), {plain_rows, plain_rows + row_count},
                                 task.packed + fallback_at_, long_sums_);
    }
  }

  int64_t words_;  ///< Of input channels.
  Panels panels_;  ///< The transformed ones.
  bool keeps_weights_;
  // Among the packed weights.
  int64_t fallback_at_;
  int64_t findings_at_ = 0;
  PanelGemm products_;
  int64_t cell_bytes_;  ///< One cell's input channels, in whole vectors.
  int64_t cell_pitch_;
  int64_t sum_pitch_;
  DataStrides staged_;
  Spatial sum_steps_{};  ///< The bytes from the sums of one step to the next one's.
  std::optional<Guards> guards_;
  std::vector<Part> parts_;
  KSchedule schedule_;  ///< A sum for each point of each part.
  // In the scratch memory.
  int64_t cells_at_;
  int64_t point_sums_at_;
  int64_t weights_at_;
  int64_t patches_at_;
  int64_t rows_at_;
  int64_t transformed_at_;
  int64_t plain_rows_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> build_winograd(const ConvProblem& problem, const Target& target) {
  return std::make_unique<Winograd>(problem, winograd_design(problem, target), target);
}

}  // namespace tilewright::cpu
