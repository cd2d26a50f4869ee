#include "backends/cpu/softmax/panels.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/streaming.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

// An element's exponential takes about as long as moving this many bytes in cache.
constexpr int64_t kCostPerElement = 24;

TileGrid cut_panels(const SoftmaxProblem& problem, const PanelTiling& tiling) {
  Axes axes = problem.batch;
  Lengths tile = innermost_tile(axes, tiling.lines);
  axes.push_back(problem.axis);
  tile.push_back(std::min(tiling.stretch, problem.axis.length));
  return {std::move(axes), std::move(tile), {}};
}

class Panels final : public Kernel {
 public:
  Panels(const SoftmaxProblem& problem, const Target& target, const PanelTiling& tiling)
      : kernels_(kernels_for<SoftmaxKernels>(target).find(problem, tiling.orientation)),
        operands_(problem.operands()),
        grid_(cut_panels(problem, tiling)),
        stretches_(ceil_div(problem.axis.length, grid_.tile().back())) {
    int64_t cell_bytes = 0;
    for (std::size_t operand = 0; operand < operands_; ++operand) cell_bytes += problem.element_bytes(operand);
    const int64_t cells = volume(problem.batch) * problem.axis.length;
    stream_ = should_stream(target, cells * cell_bytes);
    workers_ = plan_workers(target, grid_.tiles(), std::min(cells, kMaxBytes / kCostPerElement) * kCostPerElement);
    for (std::size_t index = 0; index < grid_.shapes(); ++index) {
      shapes_.push_back(prepare_shape(problem, target, tiling.orientation, grid_.shape(index)));
    }

    // Shape 0 is the largest.
    const Panel& full = shapes_[0].panel;
    const int64_t line_numbers = kWorkspaceAlignment / sum_bytes(problem);
    capacity_ = round_up(full.count, line_numbers);
    statistics_bytes_ = Statistics::kArrays * capacity_ * sum_bytes(problem);
    for (std::size_t operand = 0; operand < operands_; ++operand) {
      const bool staged =
          std::ranges::any_of(shapes_, [&](const Shape& shape) { return shape.stages[operand].has_value(); });
      buffer_at_[operand] = reserve(staged ? full.count * full.length * problem.element_bytes(operand) : 0);
    }
    if (stretches_ > 1) {
      // A wave of panels is still in cache when it is read again, and has work for every thread.
      const int64_t panel_bytes = full.count * problem.axis.length * cell_bytes;
      const int64_t panels = std::max(target.l3_bytes / 4 / std::max<int64_t>(panel_bytes, 1),
                                      ceil_div(int64_t{4} * workers_, stretches_));
      wave_ = std::min(panels * stretches_, grid_.tiles());
      return;
    }
    statistics_at_ = reserve(tiling.orientation == Orientation::columns ? statistics_bytes_ : 0);
    const bool keeps = problem.kind == SoftmaxKind::softmax || tiling.orientation == Orientation::lane_groups;
    const int64_t kept_lines = tiling.orientation == Orientation::rows ? 1 : capacity_;
    kept_at_ = reserve(keeps ? kept_lines * full.length * sum_bytes(problem) : 0);
  }

  void run(const Launch& launch) const override {
    if (stretches_ == 1) {
      for_each_panel(launch, 0, grid_.tiles(), Writes::yes, [&](const Panel& panel, int64_t, std::byte* scratch) {
        kernels_.whole(panel, {scratch + statistics_at_, capacity_}, scratch + kept_at_);
      });
      return;
    }
    for (int64_t first = 0; first < grid_.tiles(); first += wave_) run_wave(launch, first);
  }

  int64_t workspace_bytes() const override { return workers_ * scratch_bytes_ + wave_ * statistics_bytes_; }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    const Shape& full = shapes_[0];
    return {{"lines per panel", {full.panel.count}},
            {"stretch", {full.panel.length}},
            {"stretches per line", {stretches_}},
            {"last tile", grid_.tail()},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}},
            {"buffered operands",
             {std::ranges::count_if(full.stages, [](const auto& stage) { return stage.has_value(); })}},
            {"streaming stores", {full.panel.stream ? 1 : 0}}};
  }

 private:
  enum class Writes : bool { no, yes };

  struct Shape {
    Panel panel;  ///< Without its pointers.
    std::array<std::optional<TileStage>, kMaxOperands> stages;
  };

  Shape prepare_shape(const SoftmaxProblem& problem, const Target& target, Orientation orientation,
                      Axes tile) const {
    Shape shape;
    Panel& panel = shape.panel;
    panel.length = tile.back().length;
    panel.count = volume(tile) / panel.length;
    panel.masked = problem.masked;
    // In the kernel's order: first the axes between the rows of its memory, then those within them.
    std::span<const Axis> between;
    if (orientation == Orientation::rows) between = std::span(tile).first(tile.size() - 1);
    if (orientation == Orientation::columns) {
      std::rotate(tile.begin(), tile.end() - 1, tile.end());
      between = std::span(tile).first(1);
    }
    const std::span<const Axis> within = std::span(tile).subspan(between.size());
    for (std::size_t operand = 0; operand < operands_; ++operand) {
      const int64_t element_bytes = problem.element_bytes(operand);
      const std::optional<int64_t> pitch = even_stride(between, operand);
      if (pitch && (volume(within) == 1 || even_stride(within, operand) == element_bytes)) {
        panel.operands[operand].pitch = *pitch;
      } else {
        panel.operands[operand].pitch = volume(within) * element_bytes;
        shape.stages[operand].emplace(tile, operand, element_bytes, target);
      }
    }
    panel.stream = stream_ && !shape.stages[kOut];
    return shape;
  }

  /// Adds to each worker's scratch memory, and returns the offset.
  int64_t reserve(int64_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, kWorkspaceAlignment));
  }

  /// Calls kernel(panel, tile, scratch) for `count` tiles from `first` on, with the inputs in place.
  template <class Call>
  void for_each_panel(const Launch& launch, int64_t first, int64_t count, Writes writes, const Call& kernel) const {
    std::array<std::byte*, kMaxOperands> tensors{launch.output(0)};
    for (std::size_t in = kIn; in < operands_; ++in) tensors[in] = const_cast<std::byte*>(launch.input(in - kIn));
    parallel_for(launch, workers_, count, [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + worker * scratch_bytes_;
      TileGrid::Cursor cursor(grid_, first + begin);
      for (int64_t tile = begin; tile < end; ++tile) {
        const Shape& shape = shapes_[cursor.shape()];
        const Offsets at = cursor.origin();
        cursor.advance();
        Panel panel = shape.panel;
        for (std::size_t operand = 0; operand < operands_; ++operand) {
          const std::optional<TileStage>& stage = shape.stages[operand];
          std::byte* const home = tensors[operand] + at[operand];
          panel.operands[operand].data = stage ? scratch + buffer_at_[operand] : home;
          panel.operands[operand].ahead = tensors[operand] + cursor.origin()[operand];
          if (stage && operand != kOut) stage->move(home, panel.operands[operand].data);
        }
        kernel(panel, tile, scratch);
        if (const auto& stage = shape.stages[kOut]; stage && writes == Writes::yes) {
          stage->move(panel.operands[kOut].data, tensors[kOut] + at[kOut]);
        }
      }
      if (stream_) finish_streaming();
    });
  }

  /// The stretches are fixed by the plan and merged in order, so the bits do not depend on who reduces which.
  void run_wave(const Launch& launch, int64_t first) const {
    const int64_t tiles = std::min(wave_, grid_.tiles() - first);
    const auto statistics = [&](int64_t tile) {
      return Statistics{launch.workspace + workers_ * scratch_bytes_ + tile * statistics_bytes_, capacity_};
    };
    for_each_panel(launch, first, tiles, Writes::no,
                   [&](const Panel& panel, int64_t tile, std::byte*) { kernels_.reduce(panel, statistics(tile)); });
    parallel_for(launch, 1, tiles / stretches_, [&](int, int64_t begin, int64_t end) {
      for (int64_t tile = begin * stretches_; tile < end * stretches_; tile += stretches_) {
        const Panel& panel = shapes_[TileGrid::Cursor(grid_, first + tile).shape()].panel;
        kernels_.merge(statistics(tile), stretches_, panel.count, panel.masked);
      }
    });
    for_each_panel(launch, first, tiles, Writes::yes, [&](const Panel& panel, int64_t tile, std::byte*) {
      kernels_.finish(panel, statistics(round_down(tile, stretches_)));
    });
  }

  PanelKernels kernels_;
  std::size_t operands_;
  TileGrid grid_;
  int64_t stretches_;
  bool stream_ = false;
  int workers_ = 1;
  std::vector<Shape> shapes_;
  int64_t capacity_ = 0;
  int64_t statistics_bytes_ = 0;
  int64_t wave_ = 0;  ///< Tiles whose statistics are held at once, after all the workers' scratch memory.
  // One worker's scratch memory.
  int64_t scratch_bytes_ = 0;
  Offsets buffer_at_{};
  int64_t statistics_at_ = 0;
  int64_t kept_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> build_panels(const SoftmaxProblem& problem, const Target& target,
                                     const PanelTiling& tiling) {
  return std::make_unique<Panels>(problem, target, tiling);
}

}  // namespace tilewright::cpu
