// Exponentials, logarithms and the functions made of them, for any argument. tilewright/expr.h states their errors.
// A lane's result never depends on the other lanes, although a rare argument may send the whole vector down a
// slower path. math.h has a quicker exponential for softmax, whose arguments are bounded.
#pragma once

#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/polynomials.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA::math {

template <class V>
inline constexpr bool kIsFloat = std::is_same_v<hn::TFromV<V>, float>;
template <class V>
using Limits = std::numeric_limits<hn::TFromV<V>>;
template <class V>
using Bits = hwy::MakeUnsigned<hn::TFromV<V>>;

template <class V>
inline constexpr int kFractionBits = Limits<V>::digits - 1;
template <class V>
inline constexpr int kBias = Limits<V>::max_exponent - 1;
/// Adding this rounds a number to an integer, and leaves that integer in the low bits.
template <class V>
inline constexpr double kRounder = kIsFloat<V> ? 0x1.8p23 : 0x1.8p52;

template <class V>
TILEWRIGHT_INLINE V constant(double value) {
  return splat(static_cast<hn::TFromV<V>>(value));
}

template <class V>
TILEWRIGHT_INLINE V constant(double for_float, double for_double) {
  return constant<V>(kIsFloat<V> ? for_float : for_double);
}

template <class V>
TILEWRIGHT_INLINE V sign_of(V x) {
  return hn::And(x, constant<V>(-0.0));
}

template <class V, class Mask>
TILEWRIGHT_INLINE bool none(Mask mask) {
  return __builtin_expect(hn::AllFalse(hn::DFromV<V>(), mask), 1);
}

/// By Horner's rule.
template <const auto& table, class V>
TILEWRIGHT_INLINE V polynomial(V x) {
  constexpr std::size_t kTerms = kIsFloat<V> ? table.for_float.size() : table.for_double.size();
  const auto term = [](auto n) TILEWRIGHT_INLINE_LAMBDA {
    constexpr std::size_t kPower = kTerms - 1 - n;
    if constexpr (kIsFloat<V>) {
      return splat(std::get<kPower>(table.for_float));
    } else {
      return splat(std::get<kPower>(table.for_double));
    }
  };
  V value = term(std::integral_constant<int, 0>());
  unrolled<kTerms>([&](auto n) TILEWRIGHT_INLINE_LAMBDA {
    if constexpr (n > 0) value = hn::MulAdd(value, x, term(n));
  });
  return value;
}

/// An integer n, as a float and with kRounder and the exponent's bias added.
template <class V>
struct Exponent {
  V value;
  V biased;

  /// The nearest to x * scale.
  static TILEWRIGHT_INLINE Exponent nearest(V x, double scale) {
    const V offset = constant<V>(kRounder<V> + kBias<V>);
    const V biased = scale == 1 ? x + offset : hn::MulAdd(x, constant<V>(scale), offset);
    return {biased - offset, biased};
  }

  /// 2^n, if that is a normal number. The next lower n gives zero.
  TILEWRIGHT_INLINE V power_of_two() const {
    return bits_as<hn::TFromV<V>>(hn::ShiftLeft<kFractionBits<V>>(bits_as<Bits<V>>(biased)));
  }

  /// x * 2^n for an x near 1, and an n of up to twice that range.
  TILEWRIGHT_INLINE V scale(V x) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    if constexpr (kIsFloat<V>) {
      return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, value.raw)};
    } else {
      return V{_mm512_maskz_scalef_pd(0xFF, x.raw, value.raw)};
    }
#else
    const Exponent half = nearest(value, 0.5);
    return x * half.power_of_two() * Exponent{value - half.value, biased - half.value}.power_of_two();
#endif
  }
};

/// ln 2, as a part whose product with any exponent is exact, and the rest.
template <class V>
TILEWRIGHT_INLINE V ln2_high() {
  return constant<V>(0x1.62e4p-1, 0x1.62e42fefa4p-1);
}
template <class V>
TILEWRIGHT_INLINE V ln2_low() {
  return constant<V>(0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43);
}

/// x = n ln 2 + rest, so that e^x = 2^n e^rest.
template <class V>
struct ReducedExp {
  Exponent<V> n;
  V rest;

  TILEWRIGHT_INLINE explicit ReducedExp(V x)
      : n(Exponent<V>::nearest(x, std::numbers::log2e)),
        rest(hn::NegMulAdd(n.value, ln2_low<V>(), hn::NegMulAdd(n.value, ln2_high<V>(), x))) {}

  TILEWRIGHT_INLINE V exp_of_rest() const {
    const V one = constant<V>(1);
    return hn::MulAdd(hn::MulAdd(polynomial<kExpm1>(rest), rest, one), rest, one);
  }
  /// With one term less in float32, and an ulp more error.
  TILEWRIGHT_INLINE V quick_exp_of_rest() const {
    return hn::MulAdd(polynomial<kQuickExp>(rest), rest, constant<V>(1));
  }
  TILEWRIGHT_INLINE V expm1_of_rest() const { return hn::MulAdd(polynomial<kExpm1>(rest), rest * rest, rest); }
};

/// Beyond this, e^x is infinite and e^-x is zero.
template <class V>
TILEWRIGHT_INLINE V exp_limit() {
  return constant<V>(105, 750);
}

/// For bounds that are not NaN. NaN stays NaN.
template <class V>
TILEWRIGHT_INLINE V clamp(V x, V low, V high) {
  return min_or_second(high, max_or_second(low, x));
}

template <class V>
TILEWRIGHT_INLINE V exp(V x) {
  const ReducedExp<V> reduced(clamp(x, hn::Neg(exp_limit<V>()), exp_limit<V>()));
  return reduced.n.scale(reduced.exp_of_rest());
}

/// e^x - 1 for an x whose exponential is a normal number. Zero loses its sign.
template <class V>
TILEWRIGHT_INLINE V expm1_in_range(V x) {
  const ReducedExp<V> reduced(x);
  const V power = reduced.n.power_of_two();
  return hn::MulAdd(power, reduced.expm1_of_rest(), power - constant<V>(1));
}

/// Below minus this, e^x - 1 rounds to -1.
template <class V>
TILEWRIGHT_INLINE V expm1_limit() {
  return constant<V>(20, 40);
}

template <class V>
TILEWRIGHT_INLINE V expm1(V x) {
  const V result = hn::Or(expm1_in_range(max_or_second(hn::Neg(expm1_limit<V>()), x)), sign_of(x));
  const auto is_large = x > constant<V>(80);
  return none<V>(is_large) ? result : hn::IfThenElse(is_large, math::exp(x), result);
}

template <class V>
TILEWRIGHT_INLINE V tanh(V x) {
  const V magnitude = hn::Abs(x);
  const V grown = expm1_in_range(min_or_second(expm1_limit<V>(), magnitude + magnitude));
  return hn::Or(grown / (grown + constant<V>(2)), sign_of(x));
}

template <class V>
TILEWRIGHT_INLINE V erf(V x) {
  // The fit ends where erf rounds to 1.
  const V magnitude = min_or_second(constant<V>(4, 6), hn::Abs(x));
  return hn::CopySign(expm1_in_range(magnitude * polynomial<kErf>(magnitude)), x);
}

/// x = 2^exponent (1 + fraction) for a finite x > 0, where 1 + fraction is between sqrt(1/2) and sqrt(2).
template <class V>
struct ReducedLog {
  V exponent;
  V fraction;

  static TILEWRIGHT_INLINE ReducedLog of_normal(V x) {
    using T = hn::TFromV<V>;
    const auto one = bits_as<Bits<V>>(constant<V>(1));
    const auto least = bits_as<Bits<V>>(constant<V>(std::numbers::sqrt2 / 2));
    const auto field = hn::ShiftRight<kFractionBits<V>>(bits_as<Bits<V>>(x) + (one - least));
    const V near_one = bits_as<T>(bits_as<Bits<V>>(x) + one - hn::ShiftLeft<kFractionBits<V>>(field));
    return {hn::Or(bits_as<T>(field), constant<V>(kRounder<V>)) - constant<V>(kRounder<V> + kBias<V>),
            near_one - constant<V>(1)};
  }

  static TILEWRIGHT_INLINE ReducedLog of(V x) {
    const auto is_subnormal = x < constant<V>(Limits<V>::min());
    const ReducedLog lifted = of_normal(hn::IfThenElse(is_subnormal, x * constant<V>(0x1p60), x));
    return {lifted.exponent - hn::IfThenElseZero(is_subnormal, constant<V>(60)), lifted.fraction};
  }

  /// ln x + tiny.
  TILEWRIGHT_INLINE V log(V tiny) const {
    // ln(1 + f) = 2 atanh(s) for s = f / (2 + f). As 2 s = f - s f, the largest term is the exact f.
    const V s = fraction / (fraction + constant<V>(2));
    const V square = s * s;
    const V small = hn::NegMulAdd(s, hn::NegMulAdd(square, polynomial<kLog>(square), fraction),
                                  hn::MulAdd(exponent, ln2_low<V>(), tiny));
    return hn::MulAdd(exponent, ln2_high<V>(), fraction + small);
  }
};

/// Neither zero, negative, infinite nor NaN.
template <class V>
TILEWRIGHT_INLINE auto is_regular(V x) {
  return hn::And(x > constant<V>(0), x < constant<V>(Limits<V>::infinity()));
}

/// The logarithm of any other x.
template <class V>
TILEWRIGHT_INLINE V log_of_irregular(V x) {
  const V of_others = hn::IfThenElse(x < constant<V>(0), constant<V>(Limits<V>::quiet_NaN()), x);
  return hn::IfThenElse(x == constant<V>(0), constant<V>(-Limits<V>::infinity()), of_others);
}

/// ln x + tiny.
template <class V>
TILEWRIGHT_INLINE V log_plus(V x, V tiny) {
  const auto is_normal = hn::And(x >= constant<V>(Limits<V>::min()), x <= constant<V>(Limits<V>::max()));
  if (hn::AllTrue(hn::DFromV<V>(), is_normal)) [[likely]]
    return ReducedLog<V>::of_normal(x).log(tiny);
  return hn::IfThenElse(is_regular(x), ReducedLog<V>::of(x).log(tiny), log_of_irregular(x));
}

template <class V>
TILEWRIGHT_INLINE V log(V x) {
  return log_plus(x, constant<V>(0));
}

template <class V>
TILEWRIGHT_INLINE V log1p(V x) {
  const V sum = x + constant<V>(1);
  const V rounded_away = x - (sum - constant<V>(1));
  return hn::Or(log_plus(sum, rounded_away / sum), sign_of(x));
}

/// A number in twice the precision, as an unevaluated sum.
template <class V>
struct Doubled {
  V high;
  V low;
};

/// For |a| >= |b|, or a = 0.
template <class V>
TILEWRIGHT_INLINE Doubled<V> exact_sum(V a, V b) {
  const V sum = a + b;
  return {sum, b - (sum - a)};
}

template <class V>
TILEWRIGHT_INLINE Doubled<V> exact_product(V a, V b) {
  const V product = a * b;
  if constexpr (HWY_NATIVE_FMA != 0) {
    return {product, hn::MulSub(a, b, product)};
  } else {
    // Dekker's way: halves of the significands have exact products.
    const auto halves = [](V x) TILEWRIGHT_INLINE_LAMBDA {
      const V spread = x * constant<V>(0x1p12 + 1, 0x1p27 + 1);
      const V high = spread - (spread - x);
      return Doubled<V>{high, x - high};
    };
    const auto [a_high, a_low] = halves(a);
    const auto [b_high, b_low] = halves(b);
    return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
  }
}

/// ln x for a regular x, with the dozen further bits that a power needs.
template <class V>
TILEWRIGHT_INLINE Doubled<V> long_log(V x) {
  const auto [exponent, fraction] = ReducedLog<V>::of(x);
  // The series of ReducedLog::log, with s and its cube in twice the precision.
  const Doubled<V> divisor = exact_sum(constant<V>(2), fraction);
  const V inverse = constant<V>(1) / divisor.high;
  const V s = fraction * inverse;
  const Doubled<V> back = exact_product(s, divisor.high);
  const V s_low = hn::NegMulAdd(s, divisor.low, fraction - back.high - back.low) * inverse;
  const Doubled<V> square = exact_product(s, s);
  const Doubled<V> cube = exact_product(square.high, s);
  const V two_thirds = constant<V>(2.0 / 3);
  const V two_thirds_low = constant<V>(-0x1p-24 / 3, 0x1p-53 / 3);
  const Doubled<V> second = exact_product(cube.high, two_thirds);

  V low = hn::MulAdd(hn::MulAdd(square.low, s, cube.low), two_thirds, second.low);
  low = hn::MulAdd(cube.high, hn::MulAdd(square.high, polynomial<kLongLog>(square.high), two_thirds_low), low);
  // The slope of 2 atanh(s) is 2 + 2 s^2, to this precision.
  low = hn::MulAdd(s_low + s_low, hn::MulAdd(square.high, square.high, square.high + constant<V>(1)), low);
  const Doubled<V> leading = exact_sum(exponent * ln2_high<V>(), s + s);
  const Doubled<V> sum = exact_sum(leading.high, second.high);
  return exact_sum(sum.high, hn::MulAdd(exponent, ln2_low<V>(), low + leading.low + sum.low));
}

/// With C's special cases.
template <class V>
TILEWRIGHT_INLINE V pow(V x, V y) {
  const V zero = constant<V>(0);
  const V one = constant<V>(1);
  const V magnitude = hn::Abs(x);
  // From here on, any magnitude but 1 overflows or vanishes.
  const V power = clamp(y, constant<V>(-0x1p70), constant<V>(0x1p70));
  const Doubled<V> logarithm = long_log(magnitude);
  const auto [product, product_low] = exact_product(power, logarithm.high);
  const auto regular = is_regular(magnitude);
  const V high = hn::IfThenElse(regular, product, power * log_of_irregular(magnitude));
  ReducedExp<V> reduced(clamp(high, hn::Neg(exp_limit<V>()), exp_limit<V>()));
  reduced.rest = reduced.rest +
                 hn::IfThenElseZero(hn::Abs(high) < exp_limit<V>(), hn::MulAdd(power, logarithm.low, product_low));
  V result = reduced.n.scale(reduced.exp_of_rest());

  const V half = y * constant<V>(0.5);
  const auto is_whole = hn::Trunc(y) == y;
  result = hn::Or(result, hn::IfThenElseZero(hn::AndNot(hn::Trunc(half) == half, is_whole), sign_of(x)));
  result =
      hn::IfThenElse(hn::AndNot(is_whole, hn::And(x < zero, regular)), constant<V>(Limits<V>::quiet_NaN()), result);
  return hn::IfThenElse(hn::Or(y == zero, x == one), one, result);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA::math
