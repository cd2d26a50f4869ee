#pragma once

#include "tilewright/plan.h"

namespace tilewright {

struct CastOptions {
  DType dtype = DType::opaque;  ///< Required.
};

/// Converts between any two numeric types. The result keeps the input's memory order by default.
///
/// - To a float: rounded once, to nearest even (hif8: ties away from zero). What is too large becomes infinite,
///   or NaN in f8_e4m3fn, which has no infinity.
/// - Float to integer: towards zero, clamped to the type's range; NaN gives 0.
/// - Integer to integer: wraps.
/// - To bool: whether the value is not zero. Complex to any other real type: the real part.
Plan plan_cast(const TensorDesc& x, const CastOptions& options, const PlanOptions& how = {});
void cast(const TensorView& x, const TensorView& y, const CastOptions& options, const RunContext& context = {});

}  // namespace tilewright
