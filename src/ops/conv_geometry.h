// The steps from a convolution's arguments to its Problem that the plain and the fused operators share.
#pragma once

#include <algorithm>

#include "ops/conv.h"

namespace tilewright {

/// Checks a call's shapes, and translates between its axes and a Convolution's.
class ConvGeometry {
 public:
  /// `forward` or `transposed`.
  template <class Options>
  using Direction = Convolution (ConvGeometry::*)(const Options&) const;

  /// `data` names the tensor of that shape, and `filter` the weight's shape, as the start of a sentence.
  ConvGeometry(std::string_view op, std::string_view data, const Dims& shape, std::string_view filter,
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

  /// The shape of a tensor that is broadcast along the spatial axes of a result.
  Dims shape_per_channel(int64_t images, int64_t channels) const {
    Dims shape = Dims::filled(shape_.size(), 1);
    shape[0] = images;
    shape[channel_axis_] = channels;
    return shape;
  }

  /// Puts a number for each of the data's axes in the order (images, channels, depth, height, width).
  Dims canonical(const Dims& dims, int64_t missing) const {
    Dims all{dims[0], dims[channel_axis_], missing, missing, missing};
    std::copy_n(dims.begin() + first_spatial_, spatial(), all.end() - spatial());
    return all;
  }

  CheckedEpilogue canonical(CheckedEpilogue epilogue) const {
    epilogue.shape = canonical(epilogue.shape, 1);
    for (TensorDesc& operand : epilogue.operands) {
      operand.shape = canonical(operand.shape, 1);
      operand.strides = canonical(operand.strides, 0);
    }
    return epilogue;
  }

  WeightStrides weight_strides(const TensorDesc& weight, bool transposed) const {
    const Dims bytes = byte_strides(weight);
    return {bytes[0] * (weight.shape[0] / groups_), bytes[transposed ? 0 : 1], bytes[transposed ? 1 : 0],
            padded(bytes, 2)};
  }

 private:
  // Plans have tables with an entry per tap. A repeated weight could claim any number of them, and use no memory.
  static constexpr int64_t kMostTaps = int64_t{1} << 24;
  // And one for every few hundred terms of a sum.
  static constexpr int64_t kMostTerms = int64_t{1} << 30;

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
void add_float_operands(Signature& signature, std::string_view name, const TensorDesc& first,
                        std::string_view second_name, const TensorDesc& second);

/// For a signature whose first inputs are x and the weight. Adds the bias, the epilogue's operands and the result.
ConvProblem float_problem(Signature& signature, const ConvGeometry& geometry, const Convolution& shapes,
                          const std::optional<TensorDesc>& bias, const Activation& activation,
                          const Epilogue& epilogue, Precision precision);

}  // namespace tilewright
