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
    if constexpr (kind == Activation::Kind::silu) {
      // math::silu is accurate to more bits than a norm promises, and made one 9% slower on Zen 5.
      const V exponent = x * hn::Neg(slope_);
      return with_tail(exponent, x / one_plus_exp(exponent), x);
    }
    if constexpr (kind == Activation::Kind::leaky_relu) return math::leaky_relu(x, slope_);
    return kind == Activation::Kind::relu ? math::relu(x) : x;
  }

  /// The gradient with respect to x.
  TILEWRIGHT_INLINE V backward(V x, V grad) const {
    if constexpr (kind == Activation::Kind::silu) {
      const V exponent = x * hn::Neg(slope_);
      const V sigmoid = splat<T>(1) / one_plus_exp(exponent);
      const V derivative = hn::NegMulAdd(exponent * sigmoid, splat<T>(1) - sigmoid, sigmoid);
      return with_tail(exponent, derivative, splat<T>(1) - exponent) * grad;
    } else {
      return kind == Activation::Kind::relu ? hn::IfThenZeroElse(x <= splat<T>(0), grad) : grad;
    }
  }

 private:
  /// Beyond this the sigmoid is about to underflow, and the exponential to overflow.
  static constexpr T kLimit = std::is_same_v<T, float> ? 87 : 708;

  /// `usual`, but factor * e^-exponent where the exponent is beyond the limit. That is rare, so it is a branch.
  static TILEWRIGHT_INLINE V with_tail(V exponent, V usual, V factor) {
    const auto in_tail = exponent > splat(kLimit);
    if (hn::AllFalse(Tag<T>(), in_tail)) [[likely]]
      return usual;
    // The factor meets the exponential a root at a time, so that only the result underflows.
    const V root = exp_without_overflow(hn::IfThenElseZero(in_tail, exponent) * splat<T>(-0.5));
    return hn::IfThenElse(in_tail, hn::IfThenZeroElse(root == splat<T>(0), factor) * root * root, usual);
  }

  static TILEWRIGHT_INLINE V one_plus_exp(V x) {
    const Product<T> parts = exp_in_parts(x);
    return hn::MulAdd(parts.left, parts.right, splat<T>(1));
  }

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
