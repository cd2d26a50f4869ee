#include "backends/cpu/pool/max/pairs.h"

#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/pool/max/kernels.h"

namespace tilewright::cpu {
namespace {

/// A task is some whole rows of windows in one slice, or in several planes that have one.
class Pairs final : public Kernel {
 public:
  Pairs(const MaxPoolGradProblem& problem, const Target& target)
      : problem_(problem),
        extent_(choose_extent(problem, target)),
        grid_(each_axis(problem, &WindowAxis::windows), extent_, Order::planar) {
    const int64_t rows = problem.axes[kDepth].kernel * problem.axes[kHeight].kernel;
    route_ = kernels_for<SpreadKernelTable>(target).find(problem.dtype, 4).route[rows / 2];
    const int64_t touched = touched_bytes(problem);
    workers_ = plan_workers(target, grid_.boxes(), touched);
    alignment_ = std::min(target.vector_bytes(), 2 * float_lanes(target) * size_of(problem.dtype));
    const auto is_aligned = [&](int64_t stride) { return stride % alignment_ == 0; };
    stream_ = should_stream(target, touched) && problem.axes[kWidth].length % (2 * float_lanes(target)) == 0 &&
              std::all_of(problem.dx.begin(), problem.dx.begin() + kWidth, is_aligned);
  }

  void run(const Launch& launch) const override {
    const bool stream = stream_ && bytes_to_line_start(launch.output(0)) % alignment_ == 0;
    parallel_for(launch, workers_, grid_.boxes(), [&](int /*worker*/, int64_t begin, int64_t end) {
      grid_.for_each(begin, end, [&](const Box& windows) {
        for (int64_t channel = windows[kChannel].first; channel < windows[kChannel].end(); ++channel) {
          write_rows(launch, {windows[kImage].first, channel, windows[kDepth].first, windows[kHeight].first, 0},
                     windows[kHeight].count, stream);
        }
      });
      if (stream) finish_streaming();
    });
  }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {figure("windows per tile", extent_),
            {"tiles", {grid_.boxes()}},
            {"threads", {workers_}},
            {"streaming stores", {stream_ ? 1 : 0}}};
  }

 private:
  static PoolIndex choose_extent(const Pooling& pooling, const Target& target) {
    const PoolIndex windows = each_axis(pooling, &WindowAxis::windows);
    // Nothing has to stay in cache, so a task need only be long enough to pay for its start.
    const int64_t rows = std::max<int64_t>(target.l1_bytes / 8 / windows[kWidth], 1);
    const int64_t planes =
        windows[kDepth] == 1 ? std::clamp<int64_t>(rows / windows[kHeight], 1, windows[kChannel]) : 1;
    return {1, planes, 1, std::min(rows, windows[kHeight]), windows[kWidth]};
  }

  void write_rows(const Launch& launch, const PoolIndex& window, int64_t lines, bool stream) const {
    const auto& [image, channel, depth, height, width] = problem_.axes;
    const PoolIndex cell{window[kImage], window[kChannel], window[kDepth] * depth.kernel,
                         window[kHeight] * height.kernel, 0};
    std::byte* const dx = launch.output(0) + dot(cell, problem_.dx);
    PairRows task{{},
                  {},
                  launch.input(1) + dot(window, problem_.grad),
                  lines,
                  height.kernel * problem_.x[kHeight],
                  height.kernel * problem_.dx[kHeight],
                  problem_.grad[kHeight],
                  width.windows,
                  stream};
    for (int64_t row = 0; row < depth.kernel * height.kernel; ++row) {
      const PoolIndex at{0, 0, row / height.kernel, row % height.kernel, 0};
      task.x[row] = launch.input(0) + dot(cell, problem_.x) + dot(at, problem_.x);
      task.dx[row] = dx + dot(at, problem_.dx);
    }
    route_(task);

    // An odd length leaves a last column, row or slice that is in no window.
    const int64_t slices = window[kDepth] + 1 == depth.windows ? depth.length - cell[kDepth] : depth.kernel;
    const int64_t rows =
        window[kHeight] + lines == height.windows ? height.length - cell[kHeight] : lines * height.kernel;
    const int64_t size = size_of(problem_.dtype);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t routed = slice < depth.kernel ? lines * height.kernel : 0;
      for (int64_t row = width.length % 2 == 0 ? routed : 0; row < rows; ++row) {
        const int64_t first = row < routed ? width.length - 1 : 0;
        std::memset(dx + dot({0, 0, slice, row, first}, problem_.dx), 0, (width.length - first) * size);
      }
    }
  }

  MaxPoolGradProblem problem_;
  PoolIndex extent_;
  BoxGrid grid_;
  void (*route_)(const PairRows&);
  int64_t alignment_;

  int workers_;
  bool stream_;
};

}  // namespace

Verdict consider_pairs(const MaxPoolGradProblem& problem, const Target& target) {
  const auto tiles = [](const WindowAxis& axis) {
    return axis.kernel <= 2 && axis.dilation == 1 && axis.before == 0 &&
           axis.windows == axis.length / axis.kernel && (axis.stride == axis.kernel || axis.windows == 1);
  };
  const WindowAxis& width = problem.axes[kWidth];
  if (width.kernel != 2 || !std::ranges::all_of(problem.axes, tiles))
    return Verdict::cannot("the windows are not pairs that tile the input");
  if (problem.dtype == DType::f64) return Verdict::cannot("the type is float64");
  const int64_t size = size_of(problem.dtype);
  if (width.windows < float_lanes(target) || problem.x[kWidth] != size || problem.grad[kWidth] != size ||
      problem.dx[kWidth] != size) {
    return Verdict::cannot("the rows are not whole vectors of adjacent cells");
  }
  // Rows are never cut.
  const int64_t rows = bytes_of(problem, &WindowAxis::windows, 1) / width.windows;
  return rows < 4 * target.cores && width.length * size > target.l2_bytes
             ? Verdict::passes("the rows are few and long")
             : Verdict::takes();
}

std::unique_ptr<Kernel> build_pairs(const MaxPoolGradProblem& problem, const Target& target) {
  return std::make_unique<Pairs>(problem, target);
}

}  // namespace tilewright::cpu
