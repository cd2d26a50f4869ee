// The activations and their derivatives, for any kernel that fuses one.
#pragma once

#include "backends/cpu/simd/math.h"
#include "ops/activation.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <Activation::Kind kind, class T>
class Activator {
 public:
  using V = Vec<T>;

  TILEWRIGHT_INLINE explicit Activator(double slope) : minus_slope_(splat(static_cast<T>(-slope))) {}

  TILEWRIGHT_INLINE V operator()(V x) const {
    if constexpr (kind == Activation::Kind::silu) {
      const V exponent = x * minus_slope_;
      return with_tail(exponent, x / one_plus_exp(exponent), x);
    } else {
      return kind == Activation::Kind::relu ? max_or_second(splat<T>(0), x) : x;
    }
  }

  /// The gradient with respect to x.
  TILEWRIGHT_INLINE V backward(V x, V grad) const {
    if constexpr (kind == Activation::Kind::silu) {
      const V exponent = x * minus_slope_;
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

  V minus_slope_;
};

template <Activation::Kind kind>
using ActivationTag = std::integral_constant<Activation::Kind, kind>;

template <class Visit>
TILEWRIGHT_INLINE auto with_activation(Activation::Kind kind, Visit visit) {
  require_basic("cpu", {kind});
  switch (kind) {
    case Activation::Kind::relu: return visit(ActivationTag<Activation::Kind::relu>());
    case Activation::Kind::silu: return visit(ActivationTag<Activation::Kind::silu>());
    default: return visit(ActivationTag<Activation::Kind::none>());
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
