#include "backends/cpu/strategies.h"

#include <cmath>

#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/resample/resampler.h"
#include "ops/resize.h"

namespace tilewright::cpu {
namespace {

Taps taps_of(const ResizeAxis& axis, int64_t result) {
  const double centre = static_cast<double>(result) + axis.offset;
  // A position that is rounded to float32 is exact before that, and needs no call of std::fma.
  const double position = std::max(axis.rounds_to_f32 ? static_cast<float>(centre * axis.step - axis.offset)
                                                      : std::fma(centre, axis.step, -axis.offset),
                                   0.0);
  const int64_t first = std::min(static_cast<int64_t>(position), axis.length - 1);
  const bool has_next = axis.taps == ResizeAxis::Taps::two && first + 1 < axis.length;
  return {first, has_next ? 2 : 1, std::min(position - static_cast<double>(first), 1.0)};
}

/// Positions are exact, and so repeat, if the step is a whole number or the inverse of a power of two.
void find_period(const ResizeAxis& axis, AxisMap& map) {
  constexpr double kLongestPeriod = 1 << 10;
  if (axis.step < 1 / kLongestPeriod) return;
  const double period = axis.step < 1 ? std::exp2(-std::ilogb(axis.step)) : 1;
  if (period * axis.step != std::floor(period * axis.step)) return;
  map.period = static_cast<int64_t>(period);
  // Positions before the first cell and beyond the last are clamped.
  const auto end = std::min(static_cast<int64_t>(static_cast<double>(axis.length - 1) / axis.step) - 1, axis.size);
  map.periodic = {map.period, std::max<int64_t>(end - map.period, 0)};
}

AxisMap map_of(const ResizeAxis& axis) {
  AxisMap map{axis.length, axis.size};
  if (axis.taps == ResizeAxis::Taps::one && axis.size == axis.length && axis.step == 1) return map;
  map.taps_of = [axis](int64_t result) { return taps_of(axis, result); };
  map.most_taps = axis.taps == ResizeAxis::Taps::two ? 2 : 1;
  map.step = axis.step;
  // Each of two positions is off by at most a quarter of a cell in float32, or by an ulp in float64.
  map.jitter = 1 + (std::max(axis.length, axis.size) >> 50);
  find_period(axis, map);
  return map;
}

Resampling resampling_of(const ResizeProblem& problem) {
  Resampling resampling{problem.mode == ResizeMode::linear ? Blend::linear : Blend::nearest,
                        problem.dtype,
                        problem.element_bytes,
                        {},
                        problem.x,
                        problem.y};
  std::ranges::transform(problem.axes, resampling.axes.begin(), map_of);
  return resampling;
}

bool is_copy(const ResizeProblem& problem) {
  return std::ranges::none_of(resampling_of(problem).axes, &AxisMap::is_resampled);
}

Verdict consider_copy(const ResizeProblem& problem, const Target& /*target*/) {
  return is_copy(problem) ? Verdict::takes() : Verdict::cannot("an axis is resized");
}

std::unique_ptr<Kernel> build_plain_copy(const ResizeProblem& problem, const Target& target) {
  Axes axes;
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis)
    axes.push_back({problem.axes[axis].size, {problem.y[axis], problem.x[axis]}});
  return build_copy(make_copy_problem(problem.element_bytes, std::move(axes)), target);
}

template <PassOrder order>
Verdict consider(const ResizeProblem& problem, const Target& target) {
  if (is_copy(problem)) return Verdict::cannot("no axis is resized");
  return consider_passes(resampling_of(problem), order, target);
}

template <PassOrder order>
std::unique_ptr<Kernel> build(const ResizeProblem& problem, const Target& target) {
  return build_passes(resampling_of(problem), order, target);
}

constexpr auto kStrategies = std::to_array<Strategy<ResizeProblem>>({
    {"same_size", consider_copy, build_plain_copy},
    {"outer_first", consider<PassOrder::outer_first>, build<PassOrder::outer_first>},
    {"inner_first", consider<PassOrder::inner_first>, build<PassOrder::inner_first>},
});

}  // namespace

template <>
Strategies<ResizeProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
