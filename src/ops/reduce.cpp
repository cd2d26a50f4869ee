#include "ops/reduce.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <utility>

namespace tilewright {
namespace {

using AxisSet = std::bitset<kMaxRank>;

AxisSet checked_axes(std::string_view op, const Dims& axes, std::size_t rank) {
  AxisSet reduced;
  for (const int64_t axis : axes) reduced.set(ops::checked_axis(op, "an entry of axes", axis, rank));
  return axes.empty() ? ~reduced : reduced;
}

void check_p(std::string_view op, double p) {
  if (std::isnan(p)) fail(op, "p is nan, but must be a number or an infinity");
}

/// The entries of `values` that belong to the axes in `set`.
Dims select(const Dims& values, const AxisSet& set) {
  Dims selected;
  for (std::size_t axis = 0; axis < values.size(); ++axis) {
    if (set[axis]) selected.push_back(values[axis]);
  }
  return selected;
}

Axes select(const Axes& axes, const AxisSet& set) {
  Axes selected;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (set[axis]) selected.push_back(axes[axis]);
  }
  return selected;
}

Dims with_unit_axes(Dims shape, const AxisSet& reduced) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = reduced[axis] ? 1 : shape[axis];
  return shape;
}

/// A result's strides in bytes along the kept axes, whether or not it has the others.
Dims kept_strides(const TensorDesc& result, const TensorDesc& x, const AxisSet& reduced) {
  return result.rank() == x.rank() ? select(byte_strides(result), ~reduced) : byte_strides(result);
}

Operation<ReduceProblem> reduce(std::string_view op, ops::OutputStrides strides, const TensorDesc& x,
                                const SumOptions& options) {
  Signature signature(op, strides);
  signature.add_input("x", x);
  ops::check_float(op, "x", x.dtype);
  const AxisSet reduced = checked_axes(op, options.axes, x.rank());
  const DType dtype = ops::checked_result_dtype(op, x.dtype, options.dtype);
  TensorDesc y = dense_in_order_of({dtype, with_unit_axes(x.shape, reduced), x.strides}, dtype);
  if (is_empty(x)) y = {dtype, y.shape};
  if (!options.keepdims) y = {dtype, select(y.shape, ~reduced), select(y.strides, ~reduced)};
  const Dims out_strides = kept_strides(signature.add_output("out", y), x, reduced);

  const Axes axes = axes_of({x, x});
  ReduceProblem problem{{}, 0, x.dtype, dtype, select(axes, ~reduced), select(axes, reduced)};
  for (std::size_t axis = 0; axis < problem.kept.size(); ++axis)
    problem.kept[axis].stride[kOut] = out_strides[axis];
  for (Axis& axis : problem.reduced) {
    problem.origin += std::min<int64_t>(axis.stride[kIn], 0) * (axis.length - 1);
    axis.stride = {0, std::abs(axis.stride[kIn])};
  }
  problem.kept = simplified(std::move(problem.kept), kIn);
  problem.reduced = simplified(std::move(problem.reduced), kIn);
  return {std::move(signature), std::move(problem)};
}

Operation<ReduceProblem> reduce(Statistic statistic, ops::OutputStrides strides, const TensorDesc& x,
                                const SumOptions& options) {
  Operation<ReduceProblem> operation = reduce(name_of(statistic), strides, x, options);
  operation.problem.statistic = statistic;
  if ((statistic == Statistic::amax || statistic == Statistic::amin) && volume(operation.problem.reduced) == 0)
    fail(name_of(statistic), "x has shape ", x.shape, ", but must have an element along each reduced axis");
  return operation;
}

std::string lines_text(const Axes& kept, const Axes& reduced) {
  return concat(lengths_text(kept), " lines of ", lengths_text(reduced), " elements, ",
                reduced.empty() ? 0 : reduced.back().stride[kIn], " bytes apart");
}

}  // namespace

bool LpNormGradProblem::remeasures() const {
  // A norm in the type of the sums is within about two ulps, and this power of that error keeps the promised bound.
  constexpr double kMostMagnification = 8;
  if (p == 0 || p == 1 || std::isinf(p)) return false;
  return norm.dtype() != sum_dtype(dtype) || std::abs(p - 1) > kMostMagnification;
}

std::string_view name_of(Statistic statistic) {
  constexpr std::array<std::string_view, 4> kNames{"sum", "mean", "amax", "amin"};
  return kNames[static_cast<std::size_t>(statistic)];
}

std::string to_string(const ReduceProblem& problem) {
  return concat(problem.p ? concat("norm with p = ", *problem.p) : std::string(name_of(problem.statistic)),
                " over ", lines_text(problem.kept, problem.reduced));
}

std::string to_string(const LpNormGradProblem& problem) {
  return concat("gradient of the norm with p = ", problem.p, " over ", lines_text(problem.kept, problem.reduced));
}

Operation<ReduceProblem> ops::sum(OutputStrides strides, const TensorDesc& x, const SumOptions& options) {
  return reduce(Statistic::sum, strides, x, options);
}

Operation<ReduceProblem> ops::mean(OutputStrides strides, const TensorDesc& x, const SumOptions& options) {
  return reduce(Statistic::mean, strides, x, options);
}

Operation<ReduceProblem> ops::amax(OutputStrides strides, const TensorDesc& x, const SumOptions& options) {
  return reduce(Statistic::amax, strides, x, options);
}

Operation<ReduceProblem> ops::amin(OutputStrides strides, const TensorDesc& x, const SumOptions& options) {
  return reduce(Statistic::amin, strides, x, options);
}

Operation<ReduceProblem> ops::lp_norm(OutputStrides strides, const TensorDesc& x, const LpNormOptions& options) {
  constexpr std::string_view kOp = "lp_norm";
  // A floor is there to be divided by, so it must not round to zero.
  constexpr double kLeastHalfFloor = 1e-7;
  Operation<ReduceProblem> operation = reduce(kOp, strides, x, {options.axes, options.keepdims, options.dtype});
  ReduceProblem& problem = operation.problem;
  check_p(kOp, options.p);
  if (std::isnan(options.floor)) fail(kOp, "floor is nan, but must be a number");
  if (volume(problem.reduced) == 0 && (options.p < 0 || std::isinf(options.p))) {
    fail(kOp, "p is ", options.p, ", but must be finite and not negative: x has shape ", x.shape,
         ", and a reduced axis is empty");
  }
  problem.p = options.p;
  problem.floor =
      options.floor > 0 ? std::max(options.floor, problem.output == DType::f16 ? kLeastHalfFloor : 0) : 0;
  return operation;
}

Operation<LpNormGradProblem> ops::lp_norm_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& norm,
                                               const TensorDesc& grad, const LpNormGradOptions& options) {
  constexpr std::string_view kOp = "lp_norm_grad";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  check_float(kOp, "x", x.dtype);
  check_p(kOp, options.p);
  const AxisSet reduced = checked_axes(kOp, options.axes, x.rank());
  const Axes axes = axes_of({signature.add_output("out", dense_in_order_of(x, x.dtype)), x});
  signature.allow_in_place(1);

  const Axes kept = select(axes, ~reduced);
  const auto per_line = [&](std::string_view name, const TensorDesc& desc) {
    signature.add_input(name, desc);
    check_dtype(kOp, name, desc.dtype, x.dtype, sum_dtype(x.dtype));
    if (desc.shape != select(x.shape, ~reduced) && desc.shape != with_unit_axes(x.shape, reduced)) {
      fail(kOp, name, " has shape ", desc.shape, ", but must have the norm's: ", select(x.shape, ~reduced), " or ",
           with_unit_axes(x.shape, reduced));
    }
    const Dims steps = kept_strides(desc, x, reduced);
    Axes lines = kept;
    for (std::size_t axis = 0; axis < lines.size(); ++axis) lines[axis].stride[kOut] = steps[axis];
    return Strided(desc.dtype, simplified(std::move(lines), kIn), kOut);
  };
  LpNormGradProblem problem{options.p,
                            x.dtype,
                            simplified(kept, kIn),
                            simplified(select(axes, reduced), kIn),
                            per_line("norm", norm),
                            per_line("grad", grad)};
  return {std::move(signature), std::move(problem)};
}

}  // namespace tilewright
