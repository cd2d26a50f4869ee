#include "ops/reduce.h"

#include <cmath>
#include <limits>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

struct Line {
  DType dtype;
  const std::byte* tensor;
  const Axes& axes;
  Offsets start;

  /// Calls visit(x, offsets) for each element.
  template <class Visit>
  void each(Visit visit) const {
    if (volume(axes) == 0) return;
    for_each_cell(axes, [&](const Offsets& at) { visit(read_element(dtype, tensor + at[kIn]).real, at); }, start);
  }

  template <class Term>
  long double sum(Term term) const {
    Sum sum;
    each([&](long double x, const Offsets&) { sum.add(term(x)); });
    return sum.total();
  }
};

/// (|x| / base)^p. Near 1, the ratio's own rounding would be raised to the power, but a difference is exact.
long double power_of_ratio(long double x, long double base, long double p) {
  const long double ratio = std::abs(x) / base;
  return ratio > 0.5 && ratio < 2 ? std::exp(p * std::log1p((std::abs(x) - base) / base)) : std::pow(ratio, p);
}

/// A norm is extreme * sum^(1/p), where the sum is of the powers of |x| / extreme.
struct Norm {
  long double extreme;
  long double sum = 1;
};

Norm measure(const Line& line, double p) {
  long double extreme = p > 0 ? 0 : std::numeric_limits<long double>::infinity();
  line.each([&](long double x, const Offsets&) {
    if (std::isnan(x) || (p > 0 ? std::abs(x) > extreme : std::abs(x) < extreme)) extreme = std::abs(x);
  });
  if (std::isinf(p) || extreme == 0 || !std::isfinite(extreme)) return {extreme};
  return {extreme, line.sum([&](long double x) { return power_of_ratio(x, extreme, p); })};
}

long double norm_of(const Line& line, double p) {
  if (p == 0) return line.sum([](long double x) { return x != 0 ? 1 : 0; });
  const auto [extreme, sum] = measure(line, p);
  return extreme * std::pow(sum, 1.0L / p);
}

long double statistic_of(const Line& line, Statistic statistic) {
  if (statistic == Statistic::sum) return line.sum(std::identity{});
  if (statistic == Statistic::mean) return line.sum(std::identity{}) / static_cast<long double>(volume(line.axes));
  const long double sign = statistic == Statistic::amax ? 1 : -1;
  long double extreme = -sign * std::numeric_limits<long double>::infinity();
  line.each([&](long double x, const Offsets&) {
    if (std::isnan(x) || sign * x > sign * extreme) extreme = x;
  });
  return extreme;
}

/// The norm's derivative by one element. `ties` counts those that equal the extreme.
long double derivative(long double x, const Norm& norm, double p, long double ties) {
  if (std::isnan(x)) return x;
  const long double sign = x > 0 ? 1 : x < 0 ? -1 : 0;
  if (p == 1) return sign;
  if (std::isinf(p)) return std::abs(x) == norm.extreme ? sign / ties : 0;
  if (std::isnan(norm.extreme)) return norm.extreme;
  if (x == 0 || norm.extreme == 0) return 0;
  return sign * power_of_ratio(x, norm.extreme, p - 1.0L) * std::pow(norm.sum, 1.0L / p - 1);
}

}  // namespace

template <>
void evaluate(const ReduceProblem& problem, const Launch& launch) {
  for_each_cell(problem.kept, [&](const Offsets& start) {
    const Line line{problem.input, launch.input(0) + problem.origin, problem.reduced, start};
    long double result = problem.p ? norm_of(line, *problem.p) : statistic_of(line, problem.statistic);
    if (problem.p && result < problem.floor) result = problem.floor;
    write_element(problem.output, launch.output(0) + start[kOut], {result});
  });
}

template <>
void evaluate(const LpNormGradProblem& problem, const Launch& launch) {
  int64_t index = 0;
  for_each_cell(problem.kept, [&](const Offsets& start) {
    const Line line{problem.dtype, launch.input(0), problem.reduced, start};
    const Norm norm = problem.remeasures() ? measure(line, problem.p)
                                           : Norm{std::abs(read_entry(problem.norm, launch.input(1), index))};
    const long double grad = read_entry(problem.grad, launch.input(2), index++);
    const long double ties = line.sum([&](long double x) { return std::abs(x) == norm.extreme ? 1 : 0; });
    line.each([&](long double x, const Offsets& at) {
      const long double dx = problem.p == 0 ? 0 : grad * derivative(x, norm, problem.p, ties);
      write_element(problem.dtype, launch.output(0) + at[kOut], {dx});
    });
  });
}

}  // namespace tilewright::reference
