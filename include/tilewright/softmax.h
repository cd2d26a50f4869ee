// Softmax and its relatives take f16, bf16, f32 and f64. They sum in f32 (f64 for f64) without stalling at any
// length, and round once: an f32 result is within 4e-6 of the largest output. Results keep the memory order of the
// first input by default. All four work in place: the output may be an input, with the same type and strides.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/plan.h"

namespace tilewright {

/// What a row of only -inf gives. A NaN or +inf always makes its whole row NaN.
enum class Masked : std::uint8_t { nan, zero };

struct SoftmaxOptions {
  std::int64_t axis = -1;
  std::optional<DType> dtype{};  ///< Of the result: the input's, or f32 for a 16-bit input.
  Masked masked = Masked::nan;
};

struct LogSoftmaxOptions {
  std::int64_t axis = -1;
  std::optional<DType> dtype{};
};

struct SoftmaxGradOptions {
  std::int64_t axis = -1;
};

/// y = exp(x - max) / sum(exp(x - max)) along the axis.
Plan plan_softmax(const TensorDesc& x, const SoftmaxOptions& options = {}, const PlanOptions& how = {});
void softmax(const TensorView& x, const TensorView& y, const SoftmaxOptions& options = {},
             const RunContext& context = {});

/// y = x - max - log(sum(exp(x - max))).
Plan plan_log_softmax(const TensorDesc& x, const LogSoftmaxOptions& options = {}, const PlanOptions& how = {});
void log_softmax(const TensorView& x, const TensorView& y, const LogSoftmaxOptions& options = {},
                 const RunContext& context = {});

/// dx = y * (grad - sum(y * grad)), where y is softmax's result. All three have one type and shape.
Plan plan_softmax_grad(const TensorDesc& y, const TensorDesc& grad, const SoftmaxGradOptions& options = {},
                       const PlanOptions& how = {});
void softmax_grad(const TensorView& y, const TensorView& grad, const TensorView& dx,
                  const SoftmaxGradOptions& options = {}, const RunContext& context = {});

/// dx = grad - exp(y) * sum(grad), where y is log_softmax's result.
Plan plan_log_softmax_grad(const TensorDesc& y, const TensorDesc& grad, const SoftmaxGradOptions& options = {},
                           const PlanOptions& how = {});
void log_softmax_grad(const TensorView& y, const TensorView& grad, const TensorView& dx,
                      const SoftmaxGradOptions& options = {}, const RunContext& context = {});

}  // namespace tilewright
