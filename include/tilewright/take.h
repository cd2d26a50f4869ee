#pragma once

#include <cstdint>

#include "tilewright/plan.h"

namespace tilewright {

struct TakeOptions {
  std::int64_t axis = 0;
};

/// NumPy's take: y[a..., i..., b...] = x[a..., indices[i...], b...], for elements of any size. The indices are i32
/// or i64, of any rank, and a negative one counts from the end. If one is out of range, the run throws an Error
/// that names it, and writes nothing. By default the result keeps the memory order of x.
Plan plan_take(const TensorDesc& x, const TensorDesc& indices, const TakeOptions& options = {},
               const PlanOptions& how = {});
void take(const TensorView& x, const TensorView& indices, const TensorView& y, const TakeOptions& options = {},
          const RunContext& context = {});

}  // namespace tilewright
