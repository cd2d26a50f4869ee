// Scaled dot-product attention, as PyTorch defines it, for f16, bf16, f32 and f64. It never holds the whole matrix
// of scores: the workspace is a few blocks for each thread, at any length.
#pragma once

#include <optional>

#include "tilewright/plan.h"

namespace tilewright {

struct AttentionOptions {
  bool is_causal = false;         ///< Query i sees the keys 0 to i alone. A mask may hide more.
  std::optional<double> scale{};  ///< By default 1 / sqrt(E).
};

/// y = softmax(scale q k^T + mask) v, for q (..., H, L, E), k (..., Hk, S, E) and v (..., Hv, S, Ev). The leading
/// axes are optional, and broadcast. Hk and Hv may be divisors of H: consecutive query heads then share a head.
///
/// The mask broadcasts to (..., H, L, S). It is boolean, with true for the keys that a query sees, or it is added
/// to the scores and has the type of q or f32. A hidden key takes no part, whatever its k and v hold, and a query
/// that sees no key gives zeros.
///
/// y is (..., H, L, Ev). With four axes or more it lies in memory as (..., L, H, Ev) by default, so that the heads
/// can be merged without a copy; with three it does so if q does.
Plan plan_attention(const TensorDesc& q, const TensorDesc& k, const TensorDesc& v,
                    const std::optional<TensorDesc>& mask = {}, const AttentionOptions& options = {},
                    const PlanOptions& how = {});
void attention(const TensorView& q, const TensorView& k, const TensorView& v, const std::optional<TensorView>& mask,
               const TensorView& y, const AttentionOptions& options = {}, const RunContext& context = {});

}  // namespace tilewright
