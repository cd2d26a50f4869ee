// The loops that combine a formula's terms along each line of a tile. A line's total does not depend on its
// neighbours, or on its place among them.
#pragma once

#include "backends/cpu/lines/cells.h"
#include "backends/cpu/lines/combine.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class ReduceLoops {
 public:
  static void rows(const LineTile& tile, Arrays totals) {
    const F formula(tile);
    const int64_t count = tile.count;
    if constexpr (F::kLight) {
      if (tile.length <= tile.chain * kLanes<T>) {
        for (int64_t line = 0; line < count; line += kSide)
          store_totals(short_rows(tile, formula, line), totals, line);
        return;
      }
    }
    std::array<Totals, kSide> rows = filled<kSide>();
    for (int64_t line = 0; line < count; ++line) {
      rows[line % kSide] = long_row(tile, formula, line);
      if (line % kSide == kSide - 1 || line == count - 1) store_totals(rows, totals, round_down(line, kSide));
    }
  }

  /// The engine keeps a tile of columns short enough to add up its blocks plainly.
  static void columns(const LineTile& tile, Arrays totals) {
    constexpr int64_t kBlock = rows_per_block(F::kInputs);
    const F formula(tile);
    const int64_t count = tile.count;
    const int64_t length = tile.length;
    for (int64_t row = 0; row < length; row += kBlock) {
      const Block block{formula, {tile, row}, tile.pitch, length - row < kBlock ? length - row : kBlock,
                        totals,  row == 0};
      // The last vector overlaps others, so it reads its totals before they write.
      const bool ragged = count % kLanes<T> != 0;
      std::array<Totals, 1> last = filled<1>();
      if (ragged) last = block.template sum<1>(last_vector<T>(count));
      int64_t index = 0;
      if constexpr (F::kLight) {
        for (; index + kUnrolled * kLanes<T> <= count; index += kUnrolled * kLanes<T>) {
          block.keep(block.template sum<kUnrolled>(index), index);
        }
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

  /// Several rows side by side share a loop. The tile's last row stands in for missing ones.
  static TILEWRIGHT_INLINE std::array<Totals, kSide> short_rows(const LineTile& tile, const F& formula,
                                                                int64_t line) {
    const auto rows = [&]<std::size_t... i>(std::index_sequence<i...>) TILEWRIGHT_INLINE_LAMBDA {
      return std::array{Row(tile, line + int64_t{i} < tile.count ? line + int64_t{i} : tile.count - 1)...};
    }(std::make_index_sequence<kSide>());
    const int64_t length = tile.length;
    std::array<Totals, kSide> totals = filled<kSide>();
    int64_t index = 0;
    for (; index + kLanes<T> <= length; index += kLanes<T>) {
      unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        rows[i].template prefetch_for<1>(index);
        formula.add(totals[i], rows[i].at(index));
      });
    }
    if (index < length) {
      const LastLanes<T> extent = last_lanes<T>(length);
      unrolled<kSide>([&](auto i)
                          TILEWRIGHT_INLINE_LAMBDA { add_last(formula, totals[i], rows[i], length, extent); });
    }
    return totals;
  }

  static TILEWRIGHT_INLINE Totals long_row(const LineTile& tile, const F& formula, int64_t line) {
    constexpr int64_t kStep = kUnrolled * kLanes<T>;
    const Row row(tile, line);
    const int64_t length = tile.length;
    const int64_t stepped = round_down(length, kStep);
    std::array<RunningTotal<kHow, T>, F::kTotals> running;
    std::array<Totals, kUnrolled> chains = filled<kUnrolled>();
    const auto join_chains = [&](auto total) TILEWRIGHT_INLINE_LAMBDA {
      const V pair = combined<kHow>(chains[0][total], chains[1][total]);
      if constexpr (kUnrolled == 2) {
        return pair;
      } else {
        return combined<kHow>(pair, combined<kHow>(chains[2][total], chains[3][total]));
      }
    };
    int64_t index = 0;
    for (const int64_t chain = tile.chain * kStep;;) {
      for (const int64_t end = stepped - index < chain ? stepped : index + chain; index < end; index += kStep) {
        row.template prefetch_for<kUnrolled>(index);
        unrolled<kUnrolled>(
            [&](auto i) TILEWRIGHT_INLINE_LAMBDA { formula.add(chains[i], row.template of_several<i>(index)); });
      }
      if (index == stepped) break;
      unrolled<F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { running[i].add(join_chains(i)); });
      chains = filled<kUnrolled>();
    }
    for (; index + kLanes<T> <= length; index += kLanes<T>) formula.add(chains[0], row.at(index));
    if (index < length) add_last(formula, chains[1], row, length, last_lanes<T>(length));
    Totals totals;
    unrolled<F::kTotals>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      totals[i] = join_chains(i);
      if (stepped > tile.chain * kStep) totals[i] = combined<kHow>(running[i].total(), totals[i]);
    });
    return totals;
  }

  template <class Vector>
  static TILEWRIGHT_INLINE auto combine_blocks(Vector vector) {
    if constexpr (sizeof(vector) == kBlockBytes) {
      return vector;
    } else {
      const hn::Half<hn::DFromV<Vector>> half;
      return combine_blocks(combined<kHow>(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
    }
  }

  static TILEWRIGHT_INLINE void store_totals(const std::array<Totals, kSide>& rows, Arrays totals, int64_t line) {
    unrolled<F::kTotals>([&](auto total) TILEWRIGHT_INLINE_LAMBDA {
      // Each step interleaves two rows, and so halves the lanes that each has.
      const auto zip = [](auto a, auto b) TILEWRIGHT_INLINE_LAMBDA {
        const hn::DFromV<decltype(a)> tag;
        return combined<kHow>(bits_as<T>(hn::InterleaveLower(tag, a, b)),
                              bits_as<T>(hn::InterleaveUpper(tag, a, b)));
      };
      V all = zip(rows[0][total], rows[1][total]);
      if constexpr (kSide == 4)
        all = zip(bits_as<double>(all), bits_as<double>(zip(rows[2][total], rows[3][total])));
      store_bytes(combine_blocks(all), totals[total] + line * kSize<T>);
    });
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
    template <std::size_t vectors>
    TILEWRIGHT_INLINE std::array<Totals, vectors> sum(int64_t index) const {
      std::array<Totals, vectors> sums = filled<vectors>();
      Run<F, LinesAs::columns> run = first;
      for (int64_t row = 0;; run.advance(pitch)) {
        run.template prefetch_for<vectors>(index);
        unrolled<vectors>(
            [&](auto i) TILEWRIGHT_INLINE_LAMBDA { formula.add(sums[i], run.template of_several<i>(index)); });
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
