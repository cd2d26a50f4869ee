#include "backends/cpu/quantize/kernels.h"

#include <limits>

#include "backends/cpu/quantize/finish_loops.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Byte>
TILEWRIGHT_INLINE void store_clamped(Vec<std::int32_t> words, Byte* to, Whole /*extent*/) {
  store_bytes(hn::DemoteTo(hn::Rebind<Byte, Tag<std::int32_t>>(), words), to);
}

template <class Byte>
TILEWRIGHT_INLINE void store_clamped(Vec<std::int32_t> words, Byte* to, Part part) {
  Byte all[kLanes<std::int32_t>];
  store_clamped(words, all, Whole{});
  copy_few<kLanes<std::int32_t> / 2>(reinterpret_cast<const std::byte*>(all), reinterpret_cast<std::byte*>(to),
                                     part.lanes);
}

template <class Stored>
void quantize_rows(const FinishedRows& given) {
  const FinishedRows rows = given;  // Bytes that are stored could alias the original.
  const auto least = splat(rows.relu ? 0 : std::numeric_limits<std::int32_t>::min());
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
            // Adding this rounds to an integer, and leaves it in the low bits.
            const auto magic = splat(0x1.8p23F);
            const auto rounded = bits_as<std::int32_t>(hn::Clamp(scaled, splat(-256.0F), splat(255.0F)) + magic);
            store_clamped(rounded - bits_as<std::int32_t>(magic) + bits_as<std::int32_t>(entries(rows.zero_point)),
                          out, extent);
          }
        }
      });
}

Finisher find_finisher(DType result) {
  switch (result) {
    case DType::i8: return quantize_rows<std::int8_t>;
    case DType::u8: return quantize_rows<std::uint8_t>;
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
