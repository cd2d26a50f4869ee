// A launch folds one axis, or parts of one. The norm of norms is the norm, so the next launch folds what is left.
#include "backends/ascend/reduce.h"

#include <algorithm>
#include <cmath>

#include "backends/ascend/lines.h"
#include "backends/ascend/strategies.h"

namespace tilewright::ascend {
namespace {

NormKey key_for(std::optional<double> p) {
  if (!p) return kSum;
  // Beyond this, a float could not hold the root, nor tell the norm from the extreme.
  if (std::abs(*p) > 0x1p40) return *p > 0 ? kLargest : kSmallest;
  if (*p != 0 && std::abs(*p) < 0.25)
    throw Refusal{"for 0 < |p| < 0.25, the root would magnify float32's rounding beyond the promised error"};
  return *p == 0 ? kCount : *p == 1 ? kMagnitudes : *p == 2 ? kSquares : kPowers;
}

float single(double value) {
  return static_cast<float>(std::clamp<double>(value, -0x1.FFFFFEp127, 0x1.FFFFFEp127));
}

Verdict plan_reduction(const ReduceProblem& problem, Program& program) {
  if (problem.statistic != Statistic::sum) throw Refusal{"of the reductions, it has only sum and lp_norm"};
  add_reduction(program, Address::output(0), Address::input(0), problem);
  return Verdict::takes();
}

Verdict plan_lp_norm_grad(const LpNormGradProblem& problem, Program& program) {
  float_number(problem.dtype);
  Axes axes = problem.kept;
  axes.insert(axes.end(), problem.reduced.begin(), problem.reduced.end());
  Tensor x{Address::input(0), problem.dtype, strides_of(axes, kIn)};
  Tensor dx{Address::output(0), problem.dtype, strides_of(axes, kOut), true};
  if (problem.p == 0) {
    add_fill(program, dx, lengths_of(axes), 0);
    return Verdict::takes();
  }
  // Several reduced axes become one line in the workspace.
  Staging staging(program);
  if (problem.reduced.size() > 1) {
    for (Tensor* tensor : {&x, &dx}) staging.replace(*tensor, lengths_of(axes), order_of(Lengths(axes.size())));
  }
  const Lengths lengths = lengths_of(with_line(problem.kept, {volume(problem.reduced)}));
  for (Tensor* tensor : {&x, &dx}) {
    const int64_t along = problem.reduced.empty() ? 0 : tensor->strides.back();
    tensor->strides.resize(lengths.size());
    tensor->strides.back() = along;
  }
  Lengths lines = lengths;
  lines.back() = 1;
  std::vector<Tensor> entries{staging.list(Address::input(1), problem.norm, lines, false),
                              staging.list(Address::input(2), problem.grad, lines, false)};
  for (Tensor& tensor : entries) tensor.strides.back() = 0;

  const NormKey key = std::isinf(problem.p) ? kLargest
                      : problem.p == 1      ? kMagnitudes
                      : problem.p == 2      ? kSquares
                                            : kPowers;
  LinesNeeds needs = kLpNormGradNeeds;
  if (key == kMagnitudes || key == kSquares) needs.tiles = 1;
  LinesPlanner planner(program, Entry::lp_norm_grad, key, needs, lengths, {x, dx});
  planner.tiling.p = single(problem.p);
  planner.tiling.remeasures = problem.remeasures() ? 1 : 0;
  if (problem.remeasures()) planner.tiling.root = single((1 / problem.p - 1) / 2);
  planner.cut(key == kLargest || problem.remeasures() ? Share::either : Share::chunk, 2, 0);
  planner.add(entries);
  staging.finish();
  return Verdict::takes();
}

constexpr std::array kReductions{strategy<ReduceProblem, plan_reduction>("parts")};
constexpr std::array kGradients{strategy<LpNormGradProblem, plan_lp_norm_grad>("chunks")};

}  // namespace

void add_reduction(Program& program, Address to, Address from, const ReduceProblem& problem) {
  const NormKey key = key_for(problem.p);
  float_number(problem.input);
  float_number(problem.output);
  if (volume(problem.reduced) == 0) {
    const double of_nothing = !problem.p ? 0 : *problem.p < 0 ? INFINITY : problem.floor;
    return add_fill(program, {to, problem.output, strides_of(problem.kept, kOut)}, lengths_of(problem.kept),
                    of_nothing);
  }
  Axes others = problem.reduced;
  const Axis line = others.empty() ? Axis{} : others.back();
  if (!others.empty()) others.pop_back();
  Axes batch = others;
  batch.insert(batch.end(), problem.kept.begin(), problem.kept.end());
  const Axes axes = with_line(batch, line);

  LinesNeeds needs = kReduceNeeds;
  if (key != kPowers) needs.tiles = 1;
  LinesPlanner planner(program, Entry::reduce, key, needs, lengths_of(axes),
                       {{from + problem.origin, problem.input, strides_of(axes, kIn)}});
  planner.tiling.p = single(problem.p.value_or(1));
  if (key == kPowers) planner.tiling.root = single(1 / *problem.p);
  planner.cut(Share::part, 0, 1);
  if (others.empty() && planner.parts() == 1) {
    planner.tiling.floor = problem.floor > 0x1.FFFFFEp127 ? INFINITY : single(problem.floor);
    return planner.add({{to, problem.output, strides_of(axes, kOut), true}});
  }
  const Tensor partial = planner.scratch_entries();
  planner.add({partial});

  ReduceProblem rest{
      key == kCount ? 1 : problem.p, problem.floor, DType::f32, problem.output, problem.kept, others, 0};
  rest.reduced.push_back({planner.parts()});
  for (std::size_t axis = 0; axis < rest.reduced.size(); ++axis)
    rest.reduced[axis].stride = {0, axis < others.size() ? partial.strides[axis] : partial.strides.back()};
  for (std::size_t axis = 0; axis < rest.kept.size(); ++axis)
    rest.kept[axis].stride[kIn] = partial.strides[others.size() + axis];
  rest.reduced = simplified(rest.reduced, kIn);
  rest.kept = simplified(rest.kept, kIn);
  add_reduction(program, to, partial.address, rest);
}

template <>
Strategies<ReduceProblem> strategies() {
  return kReductions;
}

template <>
Strategies<LpNormGradProblem> strategies() {
  return kGradients;
}

}  // namespace tilewright::ascend
