// The element types that C++ lacks.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <cstring>
#include <limits>
#include <utility>

#include "tilewright/ascendc/dialect.h"

namespace tilewright::sim {

/// Arithmetic between two of them rounds to their format; with anything else it is float's.
template <const FloatFormat& kFormat>
class Float16 {
 public:
  Float16() = default;
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  constexpr Float16(T value) : bits_(static_cast<uint16_t>(encode(kFormat, static_cast<double>(value)))) {}
  template <const FloatFormat& kOther>
  explicit constexpr Float16(Float16<kOther> other) : Float16(static_cast<float>(other)) {}

  constexpr operator float() const { return static_cast<float>(decode(kFormat, bits_)); }
  constexpr Float16& operator++() { return *this += 1; }
  constexpr Float16& operator--() { return *this -= 1; }
  constexpr Float16 operator++(int) { return std::exchange(*this, *this + 1.0F); }
  constexpr Float16 operator--(int) { return std::exchange(*this, *this - 1.0F); }
  constexpr Float16 operator-() const { return -static_cast<float>(*this); }

// NOLINTBEGIN(bugprone-macro-parentheses): it takes an operator.
#define TILEWRIGHT_ARITHMETIC(op)                                           \
  template <std::same_as<Float16> Same>                                     \
  friend constexpr Float16 operator op(Same a, std::same_as<Same> auto b) { \
    return static_cast<float>(a) op static_cast<float>(b);                  \
  }                                                                         \
  constexpr Float16& operator op##=(float other) { return *this = static_cast<float>(*this) op other; }

  TILEWRIGHT_ARITHMETIC(+)
  TILEWRIGHT_ARITHMETIC(-)
  TILEWRIGHT_ARITHMETIC(*)
  TILEWRIGHT_ARITHMETIC(/)
#undef TILEWRIGHT_ARITHMETIC
  // NOLINTEND(bugprone-macro-parentheses)

 private:
  uint16_t bits_;
};

/// A type that only the vector and cube units can read. Four-bit ones lie two to a byte, the first in its low half.
template <Type kType, int kBits>
struct Stored {
  uint8_t bits;
};

template <class T>
struct Complex {
  T real;
  T imag;
};

}  // namespace tilewright::sim

template <const tilewright::sim::FloatFormat& kFormat>
struct std::numeric_limits<tilewright::sim::Float16<kFormat>> {
  using Number = tilewright::sim::Float16<kFormat>;

  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool has_infinity = true;
  static constexpr bool has_quiet_NaN = true;
  static constexpr int digits = kFormat.fraction_bits + 1;

  static constexpr Number min() { return decode(kFormat, 1U << kFormat.fraction_bits); }
  static constexpr Number max() { return decode(kFormat, kFormat.largest); }
  static constexpr Number lowest() { return -max(); }
  static constexpr Number denorm_min() { return decode(kFormat, 1); }
  static constexpr Number epsilon() { return 1.0 / (1U << kFormat.fraction_bits); }
  static constexpr Number infinity() { return decode(kFormat, kFormat.infinity); }
  static constexpr Number quiet_NaN() { return decode(kFormat, kFormat.nan); }
};

/// So that max(x, 0.0F) means what it does with a built-in half.
template <const tilewright::sim::FloatFormat& kFormat, class T>
  requires std::is_arithmetic_v<T>
struct std::common_type<tilewright::sim::Float16<kFormat>, T> : std::common_type<float, T> {};
template <class T, const tilewright::sim::FloatFormat& kFormat>
  requires std::is_arithmetic_v<T>
struct std::common_type<T, tilewright::sim::Float16<kFormat>> : std::common_type<T, float> {};

using half = tilewright::sim::Float16<tilewright::sim::kHalf>;
using bfloat16_t = tilewright::sim::Float16<tilewright::sim::kBfloat16>;
using int4b_t = tilewright::sim::Stored<tilewright::sim::Type::i4, 4>;
using fp8_e4m3fn_t = tilewright::sim::Stored<tilewright::sim::Type::e4m3, 8>;
using fp8_e5m2_t = tilewright::sim::Stored<tilewright::sim::Type::e5m2, 8>;
using fp8_e8m0_t = tilewright::sim::Stored<tilewright::sim::Type::other, 8>;
using hifloat8_t = tilewright::sim::Stored<tilewright::sim::Type::hif8, 8>;
using fp4x2_e2m1_t = tilewright::sim::Stored<tilewright::sim::Type::e2m1, 4>;
using fp4x2_e1m2_t = tilewright::sim::Stored<tilewright::sim::Type::e1m2, 4>;
using complex32 = tilewright::sim::Complex<half>;
using complex64 = tilewright::sim::Complex<float>;

namespace AscendC {

using ::bfloat16_t;
using ::half;
using ::int4b_t;

}  // namespace AscendC

namespace tilewright::sim {

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Type>(static_cast<int>(Type::i8) + 2 * std::countr_zero(sizeof(T)) +
                             (std::is_signed_v<T> ? 0 : 1));
  } else {
    return std::is_same_v<T, half>         ? Type::f16
           : std::is_same_v<T, bfloat16_t> ? Type::bf16
           : std::is_same_v<T, float>      ? Type::f32
           : std::is_same_v<T, double>     ? Type::f64
                                           : Type::other;
  }
}

template <class T>
inline constexpr Element kElement{type_of<T>(), 8 * sizeof(T)};
template <Type kType, int kBits>
inline constexpr Element kElement<Stored<kType, kBits>>{kType, kBits};

template <class T>
Number number(const T& value) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  Number made{kElement<T>};
  std::memcpy(&made.bits, &value, sizeof(T));
  return made;
}

}  // namespace tilewright::sim
