// Sine and cosine, for any argument. tilewright/expr.h states their errors.
#pragma once

#include "backends/cpu/simd/exponentials.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA::math {

enum class Wave : bool { sine, cosine };

/// Up to this magnitude, the parts of pi in minus_multiple_of_pi leave a remainder with all its bits right.
template <class V>
TILEWRIGHT_INLINE V reduction_limit() {
  return HWY_NATIVE_FMA != 0 ? constant<V>(0x1p16, 0x1p39) : constant<V>(0x1p9, 0x1p20);
}

/// x - n pi, by Cody and Waite's method. Without a fused multiply-add the parts are short, so that their products
/// with n are exact.
template <class V>
TILEWRIGHT_INLINE V minus_multiple_of_pi(V x, V n) {
  const auto take = [&](double for_float, double for_double)
                        TILEWRIGHT_INLINE_LAMBDA { x = hn::NegMulAdd(n, constant<V>(for_float, for_double), x); };
  if constexpr (HWY_NATIVE_FMA != 0) {
    take(0x1.921fb6p+1, 0x1.921fb54442d18p+1);
    take(-0x1.777a5cp-24, 0x1.1a62633145c07p-53);
    take(-0x1.ee59dap-49, -0x1.f1976b7ed8fbcp-109);
  } else {
    take(0x1.922p+1, 0x1.921fb544p+1);
    take(-0x1.2aep-17, 0x1.0b4611a6p-33);
    take(-0x1.deap-30, 0x1.3198a2ep-68);
    take(0x1.184698p-43, 0x1.b839a252049c1p-103);
  }
  return x;
}

template <Wave wave, class V>
TILEWRIGHT_INLINE V wave_within_limit(V x) {
  using T = hn::TFromV<V>;
  const V magnitude = hn::Abs(x);
  const V inverse_pi = constant<V>(std::numbers::inv_pi);
  const V rounder = constant<V>(kRounder<V>);
  const V half = constant<V>(0.5);
  // sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi).
  const V rounded = wave == Wave::sine ? hn::MulAdd(magnitude, inverse_pi, rounder)
                                       : hn::MulAdd(magnitude, inverse_pi, half) + rounder;
  const V n = rounded - rounder;
  const V rest = minus_multiple_of_pi(magnitude, wave == Wave::sine ? n : n - half);
  const V square = rest * rest;
  const V sine = hn::MulAdd(polynomial<kSin>(square), square * rest, rest);
  const V parity = bits_as<T>(hn::ShiftLeft<8 * sizeof(T) - 1>(bits_as<Bits<V>>(rounded)));
  return hn::Xor(sine, wave == Wave::sine ? hn::Xor(parity, sign_of(x)) : parity);
}

/// Few arguments are this large, so the C library reduces them, with as many bits of pi as they need.
template <Wave wave>
[[gnu::noinline, gnu::cold]] Vec<double> wave_beyond_limit(Vec<double> x) {
  double lanes[kLanes<double>];
  store(x, lanes);
  for (double& lane : lanes) lane = wave == Wave::sine ? __builtin_sin(lane) : __builtin_cos(lane);
  return load(lanes);
}

template <Wave wave, class V>
TILEWRIGHT_INLINE V wave_of(V x);

/// A large float32, such as the phase of a long tone, is still well within float64's limit.
template <Wave wave>
[[gnu::noinline]] Vec<float> wave_beyond_limit(Vec<float> x) {
  const Tag<float, kVectorBytes / 2> half;
  const auto in_double = [&](auto part) TILEWRIGHT_INLINE_LAMBDA {
    return hn::DemoteTo(half, wave_of<wave>(hn::PromoteTo(Tag<double>(), part)));
  };
  return hn::Combine(Tag<float>(), in_double(hn::UpperHalf(half, x)), in_double(hn::LowerHalf(half, x)));
}

template <Wave wave, class V>
TILEWRIGHT_INLINE V wave_of(V x) {
  const auto is_beyond = hn::Abs(x) > reduction_limit<V>();
  if (none<V>(is_beyond)) return wave_within_limit<wave>(x);
  return hn::IfThenElse(is_beyond, wave_beyond_limit<wave>(x), wave_within_limit<wave>(x));
}

template <class V>
TILEWRIGHT_INLINE V sin(V x) {
  return wave_of<Wave::sine>(x);
}

template <class V>
TILEWRIGHT_INLINE V cos(V x) {
  return wave_of<Wave::cosine>(x);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA::math
