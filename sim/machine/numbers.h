// Elements as numbers. Floats are computed in double and rounded once, and integers in 128 bits.
#pragma once

#include <initializer_list>

#include "tilewright/sim/calls.h"

namespace tilewright::sim {

__extension__ using Integer = __int128;

class Types {
 public:
  constexpr Types() = default;
  constexpr Types(std::initializer_list<Type> members) {
    for (const Type type : members) bits_ |= 1U << static_cast<int>(type);
  }

  constexpr bool has(Type type) const { return (bits_ >> static_cast<int>(type) & 1) != 0; }

  friend constexpr Types operator|(Types a, Types b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  unsigned bits_ = 0;
};

inline constexpr Types kReals{Type::f16, Type::f32};
inline constexpr Types kSigned{Type::i16, Type::i32};
inline constexpr Types kShortIntegers{Type::i16, Type::u16};
inline constexpr Types kMiddleIntegers = kShortIntegers | Types{Type::i32, Type::u32};
inline constexpr Types kIntegers = kMiddleIntegers | Types{Type::i8, Type::u8, Type::i64, Type::u64};
inline constexpr Types kFloats = kReals | Types{Type::bf16};

constexpr bool is_integer(Type type) { return type >= Type::i4 && type <= Type::u64; }
const char* name_of(Element element);

Integer to_integer(Element element, uint64_t bits);
double to_real(Element element, uint64_t bits);

/// To an integer type it rounds, saturates, and makes 0 of NaN.
uint64_t from_real(Element element, double value, RoundMode mode = RoundMode::CAST_RINT);
/// To an integer type it saturates.
uint64_t from_integer(Element element, Integer value, RoundMode mode = RoundMode::CAST_RINT);

/// A sum, which wraps, or a maximum or minimum, which NaN wins.
uint64_t combine(ReduceType type, Element element, uint64_t a, uint64_t b);
bool holds(CMPMODE mode, Element element, uint64_t a, uint64_t b);

}  // namespace tilewright::sim
