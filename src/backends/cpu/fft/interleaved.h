// Between a point and the adjacent pairs that a tensor holds.
#pragma once

#include "backends/cpu/fft/complex.h"
#include "backends/cpu/simd/floats.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// The numbers in a block.
template <class T>
inline constexpr int kSide = kBlockBytes / kSize<T>;

/// A column's items lie far apart, where no hardware prefetcher follows.
inline constexpr int64_t kItemsAhead = 8;

/// On AVX2 the loads put the halves of vectors in order, which a shuffle would do slowly.
template <class T>
TILEWRIGHT_INLINE Complex<T> load_interleaved(const T* from) {
  const auto [re, im] = kIsa == InstructionSet::avx2
                            ? split_pairs(bits_as<T>(gather_blocks(from, kLanes<T>)),
                                          bits_as<T>(gather_blocks(from + kSide<T>, kLanes<T>)))
                            : split_pairs(load(from), load(from + kLanes<T>));
  return {re, im};
}

template <class T>
TILEWRIGHT_INLINE void store_interleaved(const Complex<T>& value, T* to) {
  const auto [low, high] = join_pairs(value.re, value.im);
  const bool by_halves = kIsa == InstructionSet::avx2;
  store(by_halves ? hn::ConcatLowerLower(Tag<T>(), high, low) : low, to);
  store(by_halves ? hn::ConcatUpperUpper(Tag<T>(), high, low) : high, to + kLanes<T>);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
