// Loads and stores of raw bytes, at any address. None touches a byte beyond those it is asked for.
#pragma once

#include <cstring>

#include "backends/cpu/simd/simd.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <int64_t bytes = kVectorBytes>
TILEWRIGHT_INLINE Bytes<bytes> load_bytes(const void* from) {
  return hn::LoadU(Tag<std::uint8_t, bytes>(), static_cast<const std::uint8_t*>(from));
}

/// Keeps a vector that is used again in its register, where the compiler would load it for each use.
template <class T>
TILEWRIGHT_INLINE Vec<T> load_once(const void* from) {
  Vec<T> vector = bits_as<T>(load_bytes(from));
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

/// The bits at that address, in every lane.
template <class T>
TILEWRIGHT_INLINE Vec<T> splat_from(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return splat(value);
}

template <class V>
TILEWRIGHT_INLINE void store_bytes(V vector, void* to) {
  const auto bytes = bits_as<std::uint8_t>(vector);
  hn::StoreU(bytes, hn::DFromV<decltype(bytes)>(), static_cast<std::uint8_t*>(to));
}

/// `to` is aligned to the vector's size, and the rest of its line is about to be streamed too.
template <class V>
TILEWRIGHT_INLINE void stream_bytes(V vector, void* to) {
  const auto bytes = bits_as<std::uint8_t>(vector);
  const hn::DFromV<decltype(bytes)> tag;
  if constexpr (hn::MaxLanes(tag) >= kBlockBytes) {
    hn::Stream(bytes, tag, static_cast<std::uint8_t*>(to));
  } else {
    store_bytes(bytes, to);
  }
}

/// The first `count` bytes, an even number below `bytes`, then zeros. It halves the vector rather than masking,
/// since most CPUs have no masked byte loads, and some have very slow masked stores.
template <int64_t bytes>
TILEWRIGHT_INLINE Bytes<bytes> load_first_bytes(const std::byte* from, int64_t count) {
  const Tag<std::uint8_t, bytes> tag;
  if constexpr (bytes == 8) {
    std::uint32_t word = 0;
    std::uint16_t half_word = 0;
    if ((count & 4) != 0) std::memcpy(&word, from, 4);
    if ((count & 2) != 0) std::memcpy(&half_word, from + (count & 4), 2);
    return hn::BitCast(tag, hn::Set(Tag<std::uint64_t, 8>(), word | std::uint64_t{half_word} << (8 * (count & 4))));
  } else {
    constexpr int64_t kHalf = bytes / 2;
    const auto rest = load_first_bytes<kHalf>(from + (count & kHalf), count & (kHalf - 1));
    return (count & kHalf) != 0 ? hn::Combine(tag, rest, load_bytes<kHalf>(from)) : hn::ZeroExtendVector(tag, rest);
  }
}

template <int64_t bytes>
TILEWRIGHT_INLINE void store_first_bytes(Bytes<bytes> vector, std::byte* to, int64_t count) {
  if constexpr (bytes == 8) {
    const std::uint64_t word = hn::GetLane(bits_as<std::uint64_t>(vector));
    const std::uint64_t rest = word >> (8 * (count & 4));
    if ((count & 4) != 0) std::memcpy(to, &word, 4);
    if ((count & 2) != 0) std::memcpy(to + (count & 4), &rest, 2);
  } else {
    constexpr int64_t kHalf = bytes / 2;
    const Tag<std::uint8_t, kHalf> half;
    auto rest = hn::LowerHalf(half, vector);
    if ((count & kHalf) != 0) {
      store_bytes(rest, to);
      rest = hn::UpperHalf(half, vector);
    }
    store_first_bytes<kHalf>(rest, to + (count & kHalf), count & (kHalf - 1));
  }
}

/// Copies between `unit` and twice as many bytes, as two moves that may overlap.
template <int64_t unit>
TILEWRIGHT_INLINE void copy_both_ends(const std::byte* from, std::byte* to, int64_t count) {
  if constexpr (unit >= kBlockBytes && unit <= kVectorBytes) {
    store_bytes(load_bytes<unit>(from), to);
    store_bytes(load_bytes<unit>(from + count - unit), to + count - unit);
  } else {
    std::memcpy(to, from, unit);
    std::memcpy(to + count - unit, from + count - unit, unit);
  }
}

/// Copies fewer than 2 * unit bytes.
template <int64_t unit>
TILEWRIGHT_INLINE void copy_few(const std::byte* from, std::byte* to, int64_t count) {
  if (count >= unit) {
    copy_both_ends<unit>(from, to, count);
  } else if constexpr (unit > 1) {
    copy_few<unit / 2>(from, to, count);
  }
}

/// memcpy, without the call and its dispatch.
TILEWRIGHT_INLINE void copy_bytes(const std::byte* from, std::byte* to, int64_t count) {
  constexpr int64_t kPair = 2 * kVectorBytes;
  if (count < kPair) return copy_few<kVectorBytes>(from, to, count);
  for (int64_t done = 0; done < count - kPair; done += kPair)
    copy_both_ends<kVectorBytes>(from + done, to + done, kPair);
  copy_both_ends<kVectorBytes>(from + count - kPair, to + count - kPair, kPair);
}

struct Nothing {
  TILEWRIGHT_INLINE void operator()(int64_t /*offset*/) const {}
};

/// Copies with aligned or streaming stores, apart from the lines at either end that it fills only in part. Calls
/// per_line(offset) before each whole line.
template <bool stream, class PerLine = Nothing>
TILEWRIGHT_INLINE void copy_by_lines(const std::byte* from, std::byte* to, int64_t count, PerLine per_line = {}) {
  int64_t done = bytes_to_line_start(to) < count ? bytes_to_line_start(to) : count;
  if (done > 0) copy_few<kLineBytes / 2>(from, to, done);
  for (; done + kLineBytes <= count; done += kLineBytes) {
    per_line(done);
    for (int64_t i = done; i < done + kLineBytes; i += kVectorBytes) {
      stream ? stream_bytes(load_bytes(from + i), to + i) : store_bytes(load_bytes(from + i), to + i);
    }
  }
  if (done < count) copy_few<kLineBytes / 2>(from + done, to + done, count - done);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
