// From floats to 32-bit integers, and from those to narrower ones.
#pragma once

#include <array>

#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

using Words = Vec<std::int32_t>;
inline constexpr int64_t kWordLanes = kLanes<std::int32_t>;

template <class Small>
TILEWRIGHT_INLINE void store_clamped(Words words, Small* to, Whole /*extent*/) {
  store_bytes(hn::DemoteTo(hn::Rebind<Small, Tag<std::int32_t>>(), words), to);
}

template <class Byte>
TILEWRIGHT_INLINE void store_clamped(Words words, Byte* to, Part part) {
  Byte all[kWordLanes];
  store_clamped(words, all, Whole{});
  copy_few<kWordLanes / 2>(reinterpret_cast<const std::byte*>(all), reinterpret_cast<std::byte*>(to), part.lanes);
}

/// Four vectors of words as one of bytes, which takes fewer shuffles than each on its own.
template <class Byte>
TILEWRIGHT_INLINE void store_clamped(const std::array<Words, 4>& words, Byte* to) {
  [[maybe_unused]] constexpr bool kSigned = std::is_signed_v<Byte>;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const __m512i low = _mm512_packs_epi32(words[0].raw, words[1].raw);
  const __m512i high = _mm512_packs_epi32(words[2].raw, words[3].raw);
  const Words by_block{kSigned ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high)};
  static constexpr std::int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  store_bytes(hn::TableLookupLanes(by_block, hn::SetTableIndices(Tag<std::int32_t>(), kOrder)), to);
#elif HWY_TARGET == HWY_AVX2
  const __m256i low = _mm256_packs_epi32(words[0].raw, words[1].raw);
  const __m256i high = _mm256_packs_epi32(words[2].raw, words[3].raw);
  const Words by_block{kSigned ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high)};
  static constexpr std::int32_t kOrder[] = {0, 4, 1, 5, 2, 6, 3, 7};
  store_bytes(hn::TableLookupLanes(by_block, hn::SetTableIndices(Tag<std::int32_t>(), kOrder)), to);
#else
  unrolled<4>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { store_clamped(words[i], to + i * kWordLanes, Whole{}); });
#endif
}

/// For floats within the range of int32. On x86, Highway's conversion spends further instructions on overflow.
TILEWRIGHT_INLINE Words truncate_in_range(Vec<float> value) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Words{_mm512_cvttps_epi32(value.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Words{_mm256_cvttps_epi32(value.raw)};
#else
  return hn::ConvertTo(Tag<std::int32_t>(), value);
#endif
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
