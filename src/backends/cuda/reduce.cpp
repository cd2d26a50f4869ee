#include "ops/reduce.h"

#include <cmath>

#include "backends/cuda/lines.h"
#include "backends/cuda/strategies.h"
#include "core/fail.h"

namespace tilewright::cuda {
namespace {

/// The root of a smaller one magnifies a double's rounding beyond the promised error, and a GPU has nothing wider.
constexpr double kLeastExponentOfDoubles = 0.05;

LinesParams params_for(std::optional<double> p) {
  LinesParams params{};
  params.p = p.value_or(1);
  params.variant = !p               ? Variant::sum
                   : std::isinf(*p) ? Variant::extreme
                   : *p == 0        ? Variant::count
                   : *p == 1        ? Variant::magnitudes
                   : *p == 2        ? Variant::squares
                                    : Variant::powers;
  return params;
}

Lines lines_of(const ReduceProblem& problem) {
  Lines lines{
      "reduce", "reduce", problem.input, std::nullopt, 1, unnumbered(problem.kept), unnumbered(problem.reduced)};
  for (LineAxis& axis : lines.kept) axis.stride[kLineEntry] = axis.stride[kLineOut];
  return lines;
}

void plan_reduction(const ReduceProblem& problem, Program& program, Sharing sharing) {
  if (problem.statistic != Statistic::sum)
    unsupported(name_of(problem.statistic), "of the reductions, the CUDA back end has only sum and lp_norm");
  if (problem.input == DType::f64 && problem.p && *problem.p != 0 && std::abs(*problem.p) < kLeastExponentOfDoubles)
    unsupported("lp_norm", "p is ", *problem.p, ", but on the GPU float64 takes no 0 < |p| < 0.05");
  LinesParams params = params_for(problem.p);
  params.floor = problem.floor;
  params.out_number = number_of(problem.output);
  add_lines(program, lines_of(problem), sharing, params, [origin = problem.origin](const Run& run, LinesParams& p) {
    p.out = run.output(0);
    p.in = run.input(0) + origin;
  });
}

Lines gradient_lines(const LpNormGradProblem& problem) {
  return {"reduce",
          "lp_norm_grad",
          problem.dtype,
          problem.dtype,
          1,
          numbered(problem.kept),
          unnumbered(problem.reduced)};
}

/// Only an infinite p has anything to count, and only a coarse norm is measured again.
std::optional<Lines> measured_lines(const LpNormGradProblem& problem) {
  return std::isinf(problem.p) || problem.remeasures() ? std::optional(gradient_lines(problem)) : std::nullopt;
}

void plan_gradient(const LpNormGradProblem& problem, Program& program, Sharing sharing) {
  LinesParams params = params_for(problem.p);
  params.entries[0] = list_of(program, problem.norm);
  params.entries[1] = list_of(program, problem.grad);
  add_lines(program, gradient_lines(problem), measured_lines(problem) ? sharing : Sharing::none, params,
            [](const Run& run, LinesParams& p) {
              p.out = run.output(0);
              p.in = run.input(0);
              p.entries[0].data = run.input(1);
              p.entries[1].data = run.input(2);
            });
}

}  // namespace

template <>
Strategies<ReduceProblem> strategies() {
  return LineStrategies<ReduceProblem, lines_of, plan_reduction>::kList;
}

template <>
Strategies<LpNormGradProblem> strategies() {
  return LineStrategies<LpNormGradProblem, measured_lines, plan_gradient>::kList;
}

}  // namespace tilewright::cuda
