#include "backends/cpu/quantize/kernels.h"

#include <array>
#include <limits>

#include "backends/cpu/quantize/finish_loops.h"
#include "backends/cpu/simd/words.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

TILEWRIGHT_INLINE Words least_sum(const FinishedRows& rows) {
  return splat(rows.relu ? 0 : std::numeric_limits<std::int32_t>::min());
}

/// A byte's value before it is clamped to its type.
TILEWRIGHT_INLINE Words rounded(Vec<float> scaled, Words zero_point) {
  const Vec<float> clamped = hn::Clamp(scaled, splat(-256.0F), splat(255.0F));
  // On x86, Highway's conversion spends further instructions on overflow.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Words{_mm512_cvtps_epi32(clamped.raw)} + zero_point;
#elif HWY_TARGET == HWY_AVX2
  return Words{_mm256_cvtps_epi32(clamped.raw)} + zero_point;
#else
  return hn::NearestInt(clamped) + zero_point;
#endif
}

template <class Stored>
void quantize_rows(const FinishedRows& given) {
  const FinishedRows rows = given;  // Bytes that are stored could alias the original.
  const Words least = least_sum(rows);
  for_each_finished<float, Stored>(
      rows, [&](auto bits, Stored* out, auto extent, auto entries) TILEWRIGHT_INLINE_LAMBDA {
        auto sums = bits_as<std::int32_t>(bits);
        if (rows.bias != nullptr) sums += bits_as<std::int32_t>(entries(rows.bias));
        sums = hn::Max(sums, least);
        if constexpr (std::is_same_v<Stored, std::int32_t>) {
          store(bits_as<float>(sums), reinterpret_cast<float*>(out), extent);
        } else {
          const auto scaled = hn::ConvertTo(Tag<float>(), sums) * entries(rows.scale);
          if constexpr (std::is_same_v<Stored, float>) {
            store(scaled, out, extent);
          } else if constexpr (std::is_same_v<Stored, F16>) {
            store(hn::Clamp(scaled, splat(-65504.0F), splat(65504.0F)), out, extent);
          } else {
            store_clamped(rounded(scaled, bits_as<std::int32_t>(entries(rows.zero_point))), out, extent);
          }
        }
      });
}

/// Rows that are whole vectors of bytes.
template <class Byte, bool channels_along_rows>
void quantize_to_vectors(const FinishedRows& given, int64_t count) {
  const FinishedRows rows = given;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const std::byte* const sums = rows.sums + row * rows.sum_pitch;
    Byte* const out = reinterpret_cast<Byte*>(rows.out + row * rows.out_pitch);
    const int64_t channel = rows.first_channel + row * rows.channels_per_row;
    for (int64_t i = 0; i < count; i += kVectorBytes) {
      const auto entries = [&](const void* array, int vector) TILEWRIGHT_INLINE_LAMBDA {
        const auto* const entry = static_cast<const std::int32_t*>(array) + channel;
        return channels_along_rows ? bits_as<std::int32_t>(load_bytes(entry + i + vector * kWordLanes))
                                   : splat_from<std::int32_t>(entry);
      };
      std::array<Words, 4> words;
      unrolled<4>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        words[v] = bits_as<std::int32_t>(load_bytes(sums + i * kSize<std::int32_t> + v * kVectorBytes));
      });
      if (rows.bias != nullptr)
        unrolled<4>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { words[v] += entries(rows.bias, v); });
      if (rows.relu) unrolled<4>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { words[v] = hn::Max(words[v], splat(0)); });
      unrolled<4>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        const auto sum = hn::ConvertTo(Tag<float>(), words[v]);
        words[v] = rounded(sum * bits_as<float>(entries(rows.scale, v)), entries(rows.zero_point, v));
      });
      store_clamped(words, out + i);
    }
  }
}

template <class Byte>
void quantize_to_bytes(const FinishedRows& rows) {
  const int64_t whole = rows.count / kVectorBytes * kVectorBytes;
  (rows.channels_along_rows ? quantize_to_vectors<Byte, true> : quantize_to_vectors<Byte, false>)(rows, whole);
  if (whole == rows.count) return;
  FinishedRows rest = rows;
  rest.sums += whole * kSize<std::int32_t>;
  rest.out += whole;
  rest.count -= whole;
  if (rows.channels_along_rows) rest.first_channel += whole;
  quantize_rows<Byte>(rest);
}

Finisher find_finisher(DType result) {
  switch (result) {
    case DType::i8: return quantize_to_bytes<std::int8_t>;
    case DType::u8: return quantize_to_bytes<std::uint8_t>;
    case DType::f16: return quantize_rows<F16>;
    case DType::f32: return quantize_rows<float>;
    default: return quantize_rows<std::int32_t>;
  }
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const QuantizeKernels& QuantizeKernels::compiled() {
  static constexpr QuantizeKernels kTable{find_finisher};
  return kTable;
}
template const QuantizeKernels& QuantizeKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
