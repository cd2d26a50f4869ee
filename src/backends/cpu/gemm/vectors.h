// What the GEMM kernels share: the last vector of a row, and a hold on the order of instructions.
#pragma once

#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Loads and stores from one lane to a whole vector, and touches no memory beyond them. AVX-512 does that with a
/// mask at the price of a whole vector, and the other instruction sets piece by piece.
template <class Stored>
class Ragged {
 public:
  using V = Vec<Wide<Stored>>;

  TILEWRIGHT_INLINE explicit Ragged(int64_t lanes)
      : lanes_(lanes), mask_(hn::FirstN(BitsTag(), static_cast<std::size_t>(lanes))) {}

  /// The other lanes are zeros.
  TILEWRIGHT_INLINE V load(const std::byte* from) const {
    if constexpr (kIsa == InstructionSet::avx512) {
      const auto bits = hn::MaskedLoad(mask_, BitsTag(), reinterpret_cast<const Bits*>(from));
      return widen<Stored>(bits_as<std::uint8_t>(bits));
    } else {
      return widen<Stored>(is_whole() ? load_bytes<kBytes>(from)
                                      : load_first_bytes<kBytes>(from, lanes_ * kSize<Stored>));
    }
  }

  TILEWRIGHT_INLINE void store(V value, std::byte* to) const {
    if constexpr (kIsa == InstructionSet::avx512) {
      hn::BlendedStore(bits_as<Bits>(narrow<Stored>(value)), mask_, BitsTag(), reinterpret_cast<Bits*>(to));
    } else if (is_whole()) {
      store_bytes(narrow<Stored>(value), to);
    } else {
      store_first_bytes<kBytes>(narrow<Stored>(value), to, lanes_ * kSize<Stored>);
    }
  }

 private:
  static constexpr int64_t kBytes = kStoredBytes<Stored>;
  using Bits = hwy::UnsignedFromSize<sizeof(Stored)>;
  using BitsTag = Tag<Bits, kBytes>;

  TILEWRIGHT_INLINE bool is_whole() const { return lanes_ == kLanes<Wide<Stored>>; }

  int64_t lanes_;
  hn::Mask<BitsTag> mask_;
};

/// A whole vector, with the interface of a Ragged.
template <class Stored>
struct Unragged {
  using V = Vec<Wide<Stored>>;

  TILEWRIGHT_INLINE V load(const std::byte* from) const {
    return widen<Stored>(load_bytes<kStoredBytes<Stored>>(from));
  }
  TILEWRIGHT_INLINE void store(V value, std::byte* to) const { store_bytes(narrow<Stored>(value), to); }
};

/// Holds the compiler to the order of the source. Otherwise it puts off some multiply-adds until it has no
/// registers left for the accumulators.
template <class V>
TILEWRIGHT_INLINE V pinned(V vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#endif
  return vector;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
