// Dense rows whose length divides a vector's: each group of lanes holds a row, and never leaves the registers.
#pragma once

#include "backends/cpu/softmax/formulas.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class LaneGroups {
  using T = typename F::T;
  using V = typename F::V;

 public:
  /// Three passes over a panel in the first cache, since one would be too long a chain for the CPU to overlap.
  static void whole(const Panel& panel, Statistics /*scratch*/, std::byte* kept_bytes) {
    T* const kept = reinterpret_cast<T*>(kept_bytes);
    const PanelRow<F> rows(panel, 0);
    const int64_t length = panel.length;
    const int64_t cells = panel.count * length;
    const Masked masked = panel.masked;
    const std::byte* const next_in = panel.operands[kIn].ahead;
    const bool stream = streams<F>(panel, cells);
    const auto max_at = [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const V lowest = splat(kLowest<T>);

      return across_groups(max_or_second(load(rows.x + i, extent), lowest), length,
                           [](V a, V b) { return hn::Max(a, b); });
    };
    const auto sum_of = [&](V terms) TILEWRIGHT_INLINE_LAMBDA {
      return across_groups(terms, length, [](V a, V b) { return a + b; });
    };
    if constexpr (!F::kShifts) {
      // A gradient's chain is short.
      return for_each_group<T>(cells, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        rows.fetch_ahead(group.index);
        if (!stream) prefetch(rows.out + group.index, kRowBytesAhead);
        group.each([&](int, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
          const V unused = splat<T>(0);
          store(rows.result(i, extent, unused, sum_of(rows.term(i, extent, unused))), rows.out + i, extent, stream);
        });
      });
    }
    for_each_vector<T>(
        cells, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA { store(max_at(i, extent), kept + i); });
    for_each_group<T>(cells, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
      prefetch(next_in, group.index * kSize<typename F::In>);
      if (!stream) prefetch(rows.out + group.index, 0);
      group.each([&](int, int64_t i, auto extent)
                     TILEWRIGHT_INLINE_LAMBDA { store(rows.term(i, extent, load(kept + i)), kept + i); });
    });
    for_each_vector<T>(cells, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const V terms = load(kept + i);
      const V factor = F::factor(sum_of(terms), masked);
      store(F::kScalesTerms ? terms * factor : rows.result(i, extent, max_at(i, extent), factor), rows.out + i,
            extent, stream);
    });
  }

 private:
  /// Gives every lane the combination of its group of `size` lanes.
  template <class Combine>
  static TILEWRIGHT_INLINE V across_groups(V value, int64_t size, Combine combine) {
    constexpr int64_t kPerBlock = kBlockBytes / kSize<T>;
    const Tag<T> tag;
    if (size >= 2) value = combine(value, hn::Reverse2(tag, value));
    if constexpr (kPerBlock == 4) {
      if (size >= 4) value = combine(value, hn::Shuffle1032(value));
    }
    if (size >= 2 * kPerBlock) value = combine(value, hn::SwapAdjacentBlocks(value));
    if (kLanes<T> >= 4 * kPerBlock && size >= 4 * kPerBlock) value = combine(value, hn::ReverseBlocks(tag, value));
    return value;
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
