#include "backends/cpu/conv/sliding/lines.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tilewright::cpu {

namespace {

/// Whether the kernels' addresses, which run on into the padding, stay far from overflowing.
bool has_modest_reach(const ConvProblem& problem, std::size_t i) {
  // No kernel goes further than this many steps beyond the results.
  constexpr double kOvershoot = 256;
  const WindowAxis& axis = problem.axes[i];
  const auto real = [](int64_t number) { return std::abs(static_cast<double>(number)); };
  const double cells = real(axis.before) + real(axis.length) +
                       real(axis.stride) * (real(axis.windows) + kOvershoot) +
                       real(axis.dilation) * (real(axis.kernel) + kOvershoot);
  return cells * (1 + real(problem.x.cell[i]) + real(problem.results[0].strides.cell[i])) < 0x1p44;
}

}  // namespace

std::string_view obstacle_to_sliding(const ConvProblem& problem) {
  if (problem.groups == 1) return "there is one group";
  if (problem.direct) return "precision is 'direct', and its sums follow the layout of x";
  if (!is_float(problem.dtype) || problem.dtype == DType::f64 || problem.hf32)
    return "it takes only float32, float16 and bfloat16, as they are";
  if (problem.in_channels == 0) return "there are no channels";
  const PhasedAxes axes = phases_of(problem);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    if (!has_modest_reach(problem, i) || axes[i].out_step > kMostLines)
      return "a stride, a dilation or the padding is very long";
  }
  return {};
}

int64_t sliding_cost_bytes(const ConvProblem& problem) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  double results = real(problem.images * problem.groups * problem.out_channels);
  double terms = real(problem.in_channels);
  for (const PhasedAxis& axis : phases_of(problem)) {
    results *= real(axis.out_length);
    terms *= real(axis.most_taps);
  }
  return static_cast<int64_t>(std::min(results * (4 + terms / 2), real(kMaxBytes)));
}

AxisLines::AxisLines(PhasedAxis axis, bool shares_cells, bool transposed, int64_t cell_bytes, int64_t tap_bytes)
    : axis_(std::move(axis)),
      transposed_(transposed),
      cell_bytes_(cell_bytes),
      tap_bytes_(tap_bytes),
      count_(shares_cells ? count_if_shared(axis_) : axis_.out_step),
      stride_(shares_cells ? stride_if_shared(axis_) : 1),
      cell_step_(shares_cells ? axis_.spacing : axis_.in_step),
      // Without a dilation, taps that lie a stride apart read the same cells. Otherwise each is a segment of its
      // own.
      tap_period_(shares_cells ? 1 : std::min(axis_.spacing == 1 ? axis_.in_step : axis_.kernel, axis_.kernel)) {}

bool AxisLines::can_share_cells(const PhasedAxis& axis) {
  constexpr int64_t kFewestSteps = 5;
  const int64_t lines = count_if_shared(axis);
  return lines <= kMostLines && (lines == axis.out_step || ceil_div(axis.out_length, lines) >= kFewestSteps);
}

int64_t AxisLines::count_if_shared(const PhasedAxis& axis) {
  return axis.spacing / std::gcd(axis.spacing, axis.in_step) * axis.out_step;
}

int64_t AxisLines::stride_if_shared(const PhasedAxis& axis) {
  return axis.in_step / std::gcd(axis.spacing, axis.in_step);
}

const Phase* AxisLines::phase_at(int64_t result) const {
  const auto found =
      std::ranges::find(axis_.phases, axis_.out_step > 1 ? result % axis_.out_step : 0, &Phase::first_result);
  return found != axis_.phases.end() ? &*found : nullptr;
}

int64_t AxisLines::taps(int64_t line) const {
  const Phase* const phase = phase_at(line);
  return phase != nullptr ? phase->taps : 0;
}

TapSegment AxisLines::segment(int64_t line, int64_t tap) const {
  const Phase& phase = *phase_at(line);
  const int64_t cell = first_cell(line, phase) + tap * axis_.spacing;
  const int64_t first = ceil_div(-cell, cell_step_);
  return {
      cell * cell_bytes_, weights_at(phase, tap), {first, ceil_div(axis_.in_length - cell, cell_step_) - first}};
}

}  // namespace tilewright::cpu
