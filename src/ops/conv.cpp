#include "ops/conv.h"

#include <algorithm>
#include <utility>

#include "core/number_formats.h"
#include "ops/conv_geometry.h"
#include "ops/quantize.h"

namespace tilewright {
namespace {

void set_precision(std::string_view op, Precision precision, Convolution& problem) {
  ops::check_choice(op, "precision", precision, Precision::direct);
  problem.hf32 = precision == Precision::hf32 && problem.dtype == DType::f32;
  problem.direct = precision == Precision::direct;
}

/// From the signature's first two inputs, and with the bias as its next.
ConvProblem with_inputs(Signature& signature, const ConvGeometry& geometry, const Convolution& shapes,
                        const std::optional<TensorDesc>& bias) {
  ConvProblem problem{shapes, {}, {}, {}};
  problem.dtype = signature.inputs().descs[0].dtype;
  problem.x = geometry.data_strides(signature.inputs().descs[0]);
  problem.weight = geometry.weight_strides(signature.inputs().descs[kWeightInput], problem.transposed);
  signature.allow_constant_weight();
  if (!bias) return problem;
  signature.add_input("bias", *bias);
  const bool exact = problem.is_quantized();
  ops::check_dtype(signature.op(), "bias", bias->dtype, exact ? DType::i32 : problem.dtype,
                   exact ? DType::i32 : DType::f32);
  if (const Dims shape{problem.groups * problem.out_channels}; bias->shape != shape) {
    fail(signature.op(), "bias has shape ", bias->shape, ", but must have one element per output channel: ", shape);
  }
  problem.bias = Strided(*bias);
  return problem;
}

void add_result(Signature& signature, std::string_view name, const ConvGeometry& geometry, const Dims& shape,
                Output format, ConvProblem& problem) {
  TensorDesc desc = dense_in_order_of(signature.inputs().descs[0], shape);
  desc.dtype = format.dtype;
  problem.results.push_back({geometry.data_strides(signature.add_output(name, desc)), std::move(format)});
}

void set_epilogue(Signature& signature, const ConvGeometry& geometry, const Dims& shape,
                  const Activation& activation, const Epilogue& epilogue, ConvProblem& problem) {
  TensorDesc result;
  result.dtype = problem.dtype;
  result.shape = shape;
  problem.epilogue = geometry.canonical(ops::check_epilogue(signature, activation, epilogue, result));
}

template <class Options>
Operation<ConvProblem> float_conv(Signature signature, const TensorDesc& x, const TensorDesc& weight,
                                  const std::optional<TensorDesc>& bias, const Options& options,
                                  ConvGeometry::Direction<Options> direction) {
  const std::string_view op = signature.op();
  add_float_operands(signature, "x", x, "weight", weight);
  const ConvGeometry geometry(op, "x has shape ", x.shape, "weight has shape ", weight.shape, options.groups,
                              options.layout);
  ConvProblem problem = float_problem(signature, geometry, (geometry.*direction)(options), bias, options.activation,
                                      options.epilogue, options.precision);
  return {std::move(signature), std::move(problem)};
}

}  // namespace

void add_float_operands(Signature& signature, std::string_view name, const TensorDesc& first,
                        std::string_view second_name, const TensorDesc& second) {
  signature.add_input(name, first);
  signature.add_input(second_name, second);
  if (!is_float(first.dtype) && !is_narrow_float(first.dtype)) {
    fail(signature.op(), name, " has dtype ", first.dtype,
         ", but must be float16, bfloat16, float32, float64 or an 8-bit float");
  }
  ops::check_dtype(signature.op(), second_name, second.dtype, first.dtype, first.dtype);
}

ConvProblem float_problem(Signature& signature, const ConvGeometry& geometry, const Convolution& shapes,
                          const std::optional<TensorDesc>& bias, const Activation& activation,
                          const Epilogue& epilogue, Precision precision) {
  ConvProblem problem = with_inputs(signature, geometry, shapes, bias);
  const Dims shape = geometry.result_shape(problem);
  set_epilogue(signature, geometry, shape, activation, epilogue, problem);
  set_precision(signature.op(), precision, problem);
  add_result(signature, "out", geometry, shape, {problem.dtype}, problem);
  return problem;
}

std::string to_string(const Convolution& problem) {
  const auto each = [&](auto value) { return Dims{value(0), value(1), value(2)}; };
  return concat(problem.images, " images of ", problem.groups, " groups, from ", problem.in_channels,
                " channels at ", each([&](int axis) { return problem.in_length(axis); }), " to ",
                problem.out_channels, " at ", each([&](int axis) { return problem.out_length(axis); }), "; kernel ",
                each([&](int axis) { return problem.axes[axis].kernel; }), ", stride ",
                each([&](int axis) { return problem.axes[axis].stride; }),
                problem.transposed ? ", transposed" : "");
}

std::string to_string(const ConvProblem& problem) {
  std::string text = to_string(static_cast<const Convolution&>(problem));
  if (problem.prologue) text += concat("; prologue ", to_string(problem.prologue->expr));
  if (problem.pads) text += "; pads that repeat cells";
  if (problem.statistics) text += "; with a norm's statistics";
  return text;
}

void require_unfused(std::string_view who, const ConvProblem& problem) {
  if (problem.prologue) unsupported(who, "there is a prologue, but only the CPU can apply one");
  if (problem.pads) unsupported(who, "pads repeat cells, but only the CPU can read those in place");
  if (problem.statistics) unsupported(who, "statistics are asked for, but only the CPU can gather them");
}

Operation<ConvProblem> ops::conv(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                 const std::optional<TensorDesc>& bias, const ConvOptions& options) {
  return float_conv({"conv", strides}, x, weight, bias, options, &ConvGeometry::forward<ConvOptions>);
}

Operation<ConvProblem> ops::conv_transpose(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                           const std::optional<TensorDesc>& bias,
                                           const ConvTransposeOptions& options) {
  return float_conv({"conv_transpose", strides}, x, weight, bias, options,
                    &ConvGeometry::transposed<ConvTransposeOptions>);
}

Operation<ConvProblem> ops::conv_input_grad(OutputStrides strides, const TensorDesc& grad, const TensorDesc& weight,
                                            const ConvInputGradOptions& options) {
  constexpr std::string_view kOp = "conv_input_grad";
  Signature signature(kOp, strides);
  add_float_operands(signature, "grad", grad, "weight", weight);
  check_shape(kOp, "input_shape", options.input_shape, size_of(grad.dtype));
  const ConvGeometry geometry(kOp, "input_shape is ", options.input_shape, "weight has shape ", weight.shape,
                              options.groups, options.layout);
  Convolution shapes = geometry.forward(options);
  geometry.check_grad(grad, shapes);
  shapes.transposed = true;
  std::swap(shapes.in_channels, shapes.out_channels);
  ConvProblem problem = with_inputs(signature, geometry, shapes, std::nullopt);
  set_epilogue(signature, geometry, options.input_shape, {}, {}, problem);
  set_precision(kOp, options.precision, problem);
  add_result(signature, "out", geometry, options.input_shape, {grad.dtype}, problem);
  return {std::move(signature), std::move(problem)};
}

Operation<WeightGradProblem> ops::conv_weight_grad(OutputStrides strides, const TensorDesc& x,
                                                   const TensorDesc& grad, const ConvWeightGradOptions& options) {
  constexpr std::string_view kOp = "conv_weight_grad";
  Signature signature(kOp, strides);
  add_float_operands(signature, "x", x, "grad", grad);
  const ConvGeometry geometry(kOp, "x has shape ", x.shape, "weight_shape is ", options.weight_shape,
                              options.groups, options.layout);
  WeightGradProblem problem{geometry.forward(options), {}};
  geometry.check_grad(grad, problem);
  problem.dtype = x.dtype;
  set_precision(kOp, options.precision, problem);
  problem.x = geometry.data_strides(x);
  problem.grad = geometry.data_strides(grad);
  problem.weight = geometry.weight_strides(signature.add_output("out", dense_like(x, options.weight_shape)), false);
  return {std::move(signature), problem};
}

Operation<ConvProblem> ops::quantized_conv_transpose(OutputStrides strides, const TensorDesc& x,
                                                     const TensorDesc& weight,
                                                     const std::optional<TensorDesc>& bias,
                                                     const QuantizedConvTransposeOptions& options) {
  constexpr std::string_view kOp = "quantized_conv_transpose";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  signature.add_input("weight", weight);
  check_dtype(kOp, "x", x.dtype, DType::i8, DType::u8);
  check_dtype(kOp, "weight", weight.dtype, DType::i8, DType::i8);
  const ConvGeometry geometry(kOp, "x has shape ", x.shape, "weight has shape ", weight.shape, options.groups,
                              options.layout);
  ConvProblem problem = with_inputs(signature, geometry, geometry.transposed(options), bias);
  const int64_t least = x.dtype == DType::i8 ? -128 : 0;
  if (options.x_zero_point < least || options.x_zero_point > least + 255) {
    fail(kOp, "x_zero_point is ", options.x_zero_point, ", but must be ", least, " to ", least + 255, " for ",
         x.dtype);
  }
  problem.x_zero_point = static_cast<std::int32_t>(options.x_zero_point);
  if (options.outputs.empty() || options.outputs.size() > 2) {
    fail(kOp, "outputs has ", options.outputs.size(), " entries, but must have one or two");
  }
  for (std::size_t i = 0; i < options.outputs.size(); ++i) {
    add_result(
        signature, i == 0 ? "out" : "out1", geometry, geometry.result_shape(problem),
        checked_output(kOp, concat("outputs[", i, "]"), options.outputs[i], problem.groups * problem.out_channels),
        problem);
  }
  return {std::move(signature), std::move(problem)};
}

}  // namespace tilewright
