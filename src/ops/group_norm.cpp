#include "ops/group_norm.h"

#include <utility>

namespace tilewright {
namespace {

/// Checks what both directions ask of x, and returns its channel axis.
std::size_t check_groups(Signature& signature, const TensorDesc& x, const GroupNormGradOptions& options) {
  const std::string_view op = signature.op();
  signature.add_input("x", x);
  ops::check_float(op, "x", x.dtype);
  ops::check_choice(op, "layout", options.layout, Layout::channels_last);
  ops::check_activation(op, options.activation);
  if (x.rank() < 2) fail(op, "x has shape ", x.shape, ", but must have at least the axes N and C");
  const std::size_t axis = options.layout == Layout::channels_last ? x.rank() - 1 : 1;
  if (options.groups < 1 || x.shape[axis] % options.groups != 0) {
    fail(op, "groups is ", options.groups, ", but must be positive and divide the ", x.shape[axis],
         " channels of x, whose shape is ", x.shape);
  }
  return axis;
}

std::optional<Groups::Parameter> add_parameter(Signature& signature, std::string_view name,
                                               const std::optional<TensorDesc>& desc, const Groups& problem) {
  if (!desc) return std::nullopt;
  signature.add_input(name, *desc);
  ops::check_dtype(signature.op(), name, desc->dtype, problem.dtype, DType::f32);
  if (desc->shape != Dims{problem.all_channels()}) {
    fail(signature.op(), name, " has shape ", desc->shape,
         ", but must have one element per channel: ", Dims{problem.all_channels()});
  }
  return Groups::Parameter{signature.inputs().descs.size() - 1, Strided(*desc)};
}

/// Adds the weight and the bias, which are the last inputs.
Groups describe(Signature& signature, Axes axes, std::size_t channel_axis, const std::optional<TensorDesc>& weight,
                const std::optional<TensorDesc>& bias, const GroupNormGradOptions& options) {
  Groups problem;
  problem.dtype = signature.inputs().descs[0].dtype;
  problem.activation = options.activation;
  problem.images = axes[0];
  problem.channels = {axes[channel_axis].length / options.groups, axes[channel_axis].stride};
  problem.groups = {options.groups, advanced({}, problem.channels.stride, problem.channels.length)};
  axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(channel_axis));
  axes.erase(axes.begin());
  problem.positions = simplified(std::move(axes), kIn);
  problem.weight = add_parameter(signature, "weight", weight, problem);
  problem.bias = add_parameter(signature, "bias", bias, problem);
  return problem;
}

std::optional<RoundedStatistics> rounding_of(DType mean, DType rstd) {
  // Half an ulp, and an eighth more for the two measurements' own errors.
  constexpr double kUlps = 0.5625;
  if (rstd == DType::f16) return RoundedStatistics{kUlps * 0x1p-10, kUlps * 0x1p-24};
  if (rstd == DType::bf16) return RoundedStatistics{kUlps * 0x1p-7, kUlps * 0x1p-133};
  return mean != rstd ? std::optional(RoundedStatistics{}) : std::nullopt;
}

}  // namespace

GroupNormProblem GroupNormGradProblem::measurement() const {
  return {{dtype, {}, images, groups, channels, positions, {}, {}}, RoundedStatistics::kEps, {}, {}};
}

std::string to_string(const Groups& problem) {
  return concat(problem.images.length, " images of ", problem.groups.length, " groups of ", problem.channels.length,
                " channels, ", problem.channels.stride[kIn], " bytes apart, at ", lengths_text(problem.positions),
                " positions; ", to_string(problem.activation));
}

Operation<GroupNormProblem> ops::group_norm(OutputStrides strides, const TensorDesc& x,
                                            const std::optional<TensorDesc>& weight,
                                            const std::optional<TensorDesc>& bias,
                                            const GroupNormOptions& options) {
  constexpr std::string_view kOp = "group_norm";
  const GroupNormGradOptions shared{options.groups, options.activation, options.layout};
  Signature signature(kOp, strides);
  const std::size_t channel_axis = check_groups(signature, x, shared);
  if (!(options.eps >= 0)) fail(kOp, "eps is ", options.eps, ", but must be 0 or more");
  const TensorDesc y = signature.add_output("out", dense_in_order_of(x, x.dtype));
  signature.allow_in_place(1);

  GroupNormProblem problem{
      describe(signature, axes_of({y, x}), channel_axis, weight, bias, shared), options.eps, {}, {}};
  if (options.return_stats) {
    const TensorDesc statistics(sum_dtype(x.dtype), {x.shape[0], options.groups});
    problem.mean = Strided(signature.add_output("mean", statistics));
    problem.rstd = Strided(signature.add_output("rstd", statistics));
  }
  return {std::move(signature), std::move(problem)};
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

  Groups groups = describe(signature, axes_of({dx, x, grad}), channel_axis, weight, bias, options);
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
