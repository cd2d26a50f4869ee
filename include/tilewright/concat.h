#pragma once

#include <cstdint>
#include <span>

#include "tilewright/plan.h"

namespace tilewright {

struct ConcatOptions {
  std::int64_t axis = 0;
};

/// Joins one or more tensors end to end along an axis. They have one element type, of any size, and the same
/// lengths on the other axes. Opaque elements pass for any type of their size, and the result has the first's. By
/// default the result keeps the memory order of the longest input.
Plan plan_concat(std::span<const TensorDesc> xs, const ConcatOptions& options = {}, const PlanOptions& how = {});
void concat(std::span<const TensorView> xs, const TensorView& y, const ConcatOptions& options = {},
            const RunContext& context = {});

}  // namespace tilewright
