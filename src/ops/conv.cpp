#include "ops/conv.h"

#include <algorithm>
#include <utility>

#include "core/number_formats.h"
#include "ops/quantize.h"

namespace tilewright {
namespace {

// Plans have tables with an entry per tap. A repeated weight could claim any number of them, and use no memory.
constexpr int64_t kMostTaps = int64_t{1} << 24;
// And one for every few hundred terms of a sum.
constexpr int64_t kMostTerms = int64_t{1} << 30;

/// Checks a call's shapes, and translates between its axes and a Convolution's.
class Geometry {
 public:
  /// `data` names the tensor of that shape, and `filter` the weight's shape, as the start of a sentence.
  Geometry(std::string_view op, std::string_view data, const Dims& shape, std::string_view filter,
           const Dims& weight_shape, int64_t groups, Layout layout)
      : op_(op), data_(data), shape_(shape), filter_(filter), weight_shape_(weight_shape), groups_(groups) {
    ops::check_choice(op, "layout", layout, Layout::channels_last);
    ops::check_spatial_rank(op, data, shape, layout);
    first_spatial_ = layout == Layout::channels_first ? 2 : 1;
    channel_axis_ = layout == Layout::channels_first ? 1 : shape.size() - 1;
    if (!dense_size(weight_shape, 1))
      fail(op, filter, weight_shape, ", but lengths must not be negative, or come to more than 2^60");
    if (weight_shape.size() != shape.size() || std::ranges::count(kernel(), 0) > 0) {
      fail(op, filter, weight_shape, ", but must have two channel axes and ", spatial(),
           " positive kernel lengths, since ", data, shape);
    }
    if (*dense_size(kernel(), 1) > kMostTaps) {
      unsupported(op, filter, weight_shape, ", but a kernel must not have more than 2^24 taps");
    }
    if (std::max(weight_shape[0], weight_shape[1]) > kMostTerms / *dense_size(kernel(), 1)) {
      unsupported(op, filter, weight_shape, ", but neither channel axis times the taps may exceed 2^30");
    }
    if (groups < 1 || channels() % groups != 0 || weight_shape[0] % groups != 0) {
      fail(op, "groups is ", groups, ", but must be positive, and divide both the ", channels(),
           " channels of the input and the weight's first length, ", weight_shape[0]);
    }
  }

  /// With the data as conv's input.
  template <class Options>
  Convolution forward(const Options& options) const {
    if (weight_shape_[1] != channels() / groups_) mismatch("second", channels() / groups_);
    return with_axes(
        ops::checked_windows(op_, lengths(), {kernel(), options.stride, options.padding, options.dilation, false}),
        false);
  }

  /// With the data as conv_transpose's input.
  template <class Options>
  Convolution transposed(const Options& options) const {
    if (weight_shape_[0] != channels()) mismatch("first", channels());
    if (!bounded_product(weight_shape_[1], groups_))
      fail(op_, "groups is ", groups_, ", which makes too many channels");
    return with_axes(ops::checked_transposed_windows(
                         op_, lengths(), {kernel(), options.stride, options.padding, options.dilation, false},
                         options.output_padding),
                     true);
  }

  Dims result_shape(const Convolution& problem) const {
    Dims shape = shape_;
    shape[channel_axis_] = problem.groups * problem.out_channels;
    for (std::size_t axis = 0; axis < spatial(); ++axis)
      shape[first_spatial_ + axis] = problem.out_length(kSpatialAxes - spatial() + axis);
    return shape;
  }

  void check_grad(const TensorDesc& grad, const Convolution& problem) const {
    if (grad.shape != result_shape(problem)) {
      fail(op_, "grad has shape ", grad.shape, ", but must have ", result_shape(problem),
           ", which this convolution makes of ", shape_);
    }
  }

  DataStrides data_strides(const TensorDesc& tensor) const {
    const Dims bytes = byte_strides(tensor);
    const int64_t channel = bytes[channel_axis_];
    return {bytes[0], channel * (tensor.shape[channel_axis_] / groups_), channel, padded(bytes, first_spatial_)};
  }

  /// Puts the axes of an epilogue in the order that a ConvProblem has them in.
  CheckedEpilogue canonical(CheckedEpilogue epilogue) const {
    const auto reorder = [&](Dims& dims, int64_t missing) {
      Dims all{dims[0], dims[channel_axis_], missing, missing, missing};
      std::copy_n(dims.begin() + first_spatial_, spatial(), all.end() - spatial());
      dims = all;
    };
    reorder(epilogue.shape, 1);
    for (TensorDesc& operand : epilogue.operands) {
      reorder(operand.shape, 1);
      reorder(operand.strides, 0);
    }
    return epilogue;
  }

  WeightStrides weight_strides(const TensorDesc& weight, bool transposed) const {
    const Dims bytes = byte_strides(weight);
    return {bytes[0] * (weight.shape[0] / groups_), bytes[transposed ? 0 : 1], bytes[transposed ? 1 : 0],
            padded(bytes, 2)};
  }

 private:
  std::size_t spatial() const { return shape_.size() - 2; }
  int64_t channels() const { return shape_[channel_axis_]; }
  std::span<const int64_t> lengths() const { return {shape_.data() + first_spatial_, spatial()}; }
  Dims kernel() const { return std::span(weight_shape_.data() + 2, spatial()); }

  Spatial padded(const Dims& strides, std::size_t first) const {
    Spatial all{};
    std::copy_n(strides.begin() + first, spatial(), all.end() - spatial());
    return all;
  }

  [[noreturn]] void mismatch(std::string_view which, int64_t expected) const {
    fail(op_, filter_, weight_shape_, ", but its ", which, " length must be ", expected, ", since ", data_, shape_,
         " and groups is ", groups_);
  }

  Convolution with_axes(const std::vector<WindowAxis>& axes, bool transposed) const {
    Convolution problem;
    problem.transposed = transposed;
    problem.images = shape_[0];
    problem.groups = groups_;
    problem.in_channels = channels() / groups_;
    problem.out_channels = transposed ? weight_shape_[1] : weight_shape_[0] / groups_;
    std::ranges::copy(axes, problem.axes.end() - axes.size());
    return problem;
  }

  std::string_view op_;
  std::string_view data_;
  const Dims& shape_;
  std::string_view filter_;
  const Dims& weight_shape_;
  int64_t groups_;
  std::size_t first_spatial_;
  std::size_t channel_axis_;
};

/// Adds two inputs of one float type.
void add_floats(Signature& signature, std::string_view name, const TensorDesc& first, std::string_view second_name,
                const TensorDesc& second) {
  signature.add_input(name, first);
  signature.add_input(second_name, second);
  if (!is_float(first.dtype) && !is_narrow_float(first.dtype)) {
    fail(signature.op(), name, " has dtype ", first.dtype,
         ", but must be float16, bfloat16, float32, float64 or an 8-bit float");
  }
  ops::check_dtype(signature.op(), second_name, second.dtype, first.dtype, first.dtype);
}

void set_precision(std::string_view op, Precision precision, Convolution& problem) {
  ops::check_choice(op, "precision", precision, Precision::direct);
  problem.hf32 = precision == Precision::hf32 && problem.dtype == DType::f32;
  problem.direct = precision == Precision::direct;
}

/// From the signature's first two inputs, and with the bias as its third.
ConvProblem with_inputs(Signature& signature, const Geometry& geometry, const Convolution& shapes,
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

void add_result(Signature& signature, std::string_view name, const Geometry& geometry, const Dims& shape,
                Output format, ConvProblem& problem) {
  TensorDesc desc = dense_in_order_of(signature.inputs().descs[0], shape);
  desc.dtype = format.dtype;
  problem.results.push_back({geometry.data_strides(signature.add_output(name, desc)), std::move(format)});
}

void set_epilogue(Signature& signature, const Geometry& geometry, const Dims& shape, const Activation& activation,
                  const Epilogue& epilogue, ConvProblem& problem) {
  TensorDesc result;
  result.dtype = problem.dtype;
  result.shape = shape;
  problem.epilogue = geometry.canonical(ops::check_epilogue(signature, activation, epilogue, result));
}

template <class Options>
Operation<ConvProblem> float_conv(Signature signature, const TensorDesc& x, const TensorDesc& weight,
                                  const std::optional<TensorDesc>& bias, const Options& options,
                                  Convolution (Geometry::*direction)(const Options&) const) {
  const std::string_view op = signature.op();
  add_floats(signature, "x", x, "weight", weight);
  const Geometry geometry(op, "x has shape ", x.shape, "weight has shape ", weight.shape, options.groups,
                          options.layout);
  ConvProblem problem = with_inputs(signature, geometry, (geometry.*direction)(options), bias);
  set_epilogue(signature, geometry, geometry.result_shape(problem), options.activation, options.epilogue, problem);
  set_precision(op, options.precision, problem);
  add_result(signature, "out", geometry, geometry.result_shape(problem), {x.dtype}, problem);
  return {std::move(signature), std::move(problem)};
}

}  // namespace

std::string to_string(const Convolution& problem) {
  const auto each = [&](auto value) { return Dims{value(0), value(1), value(2)}; };
  return concat(problem.images, " images of ", problem.groups, " groups, from ", problem.in_channels,
                " channels at ", each([&](int axis) { return problem.in_length(axis); }), " to ",
                problem.out_channels, " at ", each([&](int axis) { return problem.out_length(axis); }), "; kernel ",
                each([&](int axis) { return problem.axes[axis].kernel; }), ", stride ",
                each([&](int axis) { return problem.axes[axis].stride; }),
                problem.transposed ? ", transposed" : "");
}

Operation<ConvProblem> ops::conv(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                 const std::optional<TensorDesc>& bias, const ConvOptions& options) {
  return float_conv({"conv", strides}, x, weight, bias, options, &Geometry::forward<ConvOptions>);
}

Operation<ConvProblem> ops::conv_transpose(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                           const std::optional<TensorDesc>& bias,
                                           const ConvTransposeOptions& options) {
  return float_conv({"conv_transpose", strides}, x, weight, bias, options,
                    &Geometry::transposed<ConvTransposeOptions>);
}

Operation<ConvProblem> ops::conv_input_grad(OutputStrides strides, const TensorDesc& grad, const TensorDesc& weight,
                                            const ConvInputGradOptions& options) {
  constexpr std::string_view kOp = "conv_input_grad";
  Signature signature(kOp, strides);
  add_floats(signature, "grad", grad, "weight", weight);
  check_shape(kOp, "input_shape", options.input_shape, size_of(grad.dtype));
  const Geometry geometry(kOp, "input_shape is ", options.input_shape, "weight has shape ", weight.shape,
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
  add_floats(signature, "x", x, "grad", grad);
  const Geometry geometry(kOp, "x has shape ", x.shape, "weight_shape is ", options.weight_shape, options.groups,
                          options.layout);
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
  const Geometry geometry(kOp, "x has shape ", x.shape, "weight has shape ", weight.shape, options.groups,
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
