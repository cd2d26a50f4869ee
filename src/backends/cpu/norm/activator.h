// The activations that the norms apply in registers, and the derivatives of those that group norm's gradient takes.
#pragma once

#include "backends/cpu/simd/activations.h"
#include "tilewright/activation.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <Activation::Kind kind, class T>
class Activator {
 public:
  using V = Vec<T>;

  TILEWRIGHT_INLINE explicit Activator(double slope) : slope_(splat(static_cast<T>(slope))) {}

  TILEWRIGHT_INLINE V operator()(V x) const {
    if constexpr (kind == Activation::Kind::silu) return math::silu(x, slope_);
    if constexpr (kind == Activation::Kind::leaky_relu) return math::leaky_relu(x, slope_);
    return kind == Activation::Kind::relu ? math::relu(x) : x;
  }

  /// The gradient with respect to x.
  TILEWRIGHT_INLINE V backward(V x, V grad) const {
    if constexpr (kind == Activation::Kind::silu) {
      const V t = x * slope_;
      const V sigmoid = splat<T>(1) / math::one_plus_exp_of_minus(t);
      const V derivative = hn::MulAdd(t * sigmoid, splat<T>(1) - sigmoid, sigmoid);
      return math::with_vanishing_tail(derivative, splat<T>(1) + t, t) * grad;
    } else {
      return kind == Activation::Kind::relu ? hn::IfThenZeroElse(x <= splat<T>(0), grad) : grad;
    }
  }

 private:
  V slope_;
};

template <Activation::Kind kind>
using ActivationTag = std::integral_constant<Activation::Kind, kind>;

/// For none, relu and silu.
template <class Visit>
TILEWRIGHT_INLINE auto with_activation(Activation::Kind kind, Visit visit) {
  switch (kind) {
    case Activation::Kind::relu: return visit(ActivationTag<Activation::Kind::relu>());
    case Activation::Kind::silu: return visit(ActivationTag<Activation::Kind::silu>());
    default: return visit(ActivationTag<Activation::Kind::none>());
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
