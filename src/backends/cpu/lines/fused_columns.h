// The fused loops for columns: each lane of a vector belongs to a line of its own, so nothing is ever summed across
// lanes. They copy the tile: as far as the compiler knows, the stores could change the original.
#pragma once

#include "backends/cpu/lines/entries.h"
#include "backends/cpu/lines/fused.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class FusedColumns {
 public:
  static void map(const LineTile& tile) {
    static_assert(F::kFactors + 2 * F::kTotals <= kFusedArrays);
    const F formula(tile);
    const Arrays factors = tile.scratch;
    const Arrays totals = factors.from_array(F::kFactors);
    if constexpr (F::kNeedsMaximum) find_maxima(tile, factors);
    find_totals<F, F::kNeedsMaximum ? 1 : 0, F::kScalesTerms>(tile, formula, factors, totals);
    for_each_entry<T>(factors, tile.count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const auto found = formula.conclude(F::kNeedsMaximum ? at.get(0) : splat<T>(0),
                                          entries<F::kTotals>(totals, at.index), Lines{tile, at.index});
      unrolled<F::kFactors>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { at.set(i, found[i]); });
    });
    write_results(tile, factors);
  }

  /// For a stretch of longer lines. It leaves their maxima in the first array and the totals in the next ones, and
  /// overwrites as many arrays after those.
  static void measure(const LineTile& tile, Arrays arrays) {
    if constexpr (F::kNeedsMaximum) find_maxima(tile, arrays);
    find_totals<F, F::kNeedsMaximum ? 1 : 0, false>(tile, F(tile), arrays, arrays.from_array(1));
  }

 private:
  using T = typename F::T;
  using V = typename F::V;
  template <class Formula>
  using Row = Run<Formula, LinesAs::columns, FactorsIn::registers>;
  static constexpr LaneOrder kOrder = kFusedOrder<F>;

  // Rows that are combined in registers before the arrays are updated. A step uses up a cache line of f32, but only
  // half of one of a 16-bit type, and rows a power of two apart share a set of an eight-way cache.
  static constexpr int64_t kBand = kSize<typename F::Stored> == 2 ? 8 : 16;

  /// One vector of columns.
  struct Lines {
    const LineTile& tile;
    int64_t first;

    TILEWRIGHT_INLINE int64_t count() const {
      return tile.count - first < kLanes<T> ? tile.count - first : kLanes<T>;
    }

    template <class Other>
    TILEWRIGHT_INLINE auto sum(const Other& formula, const std::array<V, Other::kFactors>& factors) const {
      static_assert(kOrder == LaneOrder::natural, "the lanes must be adjacent columns");
      LineTile part = tile;
      part.count = count();
      unrolled<F::kInputs>([&](auto input) TILEWRIGHT_INLINE_LAMBDA {
        part.data[kIn + input] += first * kSize<typename F::Stored>;
      });
      std::array<V, Other::kFactors + 2 * Other::kTotals> memory;
      unrolled<Other::kFactors>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { memory[i] = factors[i]; });
      const Arrays arrays{reinterpret_cast<std::byte*>(memory.data()), kVectorBytes};
      find_totals<Other, Other::kFactors, false>(part, formula, arrays, arrays.from_array(Other::kFactors));
      return entries<Other::kTotals>(arrays.from_array(Other::kFactors), 0);
    }

    TILEWRIGHT_INLINE void report(std::size_t array, V value) const {
      Entries<T>{tile.factors.per_line, first}.set(array, value);
    }
  };

  /// A vector of each of the first `loaded` arrays, and then zeros.
  template <std::size_t count, std::size_t loaded = count>
  static TILEWRIGHT_INLINE std::array<V, count> entries(Arrays arrays, int64_t index) {
    std::array<V, count> all = repeated<count>(splat<T>(0));
    unrolled<loaded>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { all[i] = Entries<T>{arrays, index}.get(i); });
    return all;
  }

  static TILEWRIGHT_INLINE int64_t band_end(const LineTile& tile, int64_t first) {
    return first + kBand < tile.length ? first + kBand : tile.length;
  }
  static TILEWRIGHT_INLINE T* kept_row(const LineTile& tile, int64_t row) {
    return reinterpret_cast<T*>(tile.kept) + row * round_up(tile.count, kLanes<T>);
  }

  static void find_maxima(const LineTile& shared_tile, Arrays maxima) {
    const LineTile tile = shared_tile;
    const auto unknown = repeated<F::kFactors>(splat<T>(0));
    for (int64_t first = 0; first < tile.length; first += kBand) {
      const int64_t end = band_end(tile, first);
      for_each_group<T, kOrder>(tile.count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        std::array<V, 2> max;
        group.each([&](int slot, int64_t i, auto) TILEWRIGHT_INLINE_LAMBDA {
          max[slot] = first == 0 ? splat(kLowest<T>) : Entries<T>{maxima, i}.get(0);
        });
        for (int64_t row = first; row < end; ++row) {
          group.each([&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            max[slot] = max_or_second(Row<F>(tile, row).at(i, extent, unknown).x(), max[slot]);
          });
        }
        group.each([&](int slot, int64_t i, auto)
                       TILEWRIGHT_INLINE_LAMBDA { Entries<T>{maxima, i}.set(0, max[slot]); });
      });
    }
  }

  /// The first `known` factors are in their arrays. The totals' rounding errors go in the arrays after the totals.
  template <class Formula, std::size_t known, bool keeps>
  static void find_totals(const LineTile& shared_tile, const Formula formula, Arrays factors, Arrays totals) {
    constexpr std::size_t kTotals = Formula::kTotals;
    const LineTile tile = shared_tile;
    const bool fetches_output = keeps && !tile.stream;
    for (int64_t first = 0; first < tile.length; first += kBand) {
      const int64_t end = band_end(tile, first);
      for_each_group<T, kOrder>(tile.count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        std::array<std::array<V, kTotals>, 2> band = repeated<2>(repeated<kTotals>(splat<T>(0)));
        std::array<std::array<V, Formula::kFactors>, 2> held;
        group.each([&](int slot, int64_t i, auto)
                       TILEWRIGHT_INLINE_LAMBDA { held[slot] = entries<Formula::kFactors, known>(factors, i); });
        for (int64_t row = first; row < end; ++row) {
          // Summing keeps the CPU busy and memory idle, so it is the time to fetch the next tile.
          prefetch_next_tile<F>(tile, row, group.index);
          if (fetches_output)
            prefetch(tile.next[kOut], row * tile.pitch[kOut] + group.index * kSize<typename F::Out>);
          const Row<Formula> run(tile, row);
          group.each([&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            if constexpr (keeps) {
              const V term = formula.term(run.at(i, extent, held[slot]));
              store(term, kept_row(tile, row) + i);
              band[slot][0] = band[slot][0] + term;
            } else {
              formula.add(band[slot], run.at(i, extent, held[slot]));
            }
          });
        }
        group.each([&](int slot, int64_t i, auto) TILEWRIGHT_INLINE_LAMBDA {
          const Entries<T> at{totals, i};
          unrolled<kTotals>([&](auto total) TILEWRIGHT_INLINE_LAMBDA {
            CompensatedSum<T> sum{band[slot][total]};
            if (first > 0) {
              sum = {at.get(total), at.get(kTotals + total)};
              sum.add(band[slot][total]);
            }
            at.set(total, end < tile.length ? sum.rounded : sum.total());
            at.set(kTotals + total, sum.error);
          });
        });
      });
    }
  }

  static void write_results(const LineTile& shared_tile, Arrays factors) {
    const LineTile tile = shared_tile;
    const F formula(tile);
    for (int64_t row = 0; row < tile.length; ++row) {
      const Row<F> run(tile, row, row);
      auto* const out = output_run<F>(tile, row);
      for_each_group<T, kOrder>(tile.count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        if constexpr (!F::kScalesTerms) {
          // The hardware cannot guess where the next rows are.
          constexpr int64_t kRowsAhead = 2;
          run.prefetch_beyond(group.index, kRowsAhead * tile.pitch[kIn]);
          if (!tile.stream) prefetch(out + group.index, kRowsAhead * tile.pitch[kOut]);
        }
        group.each([&](int, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
          const auto held = entries<F::kFactors>(factors, i);
          if constexpr (F::kScalesTerms) {
            store(load(kept_row(tile, row) + i) * held[F::kFactors - 1], out + i, extent, tile.stream);
          } else {
            store(formula.map(run.at(i, extent, held)), out + i, extent, tile.stream);
          }
        });
      });
    }
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
