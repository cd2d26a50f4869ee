// The fused loops for rows: vectors run along a line.
#pragma once

#include "backends/cpu/lines/fused.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class FusedRows {
 public:
  /// A row takes up to three passes: for its maximum, its totals and its results. One loop makes them for
  /// successive rows, so that memory is read and written all the while that the terms are computed.
  static void map(const LineTile& tile) {
    const F formula(tile);
    T* const kept = reinterpret_cast<T*>(tile.kept);
    const int64_t length = tile.length;
    const bool stream = tile.stream;
    CellOffsets cells(tile);
    Row current(tile, 0, F::kPerCell ? cells.next() : 0);
    V max = maximum_of(current, length);
    Summed last{current, repeated<F::kFactors>(max), nullptr};
    Summed before_last = last;
    const auto write_previous = [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const auto& [previous, factors, out] = kLag == 1 ? last : before_last;
      if constexpr (F::kScalesTerms) {
        store(load(kept + i) * factors[F::kFactors - 1], out + i, extent, stream);
      } else {
        store(formula.map(previous.at(i, extent, factors)), out + i, extent, stream);
      }
    };
    const auto pass = [&](int64_t row, auto has_previous) TILEWRIGHT_INLINE_LAMBDA {
      const Row next(tile, row + 1 < tile.count ? row + 1 : row, F::kPerCell ? cells.next() : 0);
      const V lowest = splat(kLowest<T>);
      const Held known = repeated<F::kFactors>(max);
      V next_max = lowest;
      const Totals totals = sums_along<T, kOrder, F::kTotals>(
          length, [&](Totals& sums, int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            // On Zen 5, prefetching rows that lie in the last cache cost up to a tenth.
            if (slot == 0 && stream) next.prefetch_beyond(i, kRowBytesAhead);
            if constexpr (F::kNeedsMaximum)
              next_max = max_or_second(within(extent, next.at(i, extent, known).x(), lowest), next_max);
            if constexpr (F::kScalesTerms) {
              const V term = formula.term(current.at(i, extent, known));
              if constexpr (has_previous) write_previous(i, extent);
              store(term, kept + i);
              sums[0] = sums[0] + term;
            } else {
              formula.add(sums, current.at(i, extent, known));
              if constexpr (has_previous) write_previous(i, extent);
            }
          });
      before_last = last;
      last = {current, formula.conclude(max, totals, Line{tile, row}), output_run<F>(tile, row)};
      current = next;
      if constexpr (F::kNeedsMaximum) max = hn::MaxOfLanes(Tag<T>(), next_max);
    };
    int64_t row = 0;
    for (; row < kLag && row < tile.count; ++row) pass(row, std::false_type());
    for (; row < tile.count; ++row) pass(row, std::true_type());
    for (int64_t left = kLag; left > 0; --left, before_last = last) {
      if (left <= tile.count) for_each_vector<T, kOrder>(length, write_previous);
    }
  }

  /// For a stretch of longer lines, which is in the first cache after the pass for its maximum. It leaves that
  /// maximum in the first array, and the totals in the next ones.
  static void measure(const LineTile& tile, Arrays arrays) {
    const F formula(tile);
    for (int64_t line = 0; line < tile.count; ++line) {
      const Row row(tile, line);
      const V max = maximum_of(row, tile.length);
      const Totals totals = sums_along<T, kOrder, F::kTotals>(
          tile.length, [&](Totals& sums, int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            if (slot == 0) prefetch_next_tile<F>(tile, line, i);
            formula.add(sums, row.at(i, extent, repeated<F::kFactors>(max)));
          });
      reinterpret_cast<T*>(arrays[0])[line] = hn::GetLane(max);
      unrolled<F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        reinterpret_cast<T*>(arrays[1 + i])[line] = hn::GetLane(totals[i]);
      });
    }
  }

 private:
  using T = typename F::T;
  using V = typename F::V;
  using Row = Run<F, LinesAs::rows, FactorsIn::registers>;
  using Held = typename Row::Held;
  using Totals = std::array<V, F::kTotals>;
  static constexpr LaneOrder kOrder = kFusedOrder<F>;

  /// How many rows the writing is behind the summing.
  static constexpr int64_t kLag = F::kConcludesSlowly ? 2 : 1;
  static_assert(kLag == 1 || !F::kScalesTerms, "only one row's terms are kept");

  /// A row that is yet to be written.
  struct Summed {
    Row row;
    Held factors;
    typename F::Out* out;
  };

  struct Line {
    const LineTile& tile;
    int64_t row;

    static constexpr int64_t count() { return 1; }

    template <class Other>
    TILEWRIGHT_INLINE auto sum(const Other& formula, const std::array<V, Other::kFactors>& factors) const {
      const Run<Other, LinesAs::rows, FactorsIn::registers> run(tile, row);
      return sums_along<T, kOrder, Other::kTotals>(
          tile.length, [&](auto& sums, int, int64_t i, auto extent)
                           TILEWRIGHT_INLINE_LAMBDA { formula.add(sums, run.at(i, extent, factors)); });
    }

    TILEWRIGHT_INLINE void report(std::size_t array, V value) const {
      reinterpret_cast<T*>(tile.factors.per_line[array])[row] = hn::GetLane(value);
    }
  };

  static TILEWRIGHT_INLINE V maximum_of(const Row& row, int64_t length) {
    const V lowest = splat(kLowest<T>);
    if constexpr (!F::kNeedsMaximum) return lowest;
    const auto x = [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      return within(extent, row.at(i, extent, repeated<F::kFactors>(lowest)).x(), lowest);
    };
    // Independent maxima hide the instruction's latency.
    constexpr int64_t kWays = 4;
    std::array<V, kWays> max = repeated<kWays>(lowest);
    int64_t done = 0;
    for (; done + kWays * kLanes<T> <= length; done += kWays * kLanes<T>) {
      unrolled<kWays>([&](auto way) TILEWRIGHT_INLINE_LAMBDA {
        max[way] = max_or_second(x(done + way * kLanes<T>, Whole{}), max[way]);
      });
    }
    for_each_vector<T>(length - done, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      max[0] = max_or_second(x(done + i, extent), max[0]);
    });
    return hn::MaxOfLanes(Tag<T>(), hn::Max(hn::Max(max[0], max[1]), hn::Max(max[2], max[3])));
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
