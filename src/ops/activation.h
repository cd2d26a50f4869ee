#pragma once

#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "ops/elementwise.h"
#include "plan/signature.h"
#include "tilewright/activation.h"

namespace tilewright {

struct ActivateProblem {
  DType dtype = DType::f32;
  Activation activation;
  Axes axes;                          ///< Simplified.
  ElementwiseProblem as_elementwise;  ///< The same, for a back end that has expressions.
};

std::string to_string(const Activation& activation);
std::string to_string(const ActivateProblem& problem);

/// For code that has only relu and silu: throws `unsupported`, in the name of `who`, for any other kind.
void require_basic(std::string_view who, const Activation& activation);

namespace ops {

void check_activation(std::string_view op, const Activation& activation);

Operation<ActivateProblem> activate(OutputStrides strides, const TensorDesc& x, const Activation& activation);

}  // namespace ops
}  // namespace tilewright
