// Reductions take f16, bf16, f32 and f64, over any axes. They sum in f32 (f64 for f64) without stalling at any
// length, and round once. Results keep the memory order of x by default.
//
// `axes` may count from the end, and repeat. If there are none, all are reduced.
#pragma once

#include <optional>

#include "tilewright/plan.h"

namespace tilewright {

/// Also those of mean, amax and amin.
struct SumOptions {
  Dims axes{};
  bool keepdims = false;         ///< Reduced axes stay, with length 1.
  std::optional<DType> dtype{};  ///< Of the result: the input's, or f32 for a 16-bit input.
};

struct LpNormOptions {
  double p = 2;  ///< Anything but NaN.
  Dims axes{};
  bool keepdims = false;
  double floor = 0;  ///< The least result. For an f16 result, one between 0 and 1e-7 counts as 1e-7.
  std::optional<DType> dtype{};
};

struct LpNormGradOptions {
  double p = 2;
  Dims axes{};
};

Plan plan_sum(const TensorDesc& x, const SumOptions& options = {}, const PlanOptions& how = {});
void sum(const TensorView& x, const TensorView& y, const SumOptions& options = {}, const RunContext& context = {});

/// A mean that fits its type does not overflow on the way. The mean of no elements is NaN.
Plan plan_mean(const TensorDesc& x, const SumOptions& options = {}, const PlanOptions& how = {});
void mean(const TensorView& x, const TensorView& y, const SumOptions& options = {}, const RunContext& context = {});

/// The greatest and the least element, or NaN if there is one. No reduced axis may be empty.
Plan plan_amax(const TensorDesc& x, const SumOptions& options = {}, const PlanOptions& how = {});
void amax(const TensorView& x, const TensorView& y, const SumOptions& options = {}, const RunContext& context = {});
Plan plan_amin(const TensorDesc& x, const SumOptions& options = {}, const PlanOptions& how = {});
void amin(const TensorView& x, const TensorView& y, const SumOptions& options = {}, const RunContext& context = {});

/// y = max(sum(|x|^p)^(1/p), floor). p = 0 counts what is not zero, and infinities give the largest or the smallest
/// magnitude. A norm that fits its type neither overflows nor underflows on the way.
Plan plan_lp_norm(const TensorDesc& x, const LpNormOptions& options = {}, const PlanOptions& how = {});
void lp_norm(const TensorView& x, const TensorView& y, const LpNormOptions& options = {},
             const RunContext& context = {});

/// dx = grad * sign(x) * (|x| / norm)^(p - 1), and 0 where x or the norm is 0, or p is. For an infinite p, the
/// elements that equal the norm share the gradient. `norm` and `grad` have the shape of lp_norm's result, with or
/// without the reduced axes, and x's type or f32 for a 16-bit x. dx may be x itself.
Plan plan_lp_norm_grad(const TensorDesc& x, const TensorDesc& norm, const TensorDesc& grad,
                       const LpNormGradOptions& options = {}, const PlanOptions& how = {});
void lp_norm_grad(const TensorView& x, const TensorView& norm, const TensorView& grad, const TensorView& dx,
                  const LpNormGradOptions& options = {}, const RunContext& context = {});

}  // namespace tilewright
