// The activations, as Activation::Kind defines them, with minimum and maximum. NaN stays NaN in all of them.
// tilewright/expr.h states their errors.
#pragma once

#include "backends/cpu/simd/exponentials.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA::math {

template <class V>
TILEWRIGHT_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, max_or_second(b, a));
}

template <class V>
TILEWRIGHT_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, min_or_second(b, a));
}

template <class V>
TILEWRIGHT_INLINE V relu(V x) {
  return max_or_second(constant<V>(0), x);
}

template <class V>
TILEWRIGHT_INLINE V leaky_relu(V x, V slope) {
  return hn::IfThenElse(x > constant<V>(0), x, x * slope);
}

template <class V>
TILEWRIGHT_INLINE V hardsigmoid(V x) {
  return clamp(x + constant<V>(3), constant<V>(0), constant<V>(6)) * constant<V>(1.0 / 6);
}

template <class V>
TILEWRIGHT_INLINE V hardswish(V x) {
  return max_or_second(constant<V>(-3), x) * hardsigmoid(x);
}

template <class V>
TILEWRIGHT_INLINE V elu(V x, V slope) {
  const V below_zero = expm1_in_range(clamp(x, hn::Neg(expm1_limit<V>()), constant<V>(0)));
  return hn::IfThenElse(x > constant<V>(0), x, hn::Or(below_zero, sign_of(x)) * slope);
}

/// Up to here e^t and e^-t are both normal numbers.
template <class V>
TILEWRIGHT_INLINE V normal_exp_limit() {
  return constant<V>(87, 708);
}

/// `usual`, but x e^-t where t is beyond that limit. The factor meets the exponential a root at a time, so that
/// only the result underflows.
template <class V>
TILEWRIGHT_INLINE V with_vanishing_tail(V usual, V x, V t) {
  const auto in_tail = t > normal_exp_limit<V>();
  if (none<V>(in_tail)) return usual;
  const V root = math::exp(hn::IfThenElseZero(in_tail, t) * constant<V>(-0.5));
  return hn::IfThenElse(in_tail, hn::IfThenElse(root == constant<V>(0), sign_of(x), x) * root * root, usual);
}

/// x / (1 + e^t).
template <class V>
TILEWRIGHT_INLINE V over_one_plus_exp(V x, V t) {
  const ReducedExp<V> reduced(max_or_second(hn::Neg(expm1_limit<V>()), t));
  const V divisor = hn::MulAdd(reduced.quick_exp_of_rest(), reduced.n.power_of_two(), constant<V>(1));
  return with_vanishing_tail(x / divisor, x, t);
}

template <class V>
TILEWRIGHT_INLINE V sigmoid(V x) {
  return over_one_plus_exp(constant<V>(1), hn::Neg(x));
}

template <class V>
TILEWRIGHT_INLINE V silu(V x, V slope) {
  return over_one_plus_exp(x, x * hn::Neg(slope));
}

template <class V>
TILEWRIGHT_INLINE V gelu_tanh(V x) {
  // (1 + tanh(u)) / 2 = 1 / (1 + e^(-2 u)).
  constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return over_one_plus_exp(x, x * hn::MulAdd(x * x, constant<V>(0.044715 * kLinear), constant<V>(kLinear)));
}

/// max(x, 0) - |x| Q(|x|), where Q is the normal distribution's upper tail. Its logarithm is nearly a parabola, so
/// one polynomial and one power of two give it, with no division.
template <class V>
TILEWRIGHT_INLINE V gelu(V x) {
  const V magnitude = hn::Abs(x);
  const V logarithm = hn::MulAdd(polynomial<kNormalTail>(magnitude), magnitude, constant<V>(-1));
  const auto n = Exponent<V>::nearest(logarithm, 1);
  const V fraction = logarithm - n.value;
  const V tail = hn::MulAdd(polynomial<kExp2>(fraction), fraction, constant<V>(1)) * n.power_of_two();
  // The fit ends where the tail is far below an ulp.
  const V gated = hn::IfThenElse(magnitude > constant<V>(6, 9), relu(x), hn::NegMulAdd(magnitude, tail, relu(x)));
  return hn::Or(gated, sign_of(x));
}

/// max(x, 0) + ln(1 + e^-|x|).
template <class V>
TILEWRIGHT_INLINE V softplus(V x) {
  const V small = math::exp(hn::Or(x, constant<V>(-0.0)));
  // ln(1 + e) = 2 atanh(w / 2) for this w.
  const V w = small / hn::MulAdd(small, constant<V>(0.5), constant<V>(1));
  const V square = w * w;
  return relu(x) + hn::MulAdd(polynomial<kSoftplus>(square), square * w, w);
}

/// tanh(ln(1 + e)) = n / (n + 2), for n = e (e + 2).
template <class V>
TILEWRIGHT_INLINE V mish(V x) {
  const ReducedExp<V> reduced(clamp(x, hn::Neg(normal_exp_limit<V>()), expm1_limit<V>()));
  const V e = reduced.exp_of_rest() * reduced.n.power_of_two();
  const V n = hn::MulAdd(e, e, e + e);
  return with_vanishing_tail(x * (n / (n + constant<V>(2))), x, hn::Neg(x));
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA::math
