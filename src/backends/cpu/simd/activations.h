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

/// `usual`, but x e^t where t is below minus that limit. The factor meets the exponential a root at a time, so that
/// only the result underflows.
template <class V>
TILEWRIGHT_INLINE V with_vanishing_tail(V usual, V x, V t) {
  const auto in_tail = t < hn::Neg(normal_exp_limit<V>());
  if (none<V>(in_tail)) return usual;
  const V root = math::exp(hn::IfThenElseZero(in_tail, t) * constant<V>(0.5));
  return hn::IfThenElse(in_tail, hn::IfThenElse(root == constant<V>(0), sign_of(x), x) * root * root, usual);
}

/// 1 + e^-t, unless that overflows.
template <class V>
TILEWRIGHT_INLINE V one_plus_exp_of_minus(V t) {
  const ReducedExp<V> reduced(hn::Neg(min_or_second(expm1_limit<V>(), t)));
  return hn::MulAdd(reduced.quick_exp_of_rest(), reduced.n.power_of_two(), constant<V>(1));
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// The entry that the low five bits of each lane select.
TILEWRIGHT_INLINE Vec<float> look_up(const float (&table)[32], Vec<float> index) {
  return Vec<float>{
      _mm512_permutex2var_ps(load(table).raw, bits_as<std::int32_t>(index).raw, load(table + 16).raw)};
}

/// With a table of powers, the polynomial needs only three terms. That takes a quarter less time on Zen 5.
TILEWRIGHT_INLINE Vec<float> one_plus_exp_of_minus(Vec<float> t) {
  using V = Vec<float>;
  t = min_or_second(expm1_limit<V>(), t);
  // Adding this rounds to a multiple of 1/32, and scalef takes that exponent's whole part.
  const V rounder = constant<V>(kRounder<V> / 32);
  const V rounded = hn::MulAdd(t, constant<V>(-std::numbers::log2e), rounder);
  const V exponent = rounded - rounder;
  const V minus_rest = hn::MulAdd(exponent, ln2_low<V>(), hn::MulAdd(exponent, ln2_high<V>(), t));
  const V slope = hn::NegMulAdd(minus_rest, splat(kExpNearZero[1]), splat(kExpNearZero[0]));
  const V power = Exponent<V>{exponent, rounded}.scale(look_up(kRootsOfTwo, rounded));
  return hn::MulAdd(hn::NegMulAdd(minus_rest, slope, splat(1.0F)), power, splat(1.0F));
}
#endif

/// x * sigmoid(t).
template <class V>
TILEWRIGHT_INLINE V gated(V x, V t) {
  return with_vanishing_tail(x / one_plus_exp_of_minus(t), x, t);
}

template <class V>
TILEWRIGHT_INLINE V sigmoid(V x) {
  return gated(constant<V>(1), x);
}

template <class V>
TILEWRIGHT_INLINE V silu(V x) {
  return gated(x, x);
}

template <class V>
TILEWRIGHT_INLINE V silu(V x, V slope) {
  return gated(x, x * slope);
}

template <class V>
TILEWRIGHT_INLINE V gelu_tanh(V x) {
  // (1 + tanh(u)) / 2 = sigmoid(2 u).
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return gated(x, x * hn::MulAdd(x * x, constant<V>(0.044715 * kLinear), constant<V>(kLinear)));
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
  const V result = hn::IfThenElse(magnitude > constant<V>(6, 9), relu(x), hn::NegMulAdd(magnitude, tail, relu(x)));
  return hn::Or(result, sign_of(x));
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// Here Q is piecewise, which takes half the time on Zen 5.
TILEWRIGHT_INLINE Vec<float> gelu(Vec<float> x) {
  using V = Vec<float>;
  const V magnitude = min_or_second(constant<V>(31 * 3.0 / 16), hn::Abs(x));
  const V pieces_per_unit = constant<V>(16.0 / 3);
  const V rounder = constant<V>(kRounder<V>);
  const V piece = hn::MulAdd(magnitude, pieces_per_unit, rounder);
  const V t = hn::MulAdd(magnitude, pieces_per_unit, rounder - piece);
  V tail = look_up(kNormalTailPieces[4], piece);
  unrolled<4>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    tail = hn::MulAdd(tail, t, look_up(kNormalTailPieces[3 - i], piece));
  });
  return hn::Or(hn::NegMulAdd(magnitude, tail, relu(x)), sign_of(x));
}
#endif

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
  return with_vanishing_tail(x * (n / (n + constant<V>(2))), x, x);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA::math
