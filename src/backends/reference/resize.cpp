#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

double position_of(const ResizeAxis& axis, int64_t result) {
  const double position = std::fma(static_cast<double>(result) + axis.offset, axis.step, -axis.offset);
  return std::max<double>(axis.rounds_to_f32 ? static_cast<float>(position) : position, 0);
}

int64_t cell_at(const ResizeAxis& axis, int64_t result) {
  return std::min(static_cast<int64_t>(position_of(axis, result)), axis.length - 1);
}

/// Interpolates along the axes from `place` on. `x` has been moved along the earlier ones.
long double interpolated(const ResizeProblem& problem, const std::byte* x, const PoolIndex& result,
                         std::size_t place) {
  if (place == kPoolAxes) return read_element(problem.dtype, x).real;
  const ResizeAxis& axis = problem.axes[place];
  const auto at = [&](int64_t cell) {
    return interpolated(problem, x + cell * problem.x[place], result, place + 1);
  };
  const int64_t cell = cell_at(axis, result[place]);
  if (axis.taps == ResizeAxis::Taps::one) return at(cell);
  const int64_t next = axis.taps == ResizeAxis::Taps::two ? std::min(cell + 1, axis.length - 1) : cell;
  const long double weight = std::min(position_of(axis, result[place]) - static_cast<double>(cell), 1.0);
  return (1 - weight) * at(cell) + weight * at(next);
}

void resize_from(const ResizeProblem& problem, const Launch& launch, PoolIndex result, std::size_t place) {
  if (place < kPoolAxes) {
    for (; result[place] < problem.axes[place].size; ++result[place])
      resize_from(problem, launch, result, place + 1);
    return;
  }
  std::byte* const y = launch.output(0) + dot(result, problem.y);
  if (problem.mode == ResizeMode::linear)
    return write_element(problem.dtype, y, {interpolated(problem, launch.input(0), result, 0)});
  PoolIndex cell{};
  std::ranges::transform(problem.axes, result, cell.begin(), cell_at);
  std::memcpy(y, launch.input(0) + dot(cell, problem.x), problem.element_bytes);
}

}  // namespace

template <>
void evaluate(const ResizeProblem& problem, const Launch& launch) {
  resize_from(problem, launch, {}, 0);
}

}  // namespace tilewright::reference
