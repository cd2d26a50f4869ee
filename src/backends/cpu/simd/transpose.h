#pragma once

#include <array>

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// A vector whose 16-byte blocks are loaded from `step` elements apart.
template <class T, int64_t width = kVectorBytes>
TILEWRIGHT_INLINE Vec<T, width> gather_blocks(const T* from, int64_t step) {
  if constexpr (width == kBlockBytes) {
    return hn::LoadU(Tag<T, width>(), from);
  } else {
    return hn::Combine(Tag<T, width>(), gather_blocks<T, width / 2>(from + width / 2 / kBlockBytes * step, step),
                       gather_blocks<T, width / 2>(from, step));
  }
}

/// Transposes the square in each 16-byte block of `side` vectors: interleaving the first half of the vectors with
/// the second rotates an element's index by one bit, and half of its bits must change places.
template <class V, std::size_t side>
TILEWRIGHT_INLINE void transpose_squares(std::array<V, side>& rows) {
  const hn::DFromV<V> tag;
#pragma GCC unroll 4
  for (std::size_t round = 1; round < side; round *= 2) {
    const std::array<V, side> before = rows;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < side / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(tag, before[i], before[i + side / 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + side / 2]);
    }
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
