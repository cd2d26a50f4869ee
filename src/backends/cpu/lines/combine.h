#pragma once

#include "backends/cpu/lines/tile.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// What combining starts from.
template <Combine how, class T>
TILEWRIGHT_INLINE Vec<T> neutral() {
  return splat<T>(how == Combine::smallest ? kInfinity<T> : 0);
}

template <Combine how, class V>
TILEWRIGHT_INLINE V combined(V a, V b) {
  using T = hn::TFromV<V>;
  using Bits = hwy::MakeSigned<T>;
  if constexpr (how == Combine::add) {
    return a + b;
  } else if constexpr (how == Combine::largest) {
    // Magnitudes are ordered as their bits are, with NaN above infinity.
    return bits_as<T>(hn::Max(bits_as<Bits>(a), bits_as<Bits>(b)));
  } else {
    // Adding this makes just the NaNs wrap round to negative numbers.
    const auto wrap = hn::Set(hn::RebindToUnsigned<hn::DFromV<V>>(), hwy::MantissaMask<T>());
    const auto key = [&](V value) { return bits_as<Bits>(bits_as<hwy::MakeUnsigned<T>>(value) + wrap); };
    return bits_as<T>(bits_as<hwy::MakeUnsigned<T>>(hn::Min(key(a), key(b))) - wrap);
  }
}

/// Combines any number of vectors without losing accuracy.
template <Combine how, class T>
struct RunningTotal {
  CompensatedSum<T> sum{neutral<how, T>()};

  TILEWRIGHT_INLINE void add(Vec<T> term) {
    if constexpr (how == Combine::add) {
      sum.add(term);
    } else {
      sum.rounded = combined<how>(sum.rounded, term);
    }
  }
  TILEWRIGHT_INLINE Vec<T> total() const { return how == Combine::add ? sum.total() : sum.rounded; }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
