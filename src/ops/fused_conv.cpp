#include "ops/fused_conv.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/conv_geometry.h"

namespace tilewright {
namespace {

/// The shape that the convolution sees.
Dims padded_shape(const TensorDesc& x, const FusedConvOptions& options) {
  if (options.pads.empty()) return x.shape;
  return ops::pad({}, x, {options.pads, options.pad_mode}).signature.outputs().descs[0].shape;
}

std::optional<ConvProblem::Pads> checked_pads(std::string_view op, const ConvGeometry& geometry,
                                              const TensorDesc& x, const FusedConvOptions& options) {
  if (options.pads.empty()) return std::nullopt;
  Dims before;
  Dims after;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const Margin& margin = options.pads[options.pads.size() == 1 ? 0 : axis];
    before.push_back(margin.before);
    after.push_back(margin.after);
  }
  const Dims lengths = geometry.canonical(x.shape, 1);
  before = geometry.canonical(before, 0);
  after = geometry.canonical(after, 0);
  if (options.pad_mode == PadMode::constant) fail(op, "pad_mode is 'constant', but must repeat the cells of x");
  if (std::min(std::ranges::min(before), std::ranges::min(after)) < 0 ||
      std::max({before[0], before[1], after[0], after[1]}) > 0)
    fail(op, "pads is ", to_string(options.pads), ", but may only extend the spatial axes");
  ConvProblem::Pads pads{options.pad_mode, {}};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) pads.axes[i] = {lengths[2 + i], before[2 + i], after[2 + i]};
  return pads;
}

std::optional<CheckedEpilogue> checked_prologue(Signature& signature, const ConvGeometry& geometry,
                                                const TensorDesc& x, const Epilogue& given) {
  if (given.empty()) return std::nullopt;
  ops::check_float(signature.op(), "x", x.dtype);
  CheckedEpilogue prologue = geometry.canonical(ops::check_epilogue(signature, {}, given, x));
  for (const TensorDesc& operand : prologue.operands) {
    for (std::size_t axis = 2; axis < operand.rank(); ++axis) {
      if (operand.shape[axis] > 1 && operand.strides[axis] != 0)
        fail(signature.op(), "an operand of the prologue varies along a spatial axis, but must not");
    }
  }
  return prologue;
}

/// Adds the outputs.
std::optional<ConvProblem::Statistics> checked_statistics(Signature& signature, const ConvGeometry& geometry,
                                                          const ConvProblem& problem,
                                                          const FusedConvOptions& options) {
  const Dims& shape = options.statistics;
  if (shape.empty()) return std::nullopt;
  const std::string_view op = signature.op();
  const int64_t channels = problem.groups * problem.out_channels;
  if (!is_float(problem.dtype) || problem.sums() != DType::f32)
    fail(op, "x has dtype ", problem.dtype, ", but must be float16, bfloat16 or float32 for statistics");
  if (is_empty(signature.outputs().descs[0]))
    fail(op, "the result is empty, but must have elements for statistics");
  if (shape.size() != 2 || (shape[0] != 1 && shape[0] != problem.images) || shape[1] < 1 ||
      channels % shape[1] != 0) {
    fail(op, "statistics is ", shape, ", but must be 1 or the ", problem.images, " images, and a divisor of the ",
         channels, " channels");
  }
  if (!(options.eps >= 0)) fail(op, "eps is ", options.eps, ", but must be 0 or more");
  const TensorDesc factors(DType::f32, geometry.shape_per_channel(shape[0], channels));
  const auto add = [&](std::string_view name) { return Strided(signature.add_output(name, factors)); };
  return {{shape[0], shape[1], options.eps, {add("scale"), add("shift"), add("gain")}}};
}

Operation<ConvProblem> fused(Signature signature, const TensorDesc& x, const TensorDesc& weight,
                             const std::optional<TensorDesc>& bias, const FusedConvOptions& options,
                             ConvGeometry::Direction<FusedConvOptions> direction) {
  const std::string_view op = signature.op();
  add_float_operands(signature, "x", x, "weight", weight);
  const Dims shape = padded_shape(x, options);
  const ConvGeometry geometry(op, "x has shape ", shape, "weight has shape ", weight.shape, options.groups,
                              options.layout);
  std::optional<CheckedEpilogue> prologue = checked_prologue(signature, geometry, x, options.prologue);
  ConvProblem problem = float_problem(signature, geometry, (geometry.*direction)(options), bias, options.activation,
                                      options.epilogue, options.precision);
  problem.prologue = std::move(prologue);
  problem.pads = checked_pads(op, geometry, x, options);
  problem.statistics = checked_statistics(signature, geometry, problem, options);
  return {std::move(signature), std::move(problem)};
}

}  // namespace

NormFactors::NormFactors(double mean, double variance, double eps) {
  // A constant group is all zeros once its mean is subtracted, however small a positive eps is. With an eps of 0 it
  // is NaN, as is a group with a value that is not finite.
  if (!(variance > 0)) {
    shift = static_cast<float>(mean);
    gain = variance == 0 && eps > 0 ? 0 : std::numeric_limits<float>::quiet_NaN();
    return;
  }
  using Limits = std::numeric_limits<float>;
  const double rstd = 1 / std::sqrt(variance + eps);
  const int exponent = std::clamp(std::ilogb(rstd), Limits::min_exponent - 2, Limits::max_exponent - 2) + 1;
  const double power = std::ldexp(1.0, exponent);
  scale = static_cast<float>(power);
  shift = static_cast<float>(mean * power);
  gain = static_cast<float>(rstd / power);
}

Operation<ConvProblem> ops::fused_conv(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                       const std::optional<TensorDesc>& bias, const FusedConvOptions& options) {
  return fused({"conv", strides}, x, weight, bias, options, &ConvGeometry::forward<FusedConvOptions>);
}

Operation<ConvProblem> ops::fused_conv_transpose(OutputStrides strides, const TensorDesc& x,
                                                 const TensorDesc& weight, const std::optional<TensorDesc>& bias,
                                                 const FusedConvOptions& options) {
  return fused({"conv_transpose", strides}, x, weight, bias, options, &ConvGeometry::transposed<FusedConvOptions>);
}

}  // namespace tilewright
