#include "backends/cpu/strategies.h"

#include <numeric>

#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/resample/resampler.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace tilewright::cpu {
namespace {

Range adaptive_cells(const WindowAxis& axis, int64_t window) {
  const auto cells = [&](auto length) {
    const auto first = static_cast<int64_t>(window * length / axis.windows);
    return Range{first, static_cast<int64_t>(((window + 1) * length - 1) / axis.windows) + 1 - first};
  };
  return bounded_product(axis.length, axis.windows) ? cells(axis.length) : cells(__int128_t{axis.length});
}

/// `factor` replaces the inverse of each window's count.
AxisMap map_of(const AvgPoolProblem& problem, PoolAxis place, std::optional<double> factor) {
  const WindowAxis& axis = problem.axes[place];
  AxisMap map{.length = axis.length, .size = axis.windows, .most_taps = axis.most_taps()};
  if (problem.is_adaptive[place]) {
    map.taps_of = [axis](int64_t window) {
      const Range cells = adaptive_cells(axis, window);
      return Taps{cells.first, cells.count, 1 / static_cast<double>(cells.count)};
    };
    map.step = static_cast<double>(axis.length) / static_cast<double>(axis.windows);
    map.jitter = 1 + (axis.length >> 50);
    map.period = axis.windows / std::gcd(axis.length, axis.windows);
    map.periodic = {0, axis.windows};
    return map;
  }
  map.taps_of = [axis, counted = problem.counted_padding[place], factor](int64_t window) {
    const Range cells = axis.cells_of({window, 1});
    const int64_t start = axis.start(window);
    const int64_t count =
        std::min(start + axis.kernel, axis.length + counted.after) - std::max(start, -counted.before);
    return Taps{cells.first, cells.count, cells.count == 0 ? 0 : factor.value_or(1 / static_cast<double>(count))};
  };
  map.step = static_cast<double>(axis.stride);
  map.jitter = axis.length >> 50;
  const int64_t first_whole = ceil_div(axis.before, axis.stride);
  map.periodic = {first_whole, std::max<int64_t>(axis.end_of_whole({0, axis.windows}) - first_whole, 0)};
  return map;
}

bool is_pooled(const WindowAxis& axis) {
  return axis.kernel > 1 || axis.stride > 1 || axis.before > 0 || axis.windows != axis.length;
}

Resampling resampling_of(const AvgPoolProblem& problem) {
  Resampling resampling{Blend::average, problem.dtype, size_of(problem.dtype), {}, problem.x, problem.y};
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis)
    resampling.axes[axis] = {problem.axes[axis].length, problem.axes[axis].windows};
  // The innermost axis that is resampled applies a given divisor. If no axis is pooled, the width stands in.
  const bool pools_nothing = std::ranges::none_of(problem.axes, is_pooled);
  std::optional<double> factor;
  if (problem.divisor) factor = 1 / static_cast<double>(*problem.divisor);
  for (const PoolAxis axis : {kWidth, kHeight, kDepth}) {
    if (!is_pooled(problem.axes[axis]) && !(pools_nothing && axis == kWidth)) continue;
    resampling.axes[axis] = map_of(problem, axis, factor);
    if (factor) factor = 1;
  }
  return resampling;
}

/// Whether the windows are whole, alike and apart, so that each is a line of one view of the input.
bool is_a_reduction(const AvgPoolProblem& problem) {
  return !problem.divisor && std::ranges::count(problem.is_adaptive, true) == 0 &&
         std::ranges::all_of(problem.axes, [](const WindowAxis& axis) {
           return axis.before == 0 && axis.reach(axis.windows) <= axis.length &&
                  (axis.windows == 1 || axis.stride >= axis.kernel);
         });
}

/// The view has an axis for each axis's windows, and then one for each axis's taps.
ReduceProblem reduction_of(const AvgPoolProblem& problem) {
  const int64_t element = size_of(problem.dtype);
  Dims shape;
  Dims strides;
  Dims result_strides;
  Dims taps;
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
    shape.push_back(problem.axes[axis].windows);
    strides.push_back(problem.x[axis] / element * problem.axes[axis].stride);
    result_strides.push_back(problem.y[axis] / element);
  }
  for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
    taps.push_back(std::ssize(shape));
    shape.push_back(problem.axes[axis].kernel);
    strides.push_back(problem.x[axis] / element);
  }
  return ops::mean({&result_strides, 1}, {problem.dtype, shape, strides}, {.axes = taps}).problem;
}

/// Passes never share one window among threads, and they waste lanes on small planes; but they start more quickly.
Verdict consider_mean(const AvgPoolProblem& problem, const Target& target) {
  // On Zen 5, passes were 1.6 times as fast for 28 x 28 x 240 in channels-last, and half as fast for 56 x 56 x 144.
  constexpr int64_t kFewCells = 1024;
  constexpr int64_t kManyVectors = 12;
  constexpr int64_t kManyCells = 16384;
  if (!is_a_reduction(problem)) return Verdict::cannot("the windows overlap, differ or have another divisor");
  const auto& [images, channels, depth, height, width] = problem.axes;
  const int64_t cells = depth.kernel * height.kernel * width.kernel;
  if (depth.windows * height.windows * width.windows > 1 && cells < kManyCells)
    return Verdict::passes("the windows are many and short");
  const bool has_wide_pixels =
      problem.x[kChannel] == size_of(problem.dtype) && channels.length >= kManyVectors * float_lanes(target);
  return has_wide_pixels && cells < kFewCells ? Verdict::passes("there are few pixels, of many channels")
                                              : Verdict::takes();
}

std::unique_ptr<Kernel> build_mean(const AvgPoolProblem& problem, const Target& target) {
  const ReduceProblem reduction = reduction_of(problem);
  return preferred(strategies<ReduceProblem>(), reduction, target).build(reduction, target);
}

template <PassOrder order>
Verdict consider(const AvgPoolProblem& problem, const Target& target) {
  return consider_passes(resampling_of(problem), order, target);
}

template <PassOrder order>
std::unique_ptr<Kernel> build(const AvgPoolProblem& problem, const Target& target) {
  return build_passes(resampling_of(problem), order, target);
}

std::unique_ptr<Kernel> build_big_windows(const AvgPoolProblem& problem, const Target& target) {
  return build_box_averages(resampling_of(problem), target);
}

constexpr auto kStrategies = std::to_array<Strategy<AvgPoolProblem>>({
    {"mean", consider_mean, build_mean},
    {"outer_first", consider<PassOrder::outer_first>, build<PassOrder::outer_first>},
    {"inner_first", consider<PassOrder::inner_first>, build<PassOrder::inner_first>},
    {"big_windows", takes_anything<AvgPoolProblem>, build_big_windows},
});

}  // namespace

template <>
Strategies<AvgPoolProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
