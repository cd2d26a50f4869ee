#include "ops/pad.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

int64_t modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

/// The cell that a position reads, unless it holds the constant.
std::optional<int64_t> source_of(PadMode mode, const PadAxis& axis, int64_t position) {
  const int64_t i = position - axis.before;
  const int64_t n = axis.length;
  if (i >= 0 && i < n) return i;
  switch (mode) {
    case PadMode::constant: break;
    case PadMode::edge: return std::clamp<int64_t>(i, 0, n - 1);
    case PadMode::circular: return modulo(i, n);
    case PadMode::reflect: return n == 1 ? 0 : std::min(modulo(i, 2 * n - 2), 2 * n - 2 - modulo(i, 2 * n - 2));
    case PadMode::symmetric: return std::min(modulo(i, 2 * n), 2 * n - 1 - modulo(i, 2 * n));
  }
  return std::nullopt;
}

/// Calls visit(offset of a position, offset of the cell that it reads, if any) for every position. `padded` is the
/// operand that has the positions.
template <class Visit>
void for_each_position(const PadShape& shape, std::size_t padded, Visit visit) {
  const std::size_t unpadded = padded == kOut ? kIn : kOut;
  const auto walk = [&](auto& self, std::size_t depth, int64_t position, std::optional<int64_t> cell) -> void {
    if (depth == shape.axes.size()) return visit(position, cell);
    const PadAxis& axis = shape.axes[depth];
    for (int64_t i = 0; i < axis.padded(); ++i) {
      const std::optional<int64_t> source = source_of(shape.mode, axis, i);
      self(self, depth + 1, position + i * axis.stride[padded],
           cell && source ? std::optional(*cell + *source * axis.stride[unpadded]) : std::nullopt);
    }
  };
  walk(walk, 0, shape.origin[padded], shape.origin[unpadded]);
}

}  // namespace

template <>
void evaluate(const PadProblem& problem, const Launch& launch) {
  for_each_position(problem, kOut, [&](int64_t position, std::optional<int64_t> cell) {
    std::byte* const out = launch.output(0) + position;
    if (cell) {
      std::memcpy(out, launch.input(0) + *cell, problem.element_bytes);
    } else {
      std::memset(out, 0, problem.element_bytes);
      std::ranges::copy(problem.fill, out);
    }
  });
}

template <>
void evaluate(const PadGradProblem& problem, const Launch& launch) {
  std::map<int64_t, long double> sums;
  for_each_position(problem, kIn, [&](int64_t position, std::optional<int64_t> cell) {
    if (cell) sums[*cell] += read_element(problem.dtype, launch.input(0) + position).real;
  });
  Axes cells;
  for (const PadAxis& axis : problem.axes) cells.push_back({axis.length, {axis.stride[kOut]}});
  for_each_cell(
      cells,
      [&](const Offsets& at) { write_element(problem.dtype, launch.output(0) + at[kOut], {sums[at[kOut]]}); },
      problem.origin);
}

}  // namespace tilewright::reference
