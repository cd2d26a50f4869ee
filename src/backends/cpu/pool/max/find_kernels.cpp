#include "backends/cpu/pool/max/lanes.h"
#include "backends/cpu/pool/max/rows.h"
#include "backends/cpu/pool/max/scan.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// A key came from an element, so nothing is rounded.
template <class Stored, class Key>
void keys_to_values(const std::byte* __restrict keys, std::byte* __restrict values, int64_t count) {
  const auto* const from = reinterpret_cast<const Key*>(keys);
  auto* const to = reinterpret_cast<Stored*>(values);
  if constexpr (std::is_arithmetic_v<Stored>) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Stored>(from[i]);
  } else if constexpr (std::is_same_v<Stored, BF16>) {
    for (int64_t i = 0; i < count; ++i) to[i].bits = __builtin_bit_cast(std::uint32_t, from[i]) >> 16;
  } else {
    for_each_vector<Key>(count, [&](int64_t i, auto extent)
                                    TILEWRIGHT_INLINE_LAMBDA { store(load(from + i, extent), to + i, extent); });
  }
}

template <class Stored, class Rule>
Passes passes_of() {
  Passes passes{nullptr, pool_taps<Stored, Rule>, pool_winners<Rule>};
  if constexpr (std::is_same_v<typename Rule::Key, WideKey<Stored>>) passes.rows = pool_rows<Stored, Rule>;
  return passes;
}

template <class Stored, class Key, bool indexed>
FindKernels kernels_with() {
  return {kSize<Key>, passes_of<Stored, Best<Key, indexed, false>>(),
          passes_of<Stored, Best<Key, indexed, std::is_floating_point_v<Key>>>(), scan_windows<Stored>,
          keys_to_values<Stored, Key>};
}

template <class Stored>
FindKernels kernels_of(bool indexed, bool narrow) {
  if (indexed) return kernels_with<Stored, WideKey<Stored>, true>();
  if constexpr (std::is_integral_v<Stored>) {
    if (narrow) return kernels_with<Stored, Stored, false>();
  }
  return kernels_with<Stored, WideKey<Stored>, false>();
}

FindKernels find(DType dtype, bool indexed, bool narrow) {
  const auto of = [&]<class Stored>(Stored) { return kernels_of<Stored>(indexed, narrow); };
  switch (dtype) {
    case DType::i8: return of(std::int8_t{});
    case DType::u8: return of(std::uint8_t{});
    case DType::i16: return of(std::int16_t{});
    case DType::u16: return of(std::uint16_t{});
    case DType::i32: return of(std::int32_t{});
    case DType::u32: return of(std::uint32_t{});
    case DType::i64: return of(std::int64_t{});
    case DType::u64: return of(std::uint64_t{});
    default: return with_float_type(dtype, of);
  }
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const FindKernelTable& FindKernelTable::compiled() {
  static constexpr FindKernelTable kTable{cpu::find};
  return kTable;
}
template const FindKernelTable& FindKernelTable::compiled<kIsa>();

}  // namespace tilewright::cpu
