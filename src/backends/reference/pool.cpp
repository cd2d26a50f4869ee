#include "ops/pool.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

int64_t place_in_plane(const Pooling& pooling, const PoolIndex& cell) {
  return (cell[kDepth] * pooling.axes[kHeight].length + cell[kHeight]) * pooling.axes[kWidth].length + cell[kWidth];
}

int64_t first_index_of_plane(const Pooling& pooling, const PoolIndex& at) {
  return at[kImage] * pooling.steps.image + at[kChannel] * pooling.steps.channel;
}

template <class Visit>
void for_each_plane(const Pooling& pooling, Visit visit) {
  for (int64_t image = 0; image < pooling.axes[kImage].length; ++image) {
    for (int64_t channel = 0; channel < pooling.axes[kChannel].length; ++channel) visit(PoolIndex{image, channel});
  }
}

/// Visits the cells or the windows of the plane that `at` is in, in row-major order.
template <class Visit>
void for_each_in_plane(const Pooling& pooling, int64_t WindowAxis::* count, PoolIndex at, Visit visit) {
  for (at[kDepth] = 0; at[kDepth] < pooling.axes[kDepth].*count; ++at[kDepth]) {
    for (at[kHeight] = 0; at[kHeight] < pooling.axes[kHeight].*count; ++at[kHeight]) {
      for (at[kWidth] = 0; at[kWidth] < pooling.axes[kWidth].*count; ++at[kWidth]) visit(at);
    }
  }
}

/// The positions of a window's taps inside the axis.
std::vector<int64_t> taps_inside(const WindowAxis& axis, int64_t window) {
  const int64_t start = window * axis.stride - axis.before;
  std::vector<int64_t> positions;
  // Padding may be far too long to walk through.
  for (int64_t tap = start < 0 ? -start / axis.dilation : 0; tap < axis.kernel; ++tap) {
    const int64_t position = start + tap * axis.dilation;
    if (position >= axis.length) break;
    if (position >= 0) positions.push_back(position);
  }
  return positions;
}

std::optional<PoolIndex> find_winner(const Pooling& pooling, const std::byte* x, const PoolIndex& strides,
                                     const PoolIndex& window) {
  std::optional<PoolIndex> winner;
  long double best = 0;
  const std::vector<int64_t> rows = taps_inside(pooling.axes[kHeight], window[kHeight]);
  const std::vector<int64_t> columns = taps_inside(pooling.axes[kWidth], window[kWidth]);
  for (const int64_t slice : taps_inside(pooling.axes[kDepth], window[kDepth])) {
    for (const int64_t row : rows) {
      for (const int64_t column : columns) {
        const PoolIndex cell{window[kImage], window[kChannel], slice, row, column};
        const long double value = read_element(pooling.dtype, x + dot(cell, strides)).real;
        if (winner && !(value > best) && !std::isnan(value)) continue;
        winner = cell;
        best = value;
      }
    }
  }
  return winner;
}

/// winner(window) gives a place in the window's plane, if it has one.
template <class Problem, class Winner>
void add_to_winners(const Problem& problem, const std::byte* grad, std::byte* dx, Winner winner) {
  for_each_plane(problem, [&](const PoolIndex& plane) {
    std::vector<long double> sums(problem.plane_cells());
    for_each_in_plane(problem, &WindowAxis::windows, plane, [&](const PoolIndex& window) {
      if (const std::optional<int64_t> place = winner(window)) {
        sums[*place] += read_element(problem.dtype, grad + dot(window, problem.grad)).real;
      }
    });
    for_each_in_plane(problem, &WindowAxis::length, plane, [&](const PoolIndex& cell) {
      write_element(problem.dtype, dx + dot(cell, problem.dx), {sums[place_in_plane(problem, cell)]});
    });
  });
}

/// The cells of an average's window along one axis, and how many count in its divisor.
struct Averaged {
  std::vector<int64_t> cells;
  long double count;
};

Averaged averaged_along(const AvgPoolProblem& problem, PoolAxis place, int64_t window) {
  const WindowAxis& axis = problem.axes[place];
  if (problem.is_adaptive[place]) {
    const __int128_t length = axis.length;
    std::vector<int64_t> cells;
    for (auto cell = window * length / axis.windows; cell * axis.windows < (window + 1) * length; ++cell)
      cells.push_back(static_cast<int64_t>(cell));
    return {cells, static_cast<long double>(cells.size())};
  }
  const auto [before, after] = problem.counted_padding[place];
  const int64_t start = window * axis.stride - axis.before;
  return {taps_inside(axis, window),
          static_cast<long double>(std::min(start + axis.kernel, axis.length + after) - std::max(start, -before))};
}

long double average(const AvgPoolProblem& problem, const std::byte* x, const PoolIndex& window) {
  const Averaged slices = averaged_along(problem, kDepth, window[kDepth]);
  const Averaged rows = averaged_along(problem, kHeight, window[kHeight]);
  const Averaged columns = averaged_along(problem, kWidth, window[kWidth]);
  if (slices.cells.empty() || rows.cells.empty() || columns.cells.empty()) return 0;
  Sum sum;
  for (const int64_t slice : slices.cells) {
    for (const int64_t row : rows.cells) {
      for (const int64_t column : columns.cells) {
        const PoolIndex cell{window[kImage], window[kChannel], slice, row, column};
        sum.add(read_element(problem.dtype, x + dot(cell, problem.x)).real);
      }
    }
  }
  return sum.total() / (problem.divisor ? *problem.divisor : slices.count * rows.count * columns.count);
}

}  // namespace

template <>
void evaluate(const MaxPoolProblem& problem, const Launch& launch) {
  for_each_plane(problem, [&](const PoolIndex& plane) {
    for_each_in_plane(problem, &WindowAxis::windows, plane, [&](const PoolIndex& window) {
      std::byte* const y = launch.output(0) + dot(window, problem.y);
      int64_t index = -1;
      if (const auto winner = find_winner(problem, launch.input(0), problem.x, window)) {
        std::memcpy(y, launch.input(0) + dot(*winner, problem.x), size_of(problem.dtype));
        index = first_index_of_plane(problem, plane) + place_in_plane(problem, *winner) * problem.steps.cell;
      } else {
        write_element(problem.dtype, y, {-std::numeric_limits<long double>::infinity()});
      }
      if (problem.index_dtype) {
        write_element(*problem.index_dtype, launch.output(1) + dot(window, problem.indices),
                      {static_cast<long double>(index)});
      }
    });
  });
}

template <>
void evaluate(const MaxPoolGradProblem& problem, const Launch& launch) {
  add_to_winners(problem, launch.input(1), launch.output(0),
                 [&](const PoolIndex& window) -> std::optional<int64_t> {
                   const auto winner = find_winner(problem, launch.input(0), problem.x, window);
                   if (!winner) return std::nullopt;
                   return place_in_plane(problem, *winner);
                 });
}

template <>
void evaluate(const ArgmaxGradProblem& problem, const Launch& launch) {
  const DType dtype = problem.index_dtype.value_or(DType::i64);
  add_to_winners(
      problem, launch.input(0), launch.output(0), [&](const PoolIndex& window) -> std::optional<int64_t> {
        const auto index =
            static_cast<int64_t>(read_element(dtype, launch.input(1) + dot(window, problem.indices)).real);
        const int64_t first = first_index_of_plane(problem, window);
        if (index < first || (index - first) % problem.steps.cell != 0) return std::nullopt;
        const int64_t place = (index - first) / problem.steps.cell;
        return place < problem.plane_cells() ? std::optional(place) : std::nullopt;
      });
}

template <>
void evaluate(const AvgPoolProblem& problem, const Launch& launch) {
  for_each_plane(problem, [&](const PoolIndex& plane) {
    for_each_in_plane(problem, &WindowAxis::windows, plane, [&](const PoolIndex& window) {
      write_element(problem.dtype, launch.output(0) + dot(window, problem.y),
                    {average(problem, launch.input(0), window)});
    });
  });
}

}  // namespace tilewright::reference
