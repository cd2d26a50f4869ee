#pragma once

#include "tilewright/plan.h"

namespace tilewright {

struct TransposeOptions {
  /// Output axis a is input axis perm[a]; negative entries count from the end. If empty, the axes reversed.
  Dims perm{};
};

/// Permutes the axes of a tensor of any element type, bit for bit. The result is dense and row-major by default.
Plan plan_transpose(const TensorDesc& x, const TransposeOptions& options = {}, const PlanOptions& how = {});
void transpose(const TensorView& x, const TensorView& y, const TransposeOptions& options = {},
               const RunContext& context = {});

/// The general strided copy: a transposition that keeps the axes in order.
Plan plan_copy(const TensorDesc& x, const PlanOptions& how = {});
void copy(const TensorView& x, const TensorView& y, const RunContext& context = {});

}  // namespace tilewright
