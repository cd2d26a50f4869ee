// Powers of magnitudes, over the whole range of a float type.
#pragma once

#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Neither zero, infinite nor NaN.
template <class V>
TILEWRIGHT_INLINE auto is_regular(V magnitude) {
  using T = hn::TFromV<V>;
  return hn::And(magnitude > splat<T>(0), magnitude < splat(kInfinity<T>));
}

/// times * (x / base)^exponent for any magnitudes. The ratio is never formed, so it cannot overflow, and its
/// rounding is not raised to the power: the error is about 2 ulps, and as many again for each doubling by the
/// fractions' ratio.
template <class T>
class Power {
 public:
  using V = Vec<T>;

  TILEWRIGHT_INLINE explicit Power(long double exponent) : negative_(exponent < 0) {
    // From here on, any ratio but 1 overflows or vanishes.
    constexpr long double kHuge = 0x1p70L;
    exponent = exponent > kHuge ? kHuge : exponent < -kHuge ? -kHuge : exponent;
    // With this many bits to spare, its product with a difference of exponents is exact.
    constexpr Bits kSpare = (Bits{1} << (kSize<T> == 4 ? 9 : 12)) - 1;
    high_ = bits_as<T>(bits_as<Bits>(splat(static_cast<T>(exponent))) & splat<Bits>(~kSpare));
    low_ = splat(static_cast<T>(exponent - hn::GetLane(high_)));
    per_atanh_ = splat(static_cast<T>(exponent * 2 * std::numbers::log2e_v<long double>));
  }

  TILEWRIGHT_INLINE V operator()(V x, V base, V times = splat<T>(1)) const {
    // x / base = 2^doublings * near / fraction, where the last two are within a factor of 1.5.
    const auto one = bits_as<Bits>(splat<T>(1));
    const auto base_bits = normalised_bits(base);
    const auto base_fraction = base_bits & splat<Bits>(kImplicitBit - 1);
    const auto x_bits = normalised_bits(x);
    const auto x_exponent = hn::ShiftRight<kFractionBits>(x_bits + (splat<Bits>(kImplicitBit / 2) - base_fraction));
    const V near = bits_as<T>(x_bits - hn::ShiftLeft<kFractionBits>(x_exponent) + one);
    const V fraction = bits_as<T>(base_fraction | one);
    const V doublings = to_float(x_exponent - hn::ShiftRight<kFractionBits>(base_bits));

    // ln(near / fraction) = 2 atanh(s), with |s| <= 1/5.
    const V s = (near - fraction) / (near + fraction);
    const V exact = doublings * high_;
    const V rest = hn::MulAdd(s * per_atanh_, polynomial(kAtanh, s * s), doublings * low_);
    const V power = exp2_of_sum(exact, rest, times);
    return hn::IfThenElse(hn::And(is_regular(x), is_regular(base)), power,
                          (negative_ ? base / x : x / base) * times);
  }

 private:
  using Bits = hwy::MakeSigned<T>;
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr Bits kImplicitBit = Bits{1} << kFractionBits;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  /// Adding this rounds to an integer, and leaves it in the low bits.
  static constexpr T kMagic = T{1.5} * static_cast<T>(kImplicitBit);

  // Taylor's series of atanh(s) / s in s^2 and of 2^x, far enough for a tenth of an ulp.
  static constexpr auto kAtanh = [] {
    std::array<T, kSize<T> == 4 ? 5 : 11> terms{};
    for (std::size_t n = 0; n < terms.size(); ++n) terms[n] = T{1} / static_cast<T>(2 * n + 1);
    return terms;
  }();
  static constexpr auto kExp2 = [] {
    std::array<T, kSize<T> == 4 ? 8 : 14> terms{};
    long double term = 1;
    for (std::size_t n = 0; n < terms.size(); term *= std::numbers::ln2_v<long double> / ++n)
      terms[n] = static_cast<T>(term);
    return terms;
  }();

  template <std::size_t size>
  static TILEWRIGHT_INLINE V polynomial(const std::array<T, size>& terms, V x) {
    V value = splat(terms[size - 1]);
    unrolled<size - 1>([&](auto i)
                           TILEWRIGHT_INLINE_LAMBDA { value = hn::MulAdd(value, x, splat(terms[size - 2 - i])); });
    return value;
  }

  /// A subnormal number gets an exponent field below 1.
  static TILEWRIGHT_INLINE Vec<Bits> normalised_bits(V x) {
    const V lifted = bits_as<T>(bits_as<Bits>(x * splat(static_cast<T>(kImplicitBit))) -
                                splat<Bits>(kFractionBits * kImplicitBit));
    return bits_as<Bits>(hn::IfThenElse(x < splat(std::numeric_limits<T>::min()), lifted, x));
  }

  static TILEWRIGHT_INLINE V to_float(Vec<Bits> small) {
    return bits_as<T>(small + bits_as<Bits>(splat(kMagic))) - splat(kMagic);
  }

  static TILEWRIGHT_INLINE V clamped(V x, T limit) { return hn::Min(hn::Max(x, splat(-limit)), splat(limit)); }

  static TILEWRIGHT_INLINE V exp2_of_sum(V exact, V rest, V times) {
    // Two powers of two reach from beyond the largest number to below the subnormal ones.
    const V biased = splat(kMagic + kBias);
    const V sum = clamped(exact + rest, 2 * kBias - 4);
    const V first = hn::MulAdd(sum, splat<T>(0.5), biased);
    const V second = sum - (first - biased) + biased;
    const V whole = (first - biased) + (second - biased);
    const auto power_of = [](V field) { return bits_as<T>(hn::ShiftLeft<kFractionBits>(bits_as<Bits>(field))); };
    return polynomial(kExp2, clamped(exact - whole + rest, 1)) * times * power_of(first) * power_of(second);
  }

  V high_;
  V low_;
  V per_atanh_;
  bool negative_;
};

/// x^exponent for a multiple of 1/2 between -8 and 8, by a root, products and a reciprocal.
template <class T>
class SimplePower {
 public:
  TILEWRIGHT_INLINE explicit SimplePower(double exponent)
      : halves_(static_cast<int>(2 * (exponent < 0 ? -exponent : exponent))), negative_(exponent < 0) {}

  TILEWRIGHT_INLINE Vec<T> operator()(Vec<T> x) const {
    const Vec<T> square = x * x;
    const Vec<T> fourth = square * square;
    Vec<T> power = (halves_ & 8) != 0 ? fourth : splat<T>(1);
    if ((halves_ & 4) != 0) power = power * square;
    if ((halves_ & 2) != 0) power = power * x;
    if ((halves_ & 1) != 0) power = power * hn::Sqrt(x);
    return negative_ ? splat<T>(1) / power : power;
  }

 private:
  int halves_;
  bool negative_;
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
