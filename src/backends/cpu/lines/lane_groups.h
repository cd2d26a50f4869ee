// The fused loops for dense rows whose length divides a vector's: each group of lanes holds a row, and never leaves
// the registers. They take a formula with one total, which is the sum of term(cells), and that has no use for the
// last argument of conclude().
#pragma once

#include "backends/cpu/lines/fused.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class LaneGroups {
  using T = typename F::T;
  using V = typename F::V;

 public:
  static void map(const LineTile& shared_tile) {
    const LineTile tile = shared_tile;
    const F formula(tile);
    T* const kept = reinterpret_cast<T*>(tile.kept);
    const Run<F, LinesAs::rows, FactorsIn::registers> rows(tile, 0);
    auto* const out = output_run<F>(tile, 0);
    const int64_t cells = tile.count * tile.length;
    const V lowest = splat(kLowest<T>);
    const auto at = [&](int64_t i, auto extent, V max)
                        TILEWRIGHT_INLINE_LAMBDA { return rows.at(i, extent, repeated<F::kFactors>(max)); };
    const auto max_at = [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      return across_groups(max_or_second(at(i, extent, lowest).x(), lowest), tile.length,
                           [](V a, V b) { return hn::Max(a, b); });
    };
    const auto write = [&](int64_t i, auto extent, V max, V terms) TILEWRIGHT_INLINE_LAMBDA {
      const V sum = across_groups(terms, tile.length, [](V a, V b) { return a + b; });
      const auto factors = formula.conclude(max, {sum}, nullptr);
      store(F::kScalesTerms ? terms * factors[F::kFactors - 1] : formula.map(rows.at(i, extent, factors)), out + i,
            extent, tile.stream);
    };
    if constexpr (F::kNeedsMaximum) {
      // Three passes over a tile in the first cache, since one would be too long a chain for the CPU to overlap.
      for_each_vector<T>(
          cells, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA { store(max_at(i, extent), kept + i); });
      for_each_group<T>(cells, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        prefetch_next_tile<F>(tile, 0, group.index);
        if (!tile.stream) prefetch(out + group.index, 0);
        group.each([&](int, int64_t i, auto extent)
                       TILEWRIGHT_INLINE_LAMBDA { store(formula.term(at(i, extent, load(kept + i))), kept + i); });
      });
      for_each_vector<T>(cells, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
        write(i, extent, F::kScalesTerms ? lowest : max_at(i, extent), load(kept + i));
      });
    } else {
      for_each_group<T>(cells, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        rows.prefetch_beyond(group.index, kRowBytesAhead);
        if (!tile.stream) prefetch(out + group.index, kRowBytesAhead);
        group.each([&](int, int64_t i, auto extent)
                       TILEWRIGHT_INLINE_LAMBDA { write(i, extent, lowest, formula.term(at(i, extent, lowest))); });
      });
    }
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
