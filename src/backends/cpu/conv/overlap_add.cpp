// A transposed convolution as its formula has it: each cell of x times the whole filter gives a frame, and the
// frames are added up where they overlap. The lanes hold taps, so they are full however few the output channels
// are, as in an inverse STFT or the decoder of a source separator.
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/tiled_conv.h"
#include "backends/cpu/gemm/panel_gemm.h"

namespace tilewright::cpu {
namespace {

using Ranges = std::array<Range, kSpatialAxes>;

Design overlap_design(const ConvProblem& problem, const Target& target) {
  Target plain = target;
  plain.extensions = {};  // Their dot products need corrections that only channel_lanes makes.
  Design design(problem, Lanes::taps, plain);
  // A frame's element is a whole sum, and is added to the results as a chunk's would be.
  design.longest_sum = design.most_taps() * kMaxKc;
  return design;
}

Extents overlap_tile(const ConvProblem& problem, const Design& design, const Target& target) {
  const Panels& panels = design.panels;
  const auto estimate = [&](const Extents& tile, const Spatial& steps, const StagedAxes& staged) {
    // A panel's taps reach this far along the axes that are still to come, and so do the cells that it multiplies.
    int64_t span = panels.width;
    auto rows = static_cast<double>(tile.images);
    double staged_cells = rows;
    auto vectors = static_cast<double>(ceil_div(panels.lanes, panels.unit));
    for (std::size_t i = kSpatialAxes; i-- > 0;) {
      const PhasedAxis& axis = design.axes[i];
      const int64_t reach = (std::min(span, axis.kernel) - 1) * problem.axes[i].dilation + 1;
      rows *= static_cast<double>(std::min(steps[i] + (reach - 1) / axis.out_step, axis.in_length));
      staged_cells *= static_cast<double>(staged[i].slots(steps[i]));
      vectors *= std::min(static_cast<double>(tile.cells[i] + reach - 1) / static_cast<double>(axis.out_step), 1.0);
      span = ceil_div(span, axis.kernel);
    }
    const auto words = static_cast<double>(panels.rows);
    return Effort{(rows + 1) * vectors * (words + 4) + 50 * vectors,
                  staged_cells * static_cast<double>(panels.width * panels.lane_bytes + sizeof(IndirectRow)),
                  words * vectors * static_cast<double>(target.vector_bytes())};
  };
  return choose_tile(problem, design, estimate, target);
}

class OverlapAdd final : public TiledConv {
 public:
  OverlapAdd(const ConvProblem& problem, const Design& design, const Target& target)
      : TiledConv(problem, design, overlap_tile(problem, design, target), target),
        problem_(problem),
        products_(design.panels, design.arithmetic.type, target),
        add_runs_(kernels_for<ConvKernels>(target).add_runs(problem.sums())),
        frame_bytes_(design.panels.width * design.panels.lane_bytes),
        frames_at_(arena_.add(stager_.cells() * frame_bytes_)),
        rows_at_(arena_.add(stager_.cells() * int64_t{sizeof(IndirectRow)})),
        long_frames_(problem.in_channels, problem.sums(), stager_.cells() * frame_bytes_, target, arena_) {
    schedule_.add_sum(design.panels.rows, design.panels.lane_bytes,
                      [&](auto& cutter) { cutter.add({0, 0, design.panels.rows}); });
  }

  int64_t table_bytes() const override { return schedule_.table_bytes(); }

 private:
  /// The result that a tap makes of a cell, counted from the tile's first.
  int64_t result_of(const Task& task, std::size_t axis, int64_t cell, int64_t tap) const {
    return cell * design_.axes[axis].out_step - problem_.axes[axis].before + tap * problem_.axes[axis].dilation -
           task.box.cells[axis].first;
  }

  /// The staged cells of x from which those taps reach over results of the tile. There may be none.
  Range cells_reaching(const Task& task, std::size_t axis, Range taps) const {
    const PhasedAxis& phased = design_.axes[axis];
    const int64_t first = ceil_div(-result_of(task, axis, 0, taps.end() - 1), phased.out_step);
    const int64_t end =
        ceil_div(task.box.cells[axis].count - result_of(task, axis, 0, taps.first), phased.out_step);
    const int64_t first_staged = task.steps[axis].first + phased.least_offset;
    const int64_t inside = std::max({first, first_staged, int64_t{0}});
    const int64_t inside_end =
        std::min({end, first_staged + task.steps[axis].count + phased.reach, phased.in_length});
    return {inside, std::max<int64_t>(inside_end - inside, 0)};
  }

  Ranges cells_reaching(const Task& task, Range lanes) const {
    Ranges cells;
    int64_t first = lanes.first;
    int64_t last = lanes.end() - 1;
    for (std::size_t i = kSpatialAxes; i-- > 0;) {
      const int64_t kernel = design_.axes[i].kernel;
      const bool wraps = first / kernel != last / kernel;
      cells[i] = cells_reaching(task, i, wraps ? Range{0, kernel} : Range{first % kernel, last - first + 1});
      first /= kernel;
      last /= kernel;
    }
    return cells;
  }

  /// A row for each of those cells of each image, with its frame after the last one's. Returns how many.
  int64_t list_rows(const Task& task, const Ranges& cells, IndirectRow* rows) const {
    const DataStrides staged = stager_.strides();
    Spatial first_slot;
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      first_slot[i] = cells[i].first - task.steps[i].first - design_.axes[i].least_offset;
    int64_t count = 0;
    for (int64_t image = 0; image < task.box.images.count; ++image) {
      const int64_t first = image * staged.image + dot(first_slot, staged.cell);
      for_each_index({cells[0].count, cells[1].count, cells[2].count}, [&](const Spatial& at) {
        rows[count] = {first + dot(at, staged.cell), count * frame_bytes_};
        ++count;
      });
    }
    return count;
  }

  /// Adds one run of taps of all the frames of those cells to the tile's sums.
  void add_frames(const Task& task, const Ranges& cells, const TapRun& run, const std::byte* frames) const {
    const Range depths = cells_reaching(task, 0, {run.tap[0], 1});
    const Range heights = cells_reaching(task, 1, {run.tap[1], 1});
    const Range widths = cells_reaching(task, 2, {run.tap[2], run.count});
    if (widths.count == 0) return;
    const DataStrides& strides = layout_.strides;
    const Spatial rows_apart{cells[0].count * cells[1].count * cells[2].count, cells[1].count * cells[2].count,
                             cells[2].count};
    for_each_index({task.box.images.count, depths.count, heights.count}, [&](const Spatial& at) {
      const int64_t d = depths.first + at[1];
      const int64_t h = heights.first + at[2];
      const int64_t row =
          dot({at[0], d - cells[0].first, h - cells[1].first}, rows_apart) + widths.first - cells[2].first;
      const int64_t line = at[0] * strides.image + run.channel * strides.channel +
                           result_of(task, 0, d, run.tap[0]) * strides.cell[0] +
                           result_of(task, 1, h, run.tap[1]) * strides.cell[1];
      add_runs_({.runs = frames + row * frame_bytes_,
                 .pitch = frame_bytes_,
                 .run_count = widths.count,
                 .length = run.count,
                 .spacing = run.count > 1 ? problem_.axes[2].dilation : 1,
                 .line = task.sums + line * design_.panels.lane_bytes,
                 .line_length = task.box.cells[2].count,
                 .first = result_of(task, 2, widths.first, run.tap[2]),
                 .step = design_.axes[2].out_step});
    });
  }

  void multiply(const Task& task) const override {
    const Panels& panels = design_.panels;
    std::byte* const frames = task.scratch + frames_at_;
    auto* const rows = reinterpret_cast<IndirectRow*>(task.scratch + rows_at_);
    Ranges listed{};
    int64_t row_count = 0;
    int64_t runs = 0;
    for (int64_t first = 0; first < panels.lanes; first += panels.width) {
      const Range lanes{first, std::min(panels.width, panels.lanes - first)};
      const Ranges cells = cells_reaching(task, lanes);
      if (std::exchange(listed, cells) != cells) row_count = list_rows(task, cells, rows);
      if (row_count > 0) {
        long_frames_.start(task.scratch);
        products_.multiply(schedule_, 0, task.box.groups.first, lanes,
                           {task.prefetches, task.staged, task.packed, frames, rows, row_count},
                           [&](int64_t chunk) { long_frames_.after_block(chunk, frames, task.scratch); });
        long_frames_.finish(frames, task.scratch);
      }
      // A run has at most one tap of each phase, so a result's terms come in the order of its taps.
      for_each_tap_run(problem_, lanes, design_.axes[2].tap_step, [&](const TapRun& run) {
        if (row_count > 0) add_frames(task, cells, run, frames + (run.lane - first) * panels.lane_bytes);
        long_sums_.after_block(runs++, task.sums, task.scratch);
      });
    }
  }

  Convolution problem_;
  PanelGemm products_;
  ConvKernels::AddRuns add_runs_;
  KSchedule schedule_;   ///< The one sum over the input channels.
  int64_t frame_bytes_;  ///< One panel's part of a frame.
  // In the scratch memory.
  int64_t frames_at_;
  int64_t rows_at_;
  LongSums long_frames_;
};

}  // namespace

std::unique_ptr<Kernel> build_overlap_add(const ConvProblem& problem, const Target& target) {
  return std::make_unique<OverlapAdd>(problem, overlap_design(problem, target), target);
}

}  // namespace tilewright::cpu
