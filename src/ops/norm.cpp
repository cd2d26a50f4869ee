#include "ops/norm.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace tilewright {
namespace {

using OptionalDesc = std::optional<TensorDesc>;

/// The axes from `first` up to `end`, but for `except`, with the longest stride of x first.
AxisList in_memory_order(const TensorDesc& x, std::size_t first, std::size_t end, std::size_t except = kMaxRank) {
  AxisList axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  std::erase(axes, except);
  const Dims strides = byte_strides(x);
  std::ranges::stable_sort(axes, std::greater{}, [&](std::size_t axis) { return std::abs(strides[axis]); });
  return axes;
}

Axes picked(const Axes& axes, const AxisList& list, std::size_t first = 0) {
  Axes some;
  for (const std::size_t axis : list) some.push_back(axes[axis - first]);
  return merged(some);
}

void add_x(Signature& signature, const TensorDesc& x, const Activation& activation) {
  signature.add_input("x", x);
  ops::check_float(signature.op(), "x", x.dtype);
  ops::check_activation(signature.op(), activation);
}

std::size_t checked_channel_axis(std::string_view op, const TensorDesc& x, Layout layout) {
  ops::check_choice(op, "layout", layout, Layout::channels_last);
  if (x.rank() < 2) fail(op, "x has shape ", x.shape, ", but must have at least the axes N and C");
  return layout == Layout::channels_last ? x.rank() - 1 : 1;
}

/// Checks what both directions of group norm ask of x, and returns its channel axis.
std::size_t check_groups(Signature& signature, const TensorDesc& x, const GroupNormGradOptions& options) {
  add_x(signature, x, options.activation);
  const std::size_t axis = checked_channel_axis(signature.op(), x, options.layout);
  if (options.groups < 1 || x.shape[axis] % options.groups != 0) {
    fail(signature.op(), "groups is ", options.groups, ", but must be positive and divide the ", x.shape[axis],
         " channels of x, whose shape is ", x.shape);
  }
  return axis;
}

/// Checks eps, adds y, and returns the axes of y and x.
Axes add_y(Signature& signature, const TensorDesc& x, double eps) {
  if (!(eps >= 0)) fail(signature.op(), "eps is ", eps, ", but must be 0 or more");
  const TensorDesc y = signature.add_output("out", dense_in_order_of(x, x.dtype));
  signature.allow_in_place(1);
  return axes_of({y, x});
}

/// Adds an input that goes with the axes of x in `order`, which are adjacent. Its entries are listed in that order.
std::optional<Groups::Parameter> add_parameter(Signature& signature, std::string_view name,
                                               const OptionalDesc& desc, const AxisList& order,
                                               std::string_view rule = "one element per channel") {
  if (!desc) return std::nullopt;
  signature.add_input(name, *desc);
  const TensorDesc& x = signature.inputs().descs[0];
  ops::check_dtype(signature.op(), name, desc->dtype, x.dtype, DType::f32);
  const std::size_t first = std::ranges::min(order);
  Dims shape;
  for (std::size_t axis = first; axis < first + order.size(); ++axis) shape.push_back(x.shape[axis]);
  if (desc->shape != shape)
    fail(signature.op(), name, " has shape ", desc->shape, ", but must have ", rule, ": ", shape);
  return Groups::Parameter{signature.inputs().descs.size() - 1,
                           {desc->dtype, picked(axes_of({*desc}), order, first), 0}};
}

/// Adds the weight and the bias.
Groups describe_groups(Signature& signature, const Axes& axes, std::size_t channel_axis, const OptionalDesc& weight,
                       const OptionalDesc& bias, const GroupNormGradOptions& options) {
  const TensorDesc x = signature.inputs().descs[0];
  const Axis channels{axes[channel_axis].length / options.groups, axes[channel_axis].stride};
  return {.form = NormForm::group,
          .dtype = x.dtype,
          .activation = options.activation,
          .images = {axes[0]},
          .groups = {options.groups, advanced({}, channels.stride, channels.length)},
          .channels = {channels},
          .positions = picked(axes, in_memory_order(x, 1, x.rank(), channel_axis)),
          .weight = add_parameter(signature, "weight", weight, {channel_axis}),
          .bias = add_parameter(signature, "bias", bias, {channel_axis})};
}

/// Without the weight and the bias.
Groups describe(NormForm form, DType dtype, const Activation& activation, const Axes& axes,
                const NormParts& parts) {
  return {.form = form,
          .dtype = dtype,
          .activation = activation,
          .images = picked(axes, parts.images),
          .groups = parts.groups.empty() ? Axis{} : axes[parts.groups[0]],
          .channels = picked(axes, parts.channels),
          .positions = picked(axes, parts.positions),
          .weight = {},
          .bias = {}};
}

/// The epilogue's operands are the last inputs.
Operation<NormProblem> with_epilogue(Signature signature, NormProblem problem, NormParts parts,
                                     const Epilogue& epilogue) {
  const TensorDesc y = signature.outputs().descs[0];
  problem.epilogue = ops::check_epilogue(signature, problem.activation, epilogue, y);
  problem.parts = std::move(parts);
  return {std::move(signature), std::move(problem)};
}

Operation<NormProblem> norm_of_last_axes(NormForm form, std::string_view op, ops::OutputStrides strides,
                                         const TensorDesc& x, const OptionalDesc& weight, const OptionalDesc& bias,
                                         const LayerNormOptions& options) {
  Signature signature(op, strides);
  add_x(signature, x, options.activation);
  const Dims& shape = options.normalized_shape;
  if (shape.empty() || shape.size() > x.rank() ||
      !std::equal(shape.begin(), shape.end(), x.shape.end() - std::ssize(shape))) {
    fail(op, "normalized_shape is ", shape, ", but must be one or more of the last lengths of x, whose shape is ",
         x.shape);
  }
  const Axes axes = add_y(signature, x, options.eps);
  const std::size_t first = x.rank() - shape.size();
  const AxisList last = in_memory_order(x, first, x.rank());
  NormParts parts{.images = in_memory_order(x, 0, first)};
  (weight || bias ? parts.channels : parts.positions) = last;

  NormProblem problem{describe(form, x.dtype, options.activation, axes, parts), options.eps};
  problem.weight = add_parameter(signature, "weight", weight, last, "the normalized_shape");
  problem.bias = add_parameter(signature, "bias", bias, last, "the normalized_shape");
  return with_epilogue(std::move(signature), std::move(problem), parts, options.epilogue);
}

/// A tiny plane would make short rows. As channels of its group, it lies beside the next group's, and the batch
/// makes long columns of them all.
NormParts parts_of_batch(const TensorDesc& x, const Axes& axes, std::size_t channel_axis) {
  // The first is a vector of floats on AVX-512. Up to the second, it pays if many images share the planes' factors.
  constexpr int64_t kTinyPlane = 16;
  constexpr int64_t kSmallPlane = 64;
  NormParts parts{.groups = {channel_axis}};
  const AxisList others = in_memory_order(x, 0, x.rank(), channel_axis);
  for (const std::size_t axis : others) {
    const bool is_inner = std::abs(axes[axis].stride[kIn]) < std::abs(axes[channel_axis].stride[kIn]);
    (is_inner ? parts.channels : parts.positions).push_back(axis);
  }
  const int64_t plane = volume(picked(axes, parts.channels));
  if (plane < kTinyPlane || (plane <= kSmallPlane && volume(picked(axes, parts.positions)) >= plane / 2))
    return parts;
  return {.groups = {channel_axis}, .positions = others};
}

std::string groups_text(const Groups& problem) {
  return concat(lengths_text(problem.images), " images of ", problem.groups.length, " groups of ",
                lengths_text(problem.channels), " channels, ",
                (problem.channels.empty() ? problem.groups : problem.channels.back()).stride[kIn],
                " bytes apart, at ", lengths_text(problem.positions), " positions; ");
}

std::optional<RoundedStatistics> rounding_of(DType mean, DType rstd) {
  // Half an ulp, and an eighth more for the two measurements' own errors.
  constexpr double kUlps = 0.5625;
  if (rstd == DType::f16) return RoundedStatistics{kUlps * 0x1p-10, kUlps * 0x1p-24};
  if (rstd == DType::bf16) return RoundedStatistics{kUlps * 0x1p-7, kUlps * 0x1p-133};
  return mean != rstd ? std::optional(RoundedStatistics{}) : std::nullopt;
}

}  // namespace

std::string_view Groups::name() const {
  constexpr std::array<std::string_view, 4> kNames{"group_norm", "layer_norm", "rms_norm", "batch_norm"};
  return kNames[static_cast<std::size_t>(form)];
}

NormProblem GroupNormGradProblem::measurement() const {
  return {{form, dtype, {}, images, groups, channels, positions, {}, {}}, RoundedStatistics::kEps};
}

std::string to_string(const NormProblem& problem) { return groups_text(problem) + to_string(problem.epilogue); }

std::string to_string(const GroupNormGradProblem& problem) {
  return groups_text(problem) + to_string(problem.activation);
}

Operation<NormProblem> ops::group_norm(OutputStrides strides, const TensorDesc& x, const OptionalDesc& weight,
                                       const OptionalDesc& bias, const GroupNormOptions& options) {
  const GroupNormGradOptions shared{options.groups, options.activation, options.layout};
  Signature signature("group_norm", strides);
  const std::size_t channel_axis = check_groups(signature, x, shared);
  const Axes axes = add_y(signature, x, options.eps);

  NormProblem problem{describe_groups(signature, axes, channel_axis, weight, bias, shared), options.eps};
  if (options.return_stats) {
    const TensorDesc statistics(sum_dtype(x.dtype), {x.shape[0], options.groups});
    problem.mean = Strided(signature.add_output("mean", statistics));
    problem.rstd = Strided(signature.add_output("rstd", statistics));
  }
  const NormParts parts{{0}, {}, {channel_axis}, in_memory_order(x, 1, x.rank(), channel_axis)};
  return with_epilogue(std::move(signature), std::move(problem), parts, options.epilogue);
}

Operation<NormProblem> ops::layer_norm(OutputStrides strides, const TensorDesc& x, const OptionalDesc& weight,
                                       const OptionalDesc& bias, const LayerNormOptions& options) {
  return norm_of_last_axes(NormForm::layer, "layer_norm", strides, x, weight, bias, options);
}

Operation<NormProblem> ops::rms_norm(OutputStrides strides, const TensorDesc& x, const OptionalDesc& weight,
                                     const RmsNormOptions& options) {
  return norm_of_last_axes(NormForm::rms, "rms_norm", strides, x, weight, {},
                           {options.normalized_shape, options.eps, options.activation, options.epilogue});
}

Operation<NormProblem> ops::batch_norm(OutputStrides strides, const TensorDesc& x, const OptionalDesc& mean,
                                       const OptionalDesc& variance, const OptionalDesc& weight,
                                       const OptionalDesc& bias, const BatchNormOptions& options) {
  constexpr std::string_view kOp = "batch_norm";
  Signature signature(kOp, strides);
  add_x(signature, x, options.activation);
  const std::size_t channel_axis = checked_channel_axis(kOp, x, options.layout);
  if (mean.has_value() != variance.has_value())
    fail(kOp, mean ? "mean" : "variance", " is given without ", mean ? "variance" : "mean",
         ", but they go together");
  const Axes axes = add_y(signature, x, options.eps);
  const NormParts parts = parts_of_batch(x, axes, channel_axis);

  NormProblem problem{describe(NormForm::batch, x.dtype, options.activation, axes, parts), options.eps};
  const auto given_mean = add_parameter(signature, "mean", mean, parts.groups);
  const auto given_variance = add_parameter(signature, "variance", variance, parts.groups);
  if (given_mean && given_variance) problem.given = {*given_mean, *given_variance};
  problem.weight = add_parameter(signature, "weight", weight, parts.groups);
  problem.bias = add_parameter(signature, "bias", bias, parts.groups);
  return with_epilogue(std::move(signature), std::move(problem), parts, options.epilogue);
}

Operation<GroupNormGradProblem> ops::group_norm_grad(OutputStrides strides, const TensorDesc& x,
                                                     const TensorDesc& grad, const TensorDesc& mean,
                                                     const TensorDesc& rstd,
                                                     const std::optional<TensorDesc>& weight,
                                                     const std::optional<TensorDesc>& bias,
                                                     const GroupNormGradOptions& options) {
  constexpr std::string_view kOp = "group_norm_grad";
  Signature signature(kOp, strides);
  const std::size_t channel_axis = check_groups(signature, x, options);
  require_basic(kOp, options.activation);
  signature.add_input("grad", grad);
  check_like(kOp, "grad", grad, "x", x);
  for (const auto& [name, desc] : {std::pair{"mean", &mean}, {"rstd", &rstd}}) {
    signature.add_input(name, *desc);
    check_dtype(kOp, name, desc->dtype, sum_dtype(x.dtype), x.dtype);
    if (const Dims shape{x.shape[0], options.groups}; desc->shape != shape) {
      fail(kOp, name, " has shape ", desc->shape, ", but must have one element per image and group: ", shape);
    }
  }
  const TensorDesc dx = signature.add_output("dx", dense_in_order_of(x, x.dtype));
  signature.allow_in_place(2);

  Groups groups = describe_groups(signature, axes_of({dx, x, grad}), channel_axis, weight, bias, options);
  const auto per_channel = [&](std::string_view name, const TensorDesc& like) {
    return Strided(signature.add_output(name, {like.dtype, {x.shape[channel_axis]}}));
  };
  GroupNormGradProblem problem{std::move(groups),
                               Strided(mean),
                               Strided(rstd),
                               per_channel("dweight", weight.value_or(bias.value_or(x))),
                               per_channel("dbias", bias.value_or(weight.value_or(x))),
                               rounding_of(mean.dtype, rstd.dtype)};
  return {std::move(signature), std::move(problem)};
}

}  // namespace tilewright
