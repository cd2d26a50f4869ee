// The loop that writes a formula's value to each cell of a tile. The output may be an input, unless it streams.
#pragma once

#include "backends/cpu/lines/cells.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F, LinesAs as>
void map_tile(const LineTile& shared_tile) {
  using T = typename F::T;
  using Stored = typename F::Stored;
  // A shorter run that starts or ends within a line would stream too little of itself.
  constexpr int64_t kLongRunBytes = 2048;
  // As far as the compiler knows, the stores could change the original.
  const LineTile tile = shared_tile;
  const F formula(tile);
  const int64_t runs = as == LinesAs::rows ? tile.count : tile.length;
  const int64_t count = as == LinesAs::rows ? tile.length : tile.count;
  const int64_t bytes = count * kSize<Stored>;
  for (int64_t which = 0; which < runs; ++which) {
    const Run<F, as> run(tile, which);
    auto* const out = reinterpret_cast<Stored*>(tile.data[kOut] + which * tile.pitch[kOut]);
    const bool stream =
        tile.stream && (bytes >= kLongRunBytes || (bytes % kLineBytes == 0 && bytes_to_line_start(out) == 0));
    const int64_t head = stream ? bytes_to_line_start(out) / kSize<Stored> : 0;
    // The last vector overlaps others, so it is read before they are written.
    const bool ragged = (count - head) % kLanes<T> != 0;
    typename F::V last = splat<T>(0);
    if (ragged) last = formula.map(run.at(last_vector<T>(count)));
    const auto store_singly = [&](int64_t index, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
      for (; index < end; index += kLanes<T>) store_tidy(formula.map(run.at(index)), out + index);
    };
    store_singly(0, head);
    int64_t index = head;
    for (; index + 2 * kLanes<T> <= count; index += 2 * kLanes<T>) {
      run.template prefetch_for<2>(index);
      const auto first = formula.map(run.template of_several<0>(index));
      const auto second = formula.map(run.template of_several<1>(index));
      store_tidy_pair<Run<F, as>::kEvenOdd>(first, second, out + index, stream);
    }
    if (index + kLanes<T> <= count) store_singly(index, index + 1);
    if (ragged) store_tidy(last, out + last_vector<T>(count));
  }
}

template <class F>
Mapper mapper_of([[maybe_unused]] LinesAs as) {
  if constexpr (!F::kPerCell) {
    if (as == LinesAs::columns) return map_tile<F, LinesAs::columns>;
  }
  return map_tile<F, LinesAs::rows>;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
