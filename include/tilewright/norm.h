// Layer, RMS and batch norm take f16, bf16, f32 and f64, and have the accuracy that group_norm.h states. Results
// keep x's memory order by default, and may be x itself. Instance norm is group_norm with a group for each channel.
//
// Weights, biases and given statistics are each in x's type or f32. Weights default to ones and biases to zeros,
// and a plan's inputs are only those that it was given. `operands` are the tensors that options.epilogue describes.
#pragma once

#include <optional>
#include <span>

#include "tilewright/activation.h"
#include "tilewright/epilogue.h"
#include "tilewright/plan.h"
#include "tilewright/window.h"

namespace tilewright {

struct LayerNormOptions {
  Dims normalized_shape{};  ///< Required: the last lengths of x, and the shape of the weight and the bias.
  double eps = 1e-5;
  Activation activation{};
  Epilogue epilogue{};
};

struct RmsNormOptions {
  Dims normalized_shape{};
  double eps = 1e-6;
  Activation activation{};
  Epilogue epilogue{};
};

struct BatchNormOptions {
  double eps = 1e-5;
  Activation activation{};
  Layout layout = Layout::channels_first;
  Epilogue epilogue{};
};

/// y = activation((x - mean) / sqrt(variance + eps) * weight + bias), with the statistics of the last axes.
Plan plan_layer_norm(const TensorDesc& x, const std::optional<TensorDesc>& weight,
                     const std::optional<TensorDesc>& bias, const LayerNormOptions& options,
                     const PlanOptions& how = {});
void layer_norm(const TensorView& x, const std::optional<TensorView>& weight, const std::optional<TensorView>& bias,
                const TensorView& y, const LayerNormOptions& options, const RunContext& context = {});
void layer_norm(const TensorView& x, const std::optional<TensorView>& weight, const std::optional<TensorView>& bias,
                std::span<const TensorView> operands, const TensorView& y, const LayerNormOptions& options,
                const RunContext& context = {});

/// y = activation(x / sqrt(mean(x^2) + eps) * weight), with the mean over the last axes.
Plan plan_rms_norm(const TensorDesc& x, const std::optional<TensorDesc>& weight, const RmsNormOptions& options,
                   const PlanOptions& how = {});
void rms_norm(const TensorView& x, const std::optional<TensorView>& weight, const TensorView& y,
              const RmsNormOptions& options, const RunContext& context = {});
void rms_norm(const TensorView& x, const std::optional<TensorView>& weight, std::span<const TensorView> operands,
              const TensorView& y, const RmsNormOptions& options, const RunContext& context = {});

/// Layer norm's formula, with a mean, a variance, a weight and a bias for each channel. The mean and the variance
/// are given together; without them, they are those of the channel over all the other axes.
Plan plan_batch_norm(const TensorDesc& x, const std::optional<TensorDesc>& mean,
                     const std::optional<TensorDesc>& variance, const std::optional<TensorDesc>& weight,
                     const std::optional<TensorDesc>& bias, const BatchNormOptions& options = {},
                     const PlanOptions& how = {});
void batch_norm(const TensorView& x, const std::optional<TensorView>& mean,
                const std::optional<TensorView>& variance, const std::optional<TensorView>& weight,
                const std::optional<TensorView>& bias, const TensorView& y, const BatchNormOptions& options = {},
                const RunContext& context = {});
void batch_norm(const TensorView& x, const std::optional<TensorView>& mean,
                const std::optional<TensorView>& variance, const std::optional<TensorView>& weight,
                const std::optional<TensorView>& bias, std::span<const TensorView> operands, const TensorView& y,
                const BatchNormOptions& options = {}, const RunContext& context = {});

}  // namespace tilewright
