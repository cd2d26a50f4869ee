#pragma once

#include <array>

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// A vector whose 16-byte blocks are loaded from `step` elements apart.
template <int64_t width = kVectorBytes>
TILEWRIGHT_INLINE Bytes<width> gather_blocks(const auto* from, int64_t step) {
  if constexpr (width == kBlockBytes) {
    return load_bytes<width>(from);
  } else {
    return hn::Combine(Tag<std::uint8_t, width>(),
                       gather_blocks<width / 2>(from + width / 2 / kBlockBytes * step, step),
                       gather_blocks<width / 2>(from, step));
  }
}

/// Stores each 16-byte block of the vector at place_of(its number).
template <int first = 0, class V>
TILEWRIGHT_INLINE void scatter_blocks(V vector, auto place_of) {
  constexpr int kBlocks = hn::MaxLanes(hn::DFromV<V>()) * sizeof(hn::TFromV<V>) / kBlockBytes;
  if constexpr (kBlocks == 1) {
    store_bytes(vector, place_of(first));
  } else {
    const hn::Half<hn::DFromV<V>> half;
    scatter_blocks<first>(hn::LowerHalf(half, vector), place_of);
    scatter_blocks<first + kBlocks / 2>(hn::UpperHalf(half, vector), place_of);
  }
}

template <class V>
struct EvenAndOdd {
  V even;
  V odd;
};

/// The even and the odd lanes of two vectors in a row. Moving lanes across AVX2's halves is slow, so it is left to
/// in_order_after_split, which what is made of them needs only once. That is its own inverse.
template <class V>
TILEWRIGHT_INLINE EvenAndOdd<V> split_pairs(V low, V high) {
  const hn::DFromV<V> tag;
#if HWY_TARGET == HWY_AVX2
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    return {hn::InterleaveLower(tag, low, high), hn::InterleaveUpper(tag, low, high)};
  } else {
    const auto a = bits_as<float>(low).raw;
    const auto b = bits_as<float>(high).raw;
    return {hn::BitCast(tag, Vec<float>{_mm256_shuffle_ps(a, b, 0x88)}),
            hn::BitCast(tag, Vec<float>{_mm256_shuffle_ps(a, b, 0xDD)})};
  }
#else
  return {hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low)};
#endif
}

/// The same, for each 16-byte block on its own.
template <class V>
TILEWRIGHT_INLINE EvenAndOdd<V> split_pairs_in_blocks(V low, V high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    return {hn::InterleaveLower(hn::DFromV<V>(), low, high), hn::InterleaveUpper(hn::DFromV<V>(), low, high)};
  } else {
    return {V{_mm512_shuffle_ps(low.raw, high.raw, 0x88)}, V{_mm512_shuffle_ps(low.raw, high.raw, 0xDD)}};
  }
#else
  return split_pairs(low, high);
#endif
}

template <class V>
TILEWRIGHT_INLINE V in_order_after_split(V vector) {
#if HWY_TARGET == HWY_AVX2
  return hn::BitCast(hn::DFromV<V>(), Vec<int64_t>{_mm256_permute4x64_epi64(bits_as<int64_t>(vector).raw, 0xD8)});
#else
  return vector;
#endif
}

/// The even and the odd blocks of two vectors in a row.
template <class V>
TILEWRIGHT_INLINE EvenAndOdd<V> split_blocks(V low, V high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const __m512i a = bits_as<std::uint8_t>(low).raw;
  const __m512i b = bits_as<std::uint8_t>(high).raw;
  return {hn::BitCast(hn::DFromV<V>(), Bytes<>{_mm512_shuffle_i32x4(a, b, 0x88)}),
          hn::BitCast(hn::DFromV<V>(), Bytes<>{_mm512_shuffle_i32x4(a, b, 0xDD)})};
#else
  return {hn::ConcatLowerLower(hn::DFromV<V>(), high, low), hn::ConcatUpperUpper(hn::DFromV<V>(), high, low)};
#endif
}

/// The inverse of split_pairs.
template <class V>
TILEWRIGHT_INLINE std::array<V, 2> join_pairs(V even, V odd) {
  const hn::DFromV<V> tag;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // Highway's StoreInterleaved2 takes three times as many shuffles.
  const auto half = [&](int first) TILEWRIGHT_INLINE_LAMBDA {
    const __m512i a = bits_as<std::uint8_t>(even).raw;
    const __m512i b = bits_as<std::uint8_t>(odd).raw;
    if constexpr (sizeof(hn::TFromV<V>) == 8) {
      const __m512i lanes = _mm512_add_epi64(_mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), _mm512_set1_epi64(first));
      return hn::BitCast(tag, Bytes<>{_mm512_permutex2var_epi64(a, lanes, b)});
    } else {
      static_assert(sizeof(hn::TFromV<V>) == 4);
      const __m512i lanes = _mm512_add_epi32(
          _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), _mm512_set1_epi32(first));
      return hn::BitCast(tag, Bytes<>{_mm512_permutex2var_epi32(a, lanes, b)});
    }
  };
  return {half(0), half(hn::MaxLanes(tag) / 2)};
#else
  return {hn::InterleaveLower(tag, even, odd), hn::InterleaveUpper(tag, even, odd)};
#endif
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
