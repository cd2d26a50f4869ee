#pragma once

#include "backends/cpu/lines/tile.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// What combining starts from.
template <Combine how, class T>
TILEWRIGHT_INLINE Vec<T> neutral() {
  if constexpr (how == Combine::maximum) return splat(-kInfinity<T>);
  return splat<T>(how == Combine::smallest || how == Combine::minimum ? kInfinity<T> : 0);
}

template <Combine how, class V>
TILEWRIGHT_INLINE V combined(V a, V b) {
  using T = hn::TFromV<V>;
  using Bits = hwy::MakeSigned<T>;
  if constexpr (how == Combine::add) {
    return a + b;
  } else if constexpr (how == Combine::maximum || how == Combine::minimum) {
    // On x86 these give their second operand if either is NaN, and on Arm they give the NaN.
    return hn::IfThenElse(hn::IsNaN(b), b, how == Combine::maximum ? hn::Max(b, a) : hn::Min(b, a));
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

/// Calls add(sums, slot, index, extent) for the vectors of [0, count), and returns each of the sums in every lane.
/// The order depends on count alone.
template <class T, LaneOrder order, std::size_t totals, class Add>
TILEWRIGHT_INLINE std::array<Vec<T>, totals> sums_along(int64_t count, Add add) {
  using Sums = std::array<Vec<T>, totals>;
  constexpr int64_t kPair = 2 * kLanes<T>;
  // Plain additions in a row before they are compensated: each may lose half an ulp of the sum.
  constexpr int64_t kChain = 16;
  Sums zeros;
  unrolled<totals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { zeros[i] = splat<T>(0); });
  std::array<Sums, 2> chains{zeros, zeros};
  const auto add_group = [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
    group.each([&](int slot, int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      Sums with = chains[slot];
      add(with, slot, index, extent);
      unrolled<totals>(
          [&](auto i) TILEWRIGHT_INLINE_LAMBDA { chains[slot][i] = within(extent, with[i], chains[slot][i]); });
    });
  };
  const int64_t paired = count / kPair * kPair;
  std::array<CompensatedSum<T>, totals> running;
  for (int64_t index = 0;;) {
    const int64_t end = paired - index < kChain * kPair ? paired : index + kChain * kPair;
    for (; index < end; index += kPair) add_group(TwoVectors<T, order>{index});
    if (index == paired) break;
    unrolled<totals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { running[i].add(chains[0][i] + chains[1][i]); });
    chains = {zeros, zeros};
  }
  for_each_leftover<T>(paired, count, add_group);
  Sums sums;
  unrolled<totals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    sums[i] = chains[0][i] + chains[1][i];
    if (paired > kChain * kPair) {
      running[i].add(sums[i]);
      sums[i] = running[i].total();
    }
    sums[i] = hn::SumOfLanes(Tag<T>(), sums[i]);
  });
  return sums;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
