// A convolution together with the work around it. Only a graph's passes make one, so the catalog does not list it.
#pragma once

#include "ops/conv.h"

namespace tilewright {

/// The operator convolves pad(prologue(x)). The members from `stride` to `layout`, and the epilogue, are those of
/// ConvTransposeOptions. A forward convolution ignores `output_padding`.
struct FusedConvOptions {
  /// Operand 0 is x, and the result is rounded to the type of x. The other operands are broadcast against x, and
  /// must not vary along its spatial axes. The convolution's own padding stays zero.
  Epilogue prologue{};
  Margins pads{};  ///< None, or as `pad` takes them. They may only extend the spatial axes.
  PadMode pad_mode = PadMode::reflect;
  Dims stride{1};
  Padding padding{};
  Dims output_padding{0};
  Dims dilation{1};
  int64_t groups = 1;
  Activation activation{};
  Precision precision = Precision::full;
  Layout layout = Layout::channels_first;
  /// Asks for the NormFactors of the result as three further outputs, which broadcast against it. This is the shape
  /// of the statistics: (images, groups) for a group norm, and (1, channels) for a batch norm.
  Dims statistics{};
  double eps = 1e-5;
  Epilogue epilogue{};
};

/// A group's normalised values are (y * scale - shift) * gain. The scale is a power of two near the inverse of the
/// standard deviation. So the mean is subtracted from an exact product, and no step leaves the range of float32,
/// however large or small the values are.
struct NormFactors {
  NormFactors(double mean, double variance, double eps);

  /// In the order of the operator's outputs.
  std::array<float, 3> all() const { return {scale, shift, gain}; }

  float scale = 1;
  float shift = 0;
  float gain = 0;
};

namespace ops {

Operation<ConvProblem> fused_conv(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                  const std::optional<TensorDesc>& bias, const FusedConvOptions& options);

Operation<ConvProblem> fused_conv_transpose(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                            const std::optional<TensorDesc>& bias, const FusedConvOptions& options);

}  // namespace ops
}  // namespace tilewright
