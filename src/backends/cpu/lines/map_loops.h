// The loops that write a formula's value to each cell of a tile. The output may be an input.
#pragma once

#include "backends/cpu/lines/cells.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// They copy the tile: as far as the compiler knows, the stores could change the original.
template <class F>
class MapLoops {
 public:
  static void rows(const LineTile& tile) {
    tile.stream ? each_run<LinesAs::rows, true>(tile) : each_run<LinesAs::rows, false>(tile);
  }

  static void columns(const LineTile& tile) {
    // Streaming stores are fastest in one stream, and a heavy formula has no registers to spare.
    if (tile.stream) return each_run<LinesAs::columns, true>(tile);
    if constexpr (F::kLight) {
      columns_in_blocks(tile);
    } else {
      each_run<LinesAs::columns, false>(tile);
    }
  }

 private:
  using T = typename F::T;
  using V = typename F::V;
  using Out = typename F::Out;
  using Columns = Run<F, LinesAs::columns>;

  /// A few rows that are far apart share each vector of factors, and keep several streams going.
  static TILEWRIGHT_INLINE void columns_in_blocks(const LineTile tile) {
    constexpr int64_t kBlock = 4;

    const F formula(tile);
    const int64_t count = tile.count;
    // Runs shorter than a vector spill into the next, so they go in order.
    const int64_t blocks = count < kLanes<T> ? tile.length : ceil_div(tile.length, kBlock);
    const Offsets pitch = advanced({}, tile.pitch, blocks);
    const bool ragged = count % kLanes<T> != 0;
    for (int64_t block = 0; block < blocks; ++block) {
      const Columns first(tile, block);
      const int64_t rows = tile.length / blocks + (block < tile.length % blocks ? 1 : 0);
      const auto each_row = [&](auto body) TILEWRIGHT_INLINE_LAMBDA {
        Columns run = first;
        std::byte* out = tile.data[kOut] + block * tile.pitch[kOut];
#pragma GCC unroll 1
        for (int64_t row = 0; row < rows; ++row, run.advance(pitch), out += pitch[kOut]) {
          body(run, reinterpret_cast<Out*>(out), row);
        }
      };
      // The last vector overlaps others, so it is read before they are written.
      std::array<V, kBlock> last;
      if (ragged) {
        each_row([&](const Columns& run, Out*, int64_t row)
                     TILEWRIGHT_INLINE_LAMBDA { last[row] = formula.map(run.at(last_vector<T>(count))); });
      }
      int64_t index = 0;
      for (; index + 2 * kLanes<T> <= count; index += 2 * kLanes<T>) {
        const auto low = first.factors_at(index);
        const auto high = first.factors_at(index + kLanes<T>);
        each_row([&](const Columns& run, Out* out, int64_t) TILEWRIGHT_INLINE_LAMBDA {
          prefetch(out + index, tile.ahead[kOut]);
          run.template prefetch_for<2>(index);
          const V one = formula.map(run.at(index, Whole{}, low));
          store_tidy_pair<false>(one, formula.map(run.at(index + kLanes<T>, Whole{}, high)), out + index, false);
        });
      }
      if (index == count) continue;
      each_row([&](const Columns& run, Out* out, int64_t row) TILEWRIGHT_INLINE_LAMBDA {
        if (index + kLanes<T> <= count) store_tidy(formula.map(run.at(index)), out + index);
        if (ragged) store_tidy(last[row], out + last_vector<T>(count));
      });
    }
  }

  template <LinesAs as, bool stream>
  static TILEWRIGHT_INLINE void each_run(const LineTile tile) {
    using Row = Run<F, as>;
    const F formula(tile);
    const int64_t runs = as == LinesAs::rows ? tile.count : tile.length;
    const int64_t count = as == LinesAs::rows ? tile.length : tile.count;
    const int64_t paired = round_down(count, 2 * kLanes<T>);
    const bool single = paired + kLanes<T> <= count;
    const bool ragged = !stream && count % kLanes<T> != 0;
    const int64_t last_index = last_vector<T>(count);
    CellOffsets cells(tile);
    for (int64_t which = 0; which < runs; ++which) {
      const Row row(tile, which, cells.next());
      auto* const out = reinterpret_cast<Out*>(tile.data[kOut] + which * tile.pitch[kOut]);
      // The last vector overlaps others, so it is read before they are written.
      V last = splat<T>(0);
      if (ragged) last = formula.map(row.at(last_index));
      for (int64_t index = 0; index != paired; index += 2 * kLanes<T>) {
        if constexpr (!stream) prefetch(out + index, tile.ahead[kOut]);
        row.template prefetch_for<2>(index);
        const V first = formula.map(row.template of_several<0>(index));
        store_tidy_pair<Row::kEvenOdd>(first, formula.map(row.template of_several<1>(index)), out + index, stream);
      }
      if (single) store_tidy(formula.map(row.at(paired)), out + paired);
      if (ragged) store_tidy(last, out + last_index);
    }
  }
};

template <class F>
Mapper mapper_of([[maybe_unused]] LinesAs as) {
  if constexpr (!F::kPerCell) {
    if (as == LinesAs::columns) return MapLoops<F>::columns;
  }
  return MapLoops<F>::rows;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
