// Convolution over one to three spatial axes, its transpose and its gradients. As in PyTorch, the filter is not
// flipped, and a weight's shape is
//
//   (output channels, input channels / groups, kernel...)   for conv and its two gradients
//   (input channels, output channels / groups, kernel...)   for the transposed operators
//
// in any memory order. The float operators take f16, bf16, f32, f64 and the 8-bit floats, with one type for the
// data, the weight and the result; a bias may also be f32. They sum in f32 (or f64) without stalling, and round
// once. An f32 result is within 2e-5 of the largest sum of absolute products, and of its filter's absolute sum
// times the largest cell of its own window: see docs/operators.md. A weight that is not finite may give NaN where
// it meets padding. Results keep the memory order of the first input by default.
//
// A plan whose second input is the weight can pack it once and for all: see Plan::with_constant_weight.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tilewright/activation.h"
#include "tilewright/epilogue.h"
#include "tilewright/plan.h"
#include "tilewright/quantize.h"
#include "tilewright/window.h"

namespace tilewright {

enum class Precision : std::uint8_t {
  full,
  /// f32 operands are first rounded to 10 fraction bits, ties away from zero, as on Ascend. Other types ignore it.
  /// On a CPU it is no faster.
  hf32,
  /// As `full`, but every product of the formula is taken, so that a result's bits depend on its window alone.
  /// That rules out the fast forms, such as Winograd's, which are up to six times as fast.
  direct,
};

// `stride`, `output_padding` and `dilation` have one entry per spatial axis, or one for them all.

struct ConvOptions {
  Dims stride{1};
  Padding padding{};
  Dims dilation{1};
  std::int64_t groups = 1;
  Activation activation{};
  Precision precision = Precision::full;
  Layout layout = Layout::channels_first;
  Epilogue epilogue{};
};

struct ConvTransposeOptions {
  Dims stride{1};
  Padding padding{};       ///< Cells taken off the result's ends. Padding::same() leaves length * stride.
  Dims output_padding{0};  ///< Cells added at the end: fewer than the stride or the dilation.
  Dims dilation{1};
  std::int64_t groups = 1;
  Activation activation{};
  Precision precision = Precision::full;
  Layout layout = Layout::channels_first;
  Epilogue epilogue{};
};

struct ConvInputGradOptions {
  Dims input_shape{};
  Dims stride{1};
  Padding padding{};
  Dims dilation{1};
  std::int64_t groups = 1;
  Precision precision = Precision::full;
  Layout layout = Layout::channels_first;
};

struct ConvWeightGradOptions {
  Dims weight_shape{};
  Dims stride{1};
  Padding padding{};
  Dims dilation{1};
  std::int64_t groups = 1;
  Precision precision = Precision::full;
  Layout layout = Layout::channels_first;
};

struct QuantizedConvTransposeOptions {
  Dims stride{1};
  Padding padding{};
  Dims output_padding{0};
  Dims dilation{1};
  std::int64_t groups = 1;
  std::vector<Output> outputs{};  ///< One or two.
  std::int64_t x_zero_point = 0;  ///< Subtracted from x, in whose type's range it lies.
  Layout layout = Layout::channels_first;
};

/// y[o] = activation(bias + the sum over taps t of x[o * stride - padding + t * dilation] * weight[t]); then the
/// epilogue.
Plan plan_conv(const TensorDesc& x, const TensorDesc& weight, const std::optional<TensorDesc>& bias,
               const ConvOptions& options, const PlanOptions& how = {});
void conv(const TensorView& x, const TensorView& weight, const std::optional<TensorView>& bias, const TensorView& y,
          const ConvOptions& options, const RunContext& context = {});
/// With the tensors that options.epilogue describes.
void conv(const TensorView& x, const TensorView& weight, const std::optional<TensorView>& bias,
          std::span<const TensorView> operands, const TensorView& y, const ConvOptions& options,
          const RunContext& context = {});

/// y[i * stride - padding + t * dilation] += x[i] * weight[t]; then the bias, the activation and the epilogue.
Plan plan_conv_transpose(const TensorDesc& x, const TensorDesc& weight, const std::optional<TensorDesc>& bias,
                         const ConvTransposeOptions& options, const PlanOptions& how = {});
void conv_transpose(const TensorView& x, const TensorView& weight, const std::optional<TensorView>& bias,
                    const TensorView& y, const ConvTransposeOptions& options, const RunContext& context = {});
void conv_transpose(const TensorView& x, const TensorView& weight, const std::optional<TensorView>& bias,
                    std::span<const TensorView> operands, const TensorView& y, const ConvTransposeOptions& options,
                    const RunContext& context = {});

/// The gradient of conv with respect to its input, from that of its result.
Plan plan_conv_input_grad(const TensorDesc& grad, const TensorDesc& weight, const ConvInputGradOptions& options,
                          const PlanOptions& how = {});
void conv_input_grad(const TensorView& grad, const TensorView& weight, const TensorView& dx,
                     const ConvInputGradOptions& options, const RunContext& context = {});

/// With respect to its weight; dense and row-major by default. For conv_transpose's weight, swap x and grad.
Plan plan_conv_weight_grad(const TensorDesc& x, const TensorDesc& grad, const ConvWeightGradOptions& options,
                           const PlanOptions& how = {});
void conv_weight_grad(const TensorView& x, const TensorView& grad, const TensorView& dweight,
                      const ConvWeightGradOptions& options, const RunContext& context = {});

/// conv_transpose of i8 or u8 `x` less its zero point, with an i8 weight and an i32 bias. The sums are exact modulo
/// 2^32, and are written back once for each of options.outputs.
Plan plan_quantized_conv_transpose(const TensorDesc& x, const TensorDesc& weight,
                                   const std::optional<TensorDesc>& bias,
                                   const QuantizedConvTransposeOptions& options, const PlanOptions& how = {});
void quantized_conv_transpose(const TensorView& x, const TensorView& weight, const std::optional<TensorView>& bias,
                              const TensorView& y, const QuantizedConvTransposeOptions& options,
                              const RunContext& context = {});
void quantized_conv_transpose(const TensorView& x, const TensorView& weight, const std::optional<TensorView>& bias,
                              const TensorView& y0, const TensorView& y1,
                              const QuantizedConvTransposeOptions& options, const RunContext& context = {});

}  // namespace tilewright
