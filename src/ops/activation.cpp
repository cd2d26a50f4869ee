#include "ops/activation.h"

#include <cmath>
#include <limits>
#include <utility>

namespace tilewright {

std::string to_string(const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::relu: return "relu";
    case Activation::Kind::silu: return concat("silu with slope ", activation.slope);
    default: return "no activation";
  }
}

std::string to_string(const ActivateProblem& problem) {
  return concat(to_string(problem.activation), " on ", lengths_text(problem.axes), " elements");
}

void ops::check_activation(std::string_view op, const Activation& activation) {
  check_choice(op, "activation", activation.kind, Activation::Kind::silu);
  if (activation.kind != Activation::Kind::silu && activation.slope != 1) {
    fail(op, "slope is ", activation.slope, ", but must be 1 unless the activation is silu");
  }
  if (!(std::abs(activation.slope) <= std::numeric_limits<float>::max())) {
    fail(op, "slope is ", activation.slope, ", but must be a finite float32");
  }
}

Operation<ActivateProblem> ops::activate(OutputStrides strides, const TensorDesc& x, const Activation& activation) {
  constexpr std::string_view kOp = "activate";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  check_float(kOp, "x", x.dtype);
  check_activation(kOp, activation);
  const TensorDesc y = signature.add_output("out", dense_in_order_of(x, x.dtype));
  signature.allow_in_place(1);
  return {std::move(signature), {x.dtype, activation, simplified(axes_of({y, x}))}};
}

}  // namespace tilewright
