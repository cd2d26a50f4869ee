// Vector functions and sums that are right for NaN and infinities, which Highway's own are not.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "backends/cpu/simd/loops.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// a > b ? a : b, so b if either is NaN.
template <class V>
TILEWRIGHT_INLINE V max_or_second(V a, V b) {
  if constexpr (kIsa == InstructionSet::neon) {
    return hn::IfThenElse(a > b, a, b);
  } else {
    return hn::Max(a, b);
  }
}

/// a < b ? a : b, so b if either is NaN.
template <class V>
TILEWRIGHT_INLINE V min_or_second(V a, V b) {
  if constexpr (kIsa == InstructionSet::neon) {
    return hn::IfThenElse(a < b, a, b);
  } else {
    return hn::Min(a, b);
  }
}

/// One instruction, where the compiler would not find it.
template <class V>
TILEWRIGHT_INLINE auto either_is_nan(V a, V b) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (std::is_same_v<V, Vec<float>>) return hn::MaskFromVec(V{_mm256_cmp_ps(a.raw, b.raw, _CMP_UNORD_Q)});
#endif
  return hn::Or(hn::IsNaN(a), hn::IsNaN(b));
}

/// A product that is still to be taken, perhaps by a fused multiply-add.
template <class T>
struct Product {
  Vec<T> left;
  Vec<T> right;
};

/// e^x * 2^lift for a product up to e^88 (f64: e^709), within 3e-7 + 2e-8 |x| of it (f64: 2 ulps). Products below
/// the smallest normal number may be flushed to zero; 0 gives exactly 2^lift, -inf gives 0, and NaN gives NaN.
template <int lift = 0>
TILEWRIGHT_INLINE Product<float> exp_in_parts(Vec<float> x) {
  // At this bound the power of two has an exponent field of 0, and so is zero.
  x = max_or_second(splat(-(127 + lift) * std::numbers::ln2_v<float>), x);
  // Adding this rounds to an integer, and leaves it in the low bits, already biased.
  const auto magic = splat(0x1.8p23F + 127 + lift);
  const auto log2e = splat(std::numbers::log2e_v<float>);
  const auto shifted = hn::MulAdd(x, log2e, magic);
  const auto whole = shifted - magic;
  Vec<float> fraction;
  if constexpr (HWY_NATIVE_FMA != 0) {
    fraction = hn::MulSub(x, log2e, whole);
  } else {
    // The product above would be rounded; these two, with ln 2 in a short part and a rest, are not.
    fraction = (x - whole * splat(0x1.62e4p-1F) - whole * splat(0x1.7f7d1cp-20F)) * log2e;
  }
  // A minimax fit of 2^fraction on [-1/2, 1/2].
  auto power = hn::MulAdd(splat(0.0013264727F), fraction, splat(0.009671513F));
  power = hn::MulAdd(power, fraction, splat(0.055507336F));
  power = hn::MulAdd(power, fraction, splat(0.24022242F));
  power = hn::MulAdd(power, fraction, splat(0.693147F));
  power = hn::MulAdd(power, fraction, splat(1.0F));
  return {power, bits_as<float>(hn::ShiftLeft<23>(bits_as<std::uint32_t>(shifted)))};
}

template <int lift = 0>
TILEWRIGHT_INLINE Product<double> exp_in_parts(Vec<double> x) {
  x = max_or_second(splat(-(1023 + lift) * std::numbers::ln2), x);
  const auto magic = splat(0x1.8p52 + 1023 + lift);
  const auto shifted = hn::MulAdd(x, splat(std::numbers::log2e), magic);
  const auto whole = shifted - magic;
  const auto rest =
      hn::NegMulAdd(whole, splat(0x1.a39ef35793c76p-33), hn::NegMulAdd(whole, splat(0x1.62e42feep-1), x));
  // With |rest| <= ln(2) / 2, Taylor's series is within an ulp after this many terms.
  constexpr int kDegree = 12;
  static constexpr auto kInverseFactorials = [] {
    std::array<double, kDegree + 1> inverses{1};
    double factorial = 1;
    for (int n = 1; n <= kDegree; ++n) inverses[n] = 1 / (factorial *= n);
    return inverses;
  }();
  auto power = splat(kInverseFactorials[kDegree]);
#pragma GCC unroll 12
  for (int n = kDegree - 1; n >= 0; --n) power = hn::MulAdd(power, rest, splat(kInverseFactorials[n]));
  return {power, bits_as<double>(hn::ShiftLeft<52>(bits_as<std::uint64_t>(shifted)))};
}

template <int lift = 0, class V>
TILEWRIGHT_INLINE V exp_without_overflow(V x) {
  const auto parts = exp_in_parts<lift>(x);
  return parts.left * parts.right;
}

/// e^x for any x, with twice the error: squaring overflows and underflows just where it should.
template <class V>
TILEWRIGHT_INLINE V exp(V x) {
  using T = hn::TFromV<V>;
  const auto limit = splat<T>(std::is_same_v<T, float> ? 88 : 709);
  const V half = x * splat<T>(0.5);
  const V root = exp_without_overflow(hn::IfThenElse(half > limit, limit, half));
  return root * root;
}

/// ln x for a normal positive x; NaN for NaN and for zero.
template <class V>
TILEWRIGHT_INLINE V log_of_positive(V x) {
  using T = hn::TFromV<V>;
  return hn::IfThenElse(x > splat<T>(0), hn::Log(Tag<T>(), x), splat(kNan<T>));
}

/// A sum that keeps what each addition rounds away. That error is a plain sum itself, so beyond some 2^16 terms it
/// must be settled now and then.
template <class T>
struct CompensatedSum {
  Vec<T> rounded = splat<T>(0);
  Vec<T> error = splat<T>(0);

  TILEWRIGHT_INLINE void add(Vec<T> term) {
    const Vec<T> sum = rounded + term;
    const Vec<T> added = sum - rounded;
    error = error + ((rounded - (sum - added)) + (term - added));
    rounded = sum;
  }

  /// Moves what it can of the error into the sum.
  TILEWRIGHT_INLINE void settle() {
    const Vec<T> sum = total();
    error = error - (sum - rounded);
    rounded = sum;
  }

  /// An infinite sum makes the error NaN, and must stay infinite.
  TILEWRIGHT_INLINE Vec<T> total() const { return rounded + hn::IfThenZeroElse(hn::IsNaN(error), error); }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
