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
    tile.stream ? each_run<LinesAs::columns, true>(tile) : each_run<LinesAs::columns, false>(tile);
  }

 private:
  using T = typename F::T;
  using V = typename F::V;
  using Out = typename F::Out;

  /// The runs go in memory's order. Taking several distant ones at a time, to share their factors, sends the stride
  /// prefetcher into the next core's tile. That took twice as long with two Zen 5 cores on different dies.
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
