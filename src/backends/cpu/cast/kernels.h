#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/integers.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Converts adjacent elements from one type to another.
using ConvertStep = void (*)(const std::byte* in, std::byte* out, int64_t count);

/// A conversion as up to three steps, of which at most one rounds in earnest: widening exactly to a type that the
/// CPU computes in, converting among those, and narrowing f32 to a small float. That takes a hundred loops, not
/// one for each of the 324 pairs.
struct Conversion {
  std::array<ConvertStep, 3> steps{};
  std::size_t count = 0;
};

struct CastKernels {
  /// For two different types.
  Conversion (*find)(DType from, DType to);

  template <InstructionSet>
  static const CastKernels& compiled();
};

/// Look-up tables for an 8-bit float.
struct Float8Tables {
  /// An f32's sign, exponent and top four fraction bits, and whether any other is set, decide how it rounds.
  static constexpr int kIgnoredBits = 18;

  std::array<float, 256> decoded;
  std::array<std::uint8_t, std::size_t{1} << (32 - kIgnoredBits)> encoded;
};

/// Built on first use.
const Float8Tables& float8_tables(DType dtype);

}  // namespace tilewright::cpu
