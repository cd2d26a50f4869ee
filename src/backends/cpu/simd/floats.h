// Loads and stores of floats: 16-bit types are widened in registers, and rounded once, to nearest even. Each takes
// an extent, which says what part of a vector is meant: see loops.h.
#pragma once

#include <type_traits>

#include "backends/cpu/simd/bytes.h"
#include "tilewright/dtype.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

struct F16 {
  std::uint16_t bits;
};
struct BF16 {
  std::uint16_t bits;
};

/// Calls visit with a value of the type that stores f16, bf16, f32 or f64.
template <class Visit>
TILEWRIGHT_INLINE auto with_float_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::f16: return visit(F16{});
    case DType::bf16: return visit(BF16{});
    case DType::f32: return visit(float{});
    default: return visit(double{});
  }
}

/// The type that arithmetic on a stored type is done in.
template <class Stored>
using Wide = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

/// What a vector's worth of a stored type takes in memory.
template <class Stored>
inline constexpr int64_t kStoredBytes = kLanes<Wide<Stored>> * kSize<Stored>;

using Halves = Vec<std::uint16_t, kVectorBytes / 2>;

TILEWRIGHT_INLINE Vec<std::int32_t> extend(Halves halves) { return hn::PromoteTo(Tag<std::int32_t>(), halves); }
TILEWRIGHT_INLINE Halves pack(Vec<std::int32_t> words) { return hn::DemoteTo(hn::DFromV<Halves>(), words); }

// f16 and f32 differ by 13 fraction bits, and by this in their exponents' bias.
inline constexpr std::int32_t kF16Rebias = (127 - 15) << 23;

template <class Stored>
TILEWRIGHT_INLINE Vec<Wide<Stored>> widen(Bytes<kStoredBytes<Stored>> stored) {
  if constexpr (std::is_floating_point_v<Stored>) {
    return bits_as<Stored>(stored);
  } else if constexpr (std::is_same_v<Stored, BF16>) {
    return bits_as<float>(hn::ShiftLeft<16>(extend(bits_as<std::uint16_t>(stored))));
  } else if constexpr (kIsa != InstructionSet::sse4) {
    return hn::PromoteTo(Tag<float>(), bits_as<hwy::float16_t>(stored));
  } else {
    // Without F16C, Highway 1.0 mistakes infinities and NaN for numbers.
    const auto bits = extend(bits_as<std::uint16_t>(stored));
    const auto magnitude = bits & splat(0x7FFF);
    const auto rebias = hn::IfThenElse(magnitude > splat(0x7BFF), splat(2 * kF16Rebias), splat(kF16Rebias));
    const auto subnormal = bits_as<std::int32_t>(hn::ConvertTo(Tag<float>(), magnitude) * splat(0x1p-24F));
    const auto value = hn::IfThenElse(magnitude < splat(0x400), subnormal, hn::ShiftLeft<13>(magnitude) + rebias);
    return bits_as<float>(value | hn::ShiftLeft<16>(bits ^ magnitude));
  }
}

/// Drops the low bits of each word, rounding to nearest even.
template <int dropped>
TILEWRIGHT_INLINE Vec<std::int32_t> round_off(Vec<std::int32_t> words) {
  const auto bits = bits_as<std::uint32_t>(words);
  const auto odd = hn::ShiftRight<dropped>(bits) & splat(1U);
  return bits_as<std::int32_t>(hn::ShiftRight<dropped>(bits + splat((1U << (dropped - 1)) - 1) + odd));
}

template <class Stored>
TILEWRIGHT_INLINE Bytes<kStoredBytes<Stored>> narrow(Vec<Wide<Stored>> value) {
  if constexpr (std::is_floating_point_v<Stored>) {
    return bits_as<std::uint8_t>(value);
  } else if constexpr (std::is_same_v<Stored, BF16>) {
    // Rounding could carry a NaN's payload into its sign, or leave an infinity.
    const auto tidy = hn::IfThenElse(hn::IsNaN(value), bits_as<float>(splat(0x7FC00000)), value);
    return bits_as<std::uint8_t>(pack(round_off<16>(bits_as<std::int32_t>(tidy))));
  } else if constexpr (kIsa != InstructionSet::sse4) {
    return bits_as<std::uint8_t>(hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<float>>(), value));
  } else {
    const auto magnitude = bits_as<std::int32_t>(hn::Abs(value));
    const auto normal = hn::Min(round_off<13>(magnitude - splat(kF16Rebias)), splat(0x7C00));
    const auto subnormal = hn::NearestInt(hn::Abs(value) * splat(0x1p24F));
    auto bits = hn::IfThenElse(magnitude < splat(kF16Rebias + (1 << 23)), subnormal, normal);
    bits = hn::IfThenElse(magnitude > splat(0x7F800000), splat(0x7E00), bits);
    return bits_as<std::uint8_t>(pack(bits | (hn::ShiftRight<16>(bits_as<std::int32_t>(value)) & splat(0x8000))));
  }
}

/// A full vector.
struct Whole {};
/// Its first few lanes. The others load as zero.
struct Part {
  int64_t lanes;
};

template <class Stored>
TILEWRIGHT_INLINE Vec<Wide<Stored>> load(const Stored* from, Whole /*extent*/ = {}) {
  return widen<Stored>(load_bytes<kStoredBytes<Stored>>(from));
}

template <class Stored>
TILEWRIGHT_INLINE Vec<Wide<Stored>> load(const Stored* from, Part part) {
  return widen<Stored>(
      load_first_bytes<kStoredBytes<Stored>>(reinterpret_cast<const std::byte*>(from), part.lanes * kSize<Stored>));
}

/// To stream, the vector must be part of a run of whole, aligned lines.
template <class Stored>
TILEWRIGHT_INLINE void store(Vec<Wide<Stored>> value, Stored* to, Whole /*extent*/ = {}, bool stream = false) {
  const auto stored = narrow<Stored>(value);
  stream ? stream_bytes(stored, to) : store_bytes(stored, to);
}

template <class Stored>
TILEWRIGHT_INLINE void store(Vec<Wide<Stored>> value, Stored* to, Part part, bool /*stream*/ = false) {
  store_first_bytes<kStoredBytes<Stored>>(narrow<Stored>(value), reinterpret_cast<std::byte*>(to),
                                          part.lanes * kSize<Stored>);
}

/// Two full vectors in a row, which share the even and the odd elements of twice their length of bf16. That needs
/// no shuffles, and rounds both at once. It is for loops that do not care which lane an element is in, and whose
/// NaNs come from bf16 inputs or from arithmetic: those have no low bits that could round up.
struct EvenLanes : Whole {
  Vec<float>* pending;  ///< Where a result waits for its other half.
};
struct OddLanes : Whole {
  const Vec<float>* pending;
};

TILEWRIGHT_INLINE Vec<float> load(const BF16* from, EvenLanes /*extent*/) {
  return bits_as<float>(hn::ShiftLeft<16>(bits_as<std::uint32_t>(load_bytes(from))));
}

TILEWRIGHT_INLINE Vec<float> load(const BF16* from, OddLanes /*extent*/) {
  return bits_as<float>(bits_as<std::uint32_t>(load_bytes(from - kLanes<float>)) & splat(0xFFFF0000U));
}

TILEWRIGHT_INLINE void store(Vec<float> value, BF16* /*to*/, EvenLanes extent, bool /*stream*/) {
  *extent.pending = value;
}

/// The bf16 nearest to each, interleaved.
TILEWRIGHT_INLINE Vec<std::uint16_t> round_pairs(Vec<float> evens, Vec<float> odds) {
  const auto even = bits_as<std::uint32_t>(evens);
  const auto odd = bits_as<std::uint32_t>(odds);
  const auto kept = hn::OddEven(bits_as<std::uint16_t>(odd), bits_as<std::uint16_t>(hn::ShiftRight<16>(even)));
  const auto dropped = hn::OddEven(bits_as<std::uint16_t>(hn::ShiftLeft<16>(odd)), bits_as<std::uint16_t>(even));
  // The top bit stays set if more than half is dropped, or exactly half from an odd number.
  return kept + hn::ShiftRight<15>(hn::SaturatedSub(dropped, hn::AndNot(kept, splat<std::uint16_t>(1))));
}

/// The same, with all of the first vector before the second.
TILEWRIGHT_INLINE Vec<std::uint16_t> round_in_order(Vec<float> first, Vec<float> second) {
#if HWY_TARGET == HWY_AVX2
  const auto packed = _mm256_packus_epi32(round_off<16>(bits_as<std::int32_t>(first)).raw,
                                          round_off<16>(bits_as<std::int32_t>(second)).raw);
  return Vec<std::uint16_t>{_mm256_permute4x64_epi64(packed, 0xD8)};
#else
  const Tag<float> tag;
  return round_pairs(hn::ConcatEven(tag, second, first), hn::ConcatOdd(tag, second, first));
#endif
}

TILEWRIGHT_INLINE void store(Vec<float> value, BF16* to, OddLanes extent, bool stream) {
  const auto rounded = round_pairs(*extent.pending, value);
  stream ? stream_bytes(rounded, to - kLanes<float>) : store_bytes(rounded, to - kLanes<float>);
}

/// Stores two vectors in a row, or if `even_odd`, interleaved as bf16. As for those, a NaN must have no low bits.
template <bool even_odd, class Stored>
TILEWRIGHT_INLINE void store_tidy_pair(Vec<Wide<Stored>> first, Vec<Wide<Stored>> second, Stored* to, bool stream) {
  if constexpr (std::is_same_v<Stored, BF16>) {
    const auto rounded = even_odd ? round_pairs(first, second) : round_in_order(first, second);
    stream ? stream_bytes(rounded, to) : store_bytes(rounded, to);
  } else {
    store(first, to, Whole{}, stream);
    store(second, to + kLanes<Wide<Stored>>, Whole{}, stream);
  }
}

/// One vector, with the same bits.
template <class Stored>
TILEWRIGHT_INLINE void store_tidy(Vec<Wide<Stored>> value, Stored* to) {
  if constexpr (std::is_same_v<Stored, BF16>) {
    store_bytes(pack(round_off<16>(bits_as<std::int32_t>(value))), to);
  } else {
    store(value, to);
  }
}

/// `value`, with `otherwise` in the lanes beyond the extent.
template <class V>
TILEWRIGHT_INLINE V within(Whole /*extent*/, V value, V /*otherwise*/) {
  return value;
}

template <class V>
TILEWRIGHT_INLINE V within(Part part, V value, V otherwise) {
  return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), static_cast<std::size_t>(part.lanes)), value, otherwise);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
