// Combining the lanes of several vectors at once, which takes under half of the instructions that one at a time
// would.
#pragma once

#include "backends/cpu/simd/simd.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class V>
TILEWRIGHT_INLINE auto across_blocks(V vector, auto combine) {
  if constexpr (sizeof(vector) == kBlockBytes) {
    return vector;
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return across_blocks(combine(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)), combine);
  }
}

/// A block whose lane i combines all the lanes of vector_of(i).
template <class T>
TILEWRIGHT_INLINE Vec<T, kBlockBytes> across_lanes(auto vector_of, auto combine) {
  // Each step interleaves two vectors, and so halves the lanes that each of them has.
  const auto zip = [&](auto a, auto b) TILEWRIGHT_INLINE_LAMBDA {
    const hn::DFromV<decltype(a)> tag;
    return combine(bits_as<T>(hn::InterleaveLower(tag, a, b)), bits_as<T>(hn::InterleaveUpper(tag, a, b)));
  };
  Vec<T> all = zip(vector_of(0), vector_of(1));
  if constexpr (kSize<T> == 4) all = zip(bits_as<double>(all), bits_as<double>(zip(vector_of(2), vector_of(3))));
  return across_blocks(all, combine);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
