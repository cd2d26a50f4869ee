#pragma once

#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/cast.h"

namespace tilewright {

struct CastProblem {
  DType from = DType::f32;
  DType to = DType::f32;
  Axes axes;  ///< Simplified, and at least one.
};

std::string to_string(const CastProblem& problem);

namespace ops {

Operation<CastProblem> cast(OutputStrides strides, const TensorDesc& x, const CastOptions& options);

}  // namespace ops
}  // namespace tilewright
