// The terms in which the language's templates hand a call to the simulator's library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>

enum pipe_t : std::uint8_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };

namespace AscendC {

enum class TPosition : std::uint8_t {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  TSCM,
  C2PIPE2GM,
  MAX
};
using QuePosition = TPosition;

enum class Hardware : std::uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };

}  // namespace AscendC

namespace tilewright::sim {

using AscendC::Hardware;
using AscendC::TPosition;
using std::int64_t;
using std::uint64_t;

enum class Arch : std::uint8_t { a910b, a950 };

/// A call in a kernel's source, and how that source was compiled.
struct Site {
  const char* name;
  std::source_location where;
  Arch arch;
  bool auto_sync;
};

enum class Type : std::uint8_t {
  other,
  i4,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  e4m3,
  e5m2,
  hif8,
  e2m1,
  e1m2
};

struct Element {
  Type type = Type::other;
  int bits = 0;
};

constexpr Hardware memory_of(TPosition position) {
  switch (position) {
    case TPosition::GM:
    case TPosition::CO2: return Hardware::GM;
    case TPosition::VECIN:
    case TPosition::VECOUT:
    case TPosition::VECCALC: return Hardware::UB;
    case TPosition::A1:
    case TPosition::B1:
    case TPosition::C1:
    case TPosition::TSCM: return Hardware::L1;
    case TPosition::A2: return Hardware::L0A;
    case TPosition::B2: return Hardware::L0B;
    case TPosition::CO1: return Hardware::L0C;
    case TPosition::C2: return Hardware::BIAS;
    case TPosition::C2PIPE2GM: return Hardware::FIXBUF;
    case TPosition::MAX: break;
  }
  return Hardware::MAX;
}

/// Where a tensor starts. Offsets are in bytes: from the start of a local memory, or from `origin` in global
/// memory.
struct Place {
  TPosition position = TPosition::MAX;  ///< MAX for a tensor that was never given any memory.
  int64_t offset = 0;
  int64_t begin = 0;  ///< Of its buffer.
  int64_t end = -1;   ///< Negative for a global tensor whose length was not declared.
  void* origin = nullptr;
  int buffer = -1;  ///< Its number, if it is from InitBuffer.
  Element element{};

  constexpr Hardware memory() const { return memory_of(position); }
};

/// A number of the operand's type, as its bits.
struct Number {
  Element element{};
  uint64_t bits = 0;
};

/// An operand of a vector call. Strides are in blocks, from start to start.
struct Operand {
  static constexpr int64_t kDense = -1;

  Operand() = default;
  Operand(const Place& tensor, int64_t block = 1, int64_t repeat = kDense)
      : place(tensor), block_stride(block), repeat_stride(repeat), is_tensor(true) {}
  Operand(const Number& number) : bits(number.bits) { place.element = number.element; }

  bool is_absent() const { return place.element.bits == 0; }

  Place place;
  int64_t block_stride = 1;
  int64_t repeat_stride = kDense;
  uint64_t bits = 0;  ///< If it is a number.
  bool is_tensor = false;
};

/// Of a repeat, which 8-bit elements fill.
inline constexpr int kMostLanes = 256;

/// Which lanes a vector call works on.
struct Lanes {
  enum class Form : std::uint8_t {
    count,    ///< The first `low` elements.
    counter,  ///< The same, unless counter mode is on and has its own count.
    first,    ///< The first `low` lanes of each repeat.
    bits,     ///< A bit per lane.
    kept,     ///< Whatever the mask register holds.
  };

  Form form;
  uint64_t low = 0;
  uint64_t high = 0;
  int64_t repeats = 0;
};

}  // namespace tilewright::sim
