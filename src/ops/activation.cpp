#include "ops/activation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace tilewright {
namespace {

using Kind = Activation::Kind;

constexpr auto kLastKind = static_cast<Kind>(kActivationNames.size() - 1);
static_assert(kLastKind == Kind::softplus);

bool has_slope(Kind kind) { return kind == Kind::silu || kind == Kind::leaky_relu || kind == Kind::elu; }

}  // namespace

std::string_view name_of(Kind kind) {
  return kind <= kLastKind ? kActivationNames[static_cast<std::size_t>(kind)] : "unknown";
}

Activation parse_activation(std::string_view name) {
  const auto kind = static_cast<Kind>(std::ranges::find(kActivationNames, name) - kActivationNames.begin());
  if (kind > kLastKind)
    fail("parse_activation", "activation is '", name, "', but must be one of ",
         join(kActivationNames, std::identity()));
  return kind == Kind::leaky_relu ? Activation::leaky_relu() : Activation{kind};
}

Expr Activation::operator()(const Expr& x) const {
  if (kind == Kind::none) return x;
  const std::array<Expr, 2> arguments{x, slope};
  return Expr::call(name_of(kind), std::span(arguments).first(has_slope(kind) ? 2 : 1));
}

std::string to_string(const Activation& activation) {
  if (activation.kind == Kind::none) return "no activation";
  return concat(name_of(activation.kind),
                has_slope(activation.kind) ? concat(" with slope ", activation.slope) : "");
}

void require_basic(std::string_view who, const Activation& activation) {
  if (activation.kind > Kind::silu)
    unsupported(who, "activation is ", name_of(activation.kind), ", but must be none, relu or silu here");
}

std::string to_string(const ActivateProblem& problem) {
  return concat(to_string(problem.activation), " on ", lengths_text(problem.axes), " elements");
}

void ops::check_activation(std::string_view op, const Activation& activation) {
  check_choice(op, "activation", activation.kind, kLastKind);
  if (!has_slope(activation.kind) && activation.slope != 1) {
    fail(op, "slope is ", activation.slope, ", but must be 1 unless the activation is silu, leaky_relu or elu");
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
  const Axes axes = simplified(axes_of({y, x}));
  return {
      std::move(signature),
      {x.dtype, activation, axes, elementwise_problem(activation(Expr()), sum_dtype(x.dtype), std::array{y, x})}};
}

}  // namespace tilewright
