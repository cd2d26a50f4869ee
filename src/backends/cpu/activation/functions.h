// The activations and their derivatives, for any kernel that fuses one.
#pragma once

#include "backends/cpu/simd/math.h"
#include "tilewright/activation.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <Activation::Kind kind, class T>
class Activator {
 public:
  using V = Vec<T>;

  TILEWRIGHT_INLINE explicit Activator(double slope) : minus_slope_(splat(static_cast<T>(-slope))) {}

  TILEWRIGHT_INLINE V operator()(V x) const {
    if constexpr (kind == Activation::Kind::silu) {
      const V exponent = x * minus_slope_;
      return hn::IfThenZeroElse(exponent > splat(kLimit), x / one_plus_exp(exponent));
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
      return hn::IfThenZeroElse(exponent > splat(kLimit), derivative) * grad;
    } else {
      return kind == Activation::Kind::relu ? hn::IfThenZeroElse(x <= splat<T>(0), grad) : grad;
    }
  }

 private:
  /// Beyond this the exponential overflows, and the sigmoid is no normal number.
  static constexpr T kLimit = std::is_same_v<T, float> ? 88 : 709;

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
  switch (kind) {
    case Activation::Kind::relu: return visit(ActivationTag<Activation::Kind::relu>());
    case Activation::Kind::silu: return visit(ActivationTag<Activation::Kind::silu>());
    default: return visit(ActivationTag<Activation::Kind::none>());
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
