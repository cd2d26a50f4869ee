// The loops that combine a formula's terms along each line of a tile. A line's total does not depend on its
// neighbours, or on its place among them.
//
// Memory delivers up to half as much again to several streams that are far apart as to one, and software prefetches
// add nothing to that. So every loop reads its tile in four or eight places at once.
#pragma once

#include "backends/cpu/lines/cells.h"
#include "backends/cpu/lines/combine.h"
#include "backends/cpu/simd/across_lanes.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class ReduceLoops {
 public:
  static void rows(const LineTile& tile, Arrays totals) {
    const F formula(tile);
    if constexpr (F::kLight) {
      if (tile.length < tile.long_row) return rows_side_by_side(tile, formula, totals);
    }
    std::array<Totals, kSide> rows = filled<kSide>();
    CellOffsets cells(tile);
    for (int64_t line = 0; line < tile.count; ++line) {
      rows[line % kSide] = one_row(tile, formula, Row(tile, line, cells.next()));
      if (line % kSide != kSide - 1 && line != tile.count - 1) continue;
      unrolled<F::kTotals>([&](auto total) TILEWRIGHT_INLINE_LAMBDA {
        store_bytes(totals_of<total, 0>(rows), totals[total] + round_down(line, kSide) * kSize<T>);
      });
    }
  }

  /// The engine keeps a tile of columns short enough to add up its blocks plainly.
  static void columns(const LineTile& tile, Arrays totals) {
    constexpr int64_t kBlock = rows_per_block(F::kInputs);
    const F formula(tile);
    const int64_t count = tile.count;
    const int64_t length = tile.length;
    const int64_t blocks = ceil_div(length, kBlock);
    const Offsets pitch = advanced({}, tile.pitch, blocks);
    for (int64_t row = 0; row < blocks; ++row) {
      const Block block{formula, {tile, row}, pitch, length / blocks + (row < length % blocks ? 1 : 0),
                        totals,  row == 0};
      if (count < kLanes<T>) {
        block.keep(block.template sum<1>(0, Part{count}), 0);
        continue;
      }
      // The last vector overlaps others, so it reads its totals before they write.
      const bool ragged = count % kLanes<T> != 0;
      std::array<Totals, 1> last = filled<1>();
      if (ragged) last = block.template sum<1>(last_vector<T>(count));
      int64_t index = 0;
      for (; index + kUnrolled * kLanes<T> <= count; index += kUnrolled * kLanes<T>) {
        block.keep(block.template sum<kUnrolled>(index), index);
      }
      for (; index + kLanes<T> <= count; index += kLanes<T>) block.keep(block.template sum<1>(index), index);
      if (ragged) block.keep(last, last_vector<T>(count));
    }
  }

 private:
  using T = typename F::T;
  using V = typename F::V;
  using Totals = std::array<V, F::kTotals>;
  using Row = Run<F, LinesAs::rows>;

  using Running = std::array<RunningTotal<F::kCombine, T>, F::kTotals>;

  static constexpr Combine kHow = F::kCombine;
  /// Rows whose lanes are combined at once, by a transposition.
  static constexpr int64_t kSide = kBlockBytes / kSize<T>;
  static constexpr int64_t kUnrolled = F::kLight ? 4 : 2;

  template <std::size_t count>
  static TILEWRIGHT_INLINE std::array<Totals, count> filled() {
    std::array<Totals, count> all;
    unrolled<count * F::kTotals>(
        [&](auto i) TILEWRIGHT_INLINE_LAMBDA { all[i / F::kTotals][i % F::kTotals] = neutral<kHow, T>(); });
    return all;
  }

  static TILEWRIGHT_INLINE void add_last(const F& formula, Totals& totals, const Row& row, int64_t length,
                                         LastLanes<T> extent) {
    Totals with = totals;
    formula.add(with, row.at(last_vector<T>(length), extent));
    unrolled<F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { totals[i] = within(extent, with[i], totals[i]); });
  }

  /// Calls add(index, i) for each pair of vectors and each of the chains. After every `chain` vectors, the chains
  /// are emptied into `running`: each into its own, or all into the only one. Says whether that ever happened.
  template <std::size_t count, std::size_t kept, class Add>
  static TILEWRIGHT_INLINE bool add_pairs(int64_t length, int64_t chain, std::array<Totals, count>& chains,
                                          std::array<Running, kept>& running, Add add) {
    for (int64_t index = 0;;) {
      const int64_t end = length - index < chain * kLanes<T> ? length : index + chain * kLanes<T>;
      for (; index < end; index += 2 * kLanes<T>) {
        unrolled<count>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { add(index, i); });
      }
      if (index >= length) return length > chain * kLanes<T>;
      unrolled<kept * F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        constexpr std::size_t kTotal = i % F::kTotals;
        running[i / F::kTotals][kTotal].add(kept == count ? chains[i / F::kTotals][kTotal]
                                                          : joined<kTotal>(chains));
      });
      chains = filled<count>();
    }
  }

  template <std::size_t total, std::size_t count>
  static TILEWRIGHT_INLINE V joined(const std::array<Totals, count>& chains) {
    V all = chains[0][total];
    if constexpr (count > 1) all = combined<kHow>(all, chains[1][total]);
    if constexpr (count > 2) all = combined<kHow>(all, combined<kHow>(chains[2][total], chains[3][total]));
    return all;
  }

  static TILEWRIGHT_INLINE void add_pair(const F& formula, Totals& totals, const Row& row, int64_t index) {
    formula.add(totals, row.template of_several<0>(index));
    formula.add(totals, row.template of_several<1>(index));
  }

  /// A row from each quarter of the tile at a time. The last row stands in for missing ones.
  static TILEWRIGHT_INLINE void rows_side_by_side(const LineTile& shared_tile, const F& formula, Arrays totals) {
    const LineTile tile = shared_tile;
    const int64_t length = tile.length;
    const int64_t paired = round_down(length, 2 * kLanes<T>);
    const int64_t quarter = ceil_div(tile.count, kUnrolled);
    const LastLanes<T> extent = last_lanes<T>(length);
    for (int64_t first = 0; first < quarter; ++first) {
      std::array<int64_t, kUnrolled> lines;
      unrolled<kUnrolled>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        lines[i] = first + i * quarter < tile.count ? first + i * quarter : tile.count - 1;
      });
      const std::array rows{Row(tile, lines[0]), Row(tile, lines[1]), Row(tile, lines[2]), Row(tile, lines[3])};
      std::array<Totals, kUnrolled> chains = filled<kUnrolled>();
      const auto add = [&](int64_t index, auto i)
                           TILEWRIGHT_INLINE_LAMBDA { add_pair(formula, chains[i], rows[i], index); };
      if (paired <= tile.chain * kLanes<T>) {
        for (int64_t index = 0; index < paired; index += 2 * kLanes<T>) {
          unrolled<kUnrolled>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { add(index, i); });
        }
      } else {
        std::array<Running, kUnrolled> running;
        add_pairs(paired, tile.chain, chains, running, add);
        unrolled<kUnrolled * F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
          V& chain = chains[i / F::kTotals][i % F::kTotals];
          chain = combined<kHow>(running[i / F::kTotals][i % F::kTotals].total(), chain);
        });
      }
      if (paired + kLanes<T> <= length) {
        unrolled<kUnrolled>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { formula.add(chains[i], rows[i].at(paired)); });
      }
      if (length % kLanes<T> != 0) {
        unrolled<kUnrolled>(
            [&](auto i) TILEWRIGHT_INLINE_LAMBDA { add_last(formula, chains[i], rows[i], length, extent); });
      }
      unrolled<F::kTotals * kUnrolled / kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        constexpr std::size_t kFirst = i / F::kTotals * kSide;
        std::array<T, kSide> found;
        store_bytes(totals_of<i % F::kTotals, kFirst>(chains), found.data());
        unrolled<kSide>([&](auto j) TILEWRIGHT_INLINE_LAMBDA {
          reinterpret_cast<T*>(totals[i % F::kTotals])[lines[kFirst + j]] = found[j];
        });
      });
    }
  }

  /// In quarters, unless its terms take longer than memory does.
  static TILEWRIGHT_INLINE Totals one_row(const LineTile& tile, const F& formula, const Row& row) {
    constexpr int64_t kParts = F::kLight ? kUnrolled : 1;

    const int64_t length = tile.length;
    // An odd number of pairs keeps the parts out of each other's cache sets.
    const int64_t part =
        (kParts > 1 ? (length / (2 * kParts * kLanes<T>)-1) | 1 : length / (2 * kLanes<T>)) * 2 * kLanes<T>;
    std::array<Running, 1> running;
    std::array<Totals, kParts> chains = filled<kParts>();
    const bool ran =
        add_pairs(part, tile.chain, chains, running, [&](int64_t index, auto i) TILEWRIGHT_INLINE_LAMBDA {
          add_pair(formula, chains[i], row, index + i * part);
        });
    Totals totals = filled<1>()[0];
    int64_t index = kParts * part;
    for (; index + kLanes<T> <= length; index += kLanes<T>) formula.add(totals, row.at(index));
    if (index < length) add_last(formula, totals, row, length, last_lanes<T>(length));
    unrolled<F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      totals[i] = combined<kHow>(totals[i], joined<i>(chains));
      if (ran) totals[i] = combined<kHow>(running[0][i].total(), totals[i]);
    });
    return totals;
  }

  /// One total each of kSide rows, from the one at `first` on.
  template <std::size_t total, std::size_t first, std::size_t count>
  static TILEWRIGHT_INLINE Vec<T, kBlockBytes> totals_of(const std::array<Totals, count>& rows) {
    return across_lanes<T>([&](std::size_t i) TILEWRIGHT_INLINE_LAMBDA { return rows[first + i][total]; },
                           [](auto a, auto b) TILEWRIGHT_INLINE_LAMBDA { return combined<kHow>(a, b); });
  }

  /// A few rows of columns.
  struct Block {
    const F& formula;
    Run<F, LinesAs::columns> first;
    Offsets pitch;
    int64_t rows;
    Arrays totals;
    bool starts;

    TILEWRIGHT_INLINE T* total_at(std::size_t total, int64_t index, int64_t vector) const {
      return reinterpret_cast<T*>(totals[total]) + index + vector * kLanes<T>;
    }

    /// The totals so far of some vectors of columns, with the block's.
    template <std::size_t vectors, class Extent = Whole>
    TILEWRIGHT_INLINE std::array<Totals, vectors> sum(int64_t index, Extent extent = {}) const {
      std::array<Totals, vectors> sums = filled<vectors>();
      Run<F, LinesAs::columns> run = first;
      for (int64_t row = 0;; run.advance(pitch)) {
        unrolled<vectors>(
            [&](auto i) TILEWRIGHT_INLINE_LAMBDA { formula.add(sums[i], run.at(index + i * kLanes<T>, extent)); });
        if (++row == rows) break;
      }
      if (starts) return sums;
      unrolled<vectors * F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        V& own = sums[i / F::kTotals][i % F::kTotals];
        own = combined<kHow>(own, load(total_at(i % F::kTotals, index, i / F::kTotals)));
      });
      return sums;
    }

    template <std::size_t vectors>
    TILEWRIGHT_INLINE void keep(const std::array<Totals, vectors>& sums, int64_t index) const {
      unrolled<vectors * F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        store(sums[i / F::kTotals][i % F::kTotals], total_at(i % F::kTotals, index, i / F::kTotals));
      });
    }
  };
};

template <class F>
Reducer reducer_of([[maybe_unused]] LinesAs as) {
  if constexpr (!F::kPerCell) {
    if (as == LinesAs::columns) return {ReduceLoops<F>::columns, F::kTotals, F::kCombine};
  }
  return {ReduceLoops<F>::rows, F::kTotals, F::kCombine};
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
