// Panels of rows: vectors run along a line.
#pragma once

#include "backends/cpu/softmax/formulas.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class Rows {
  using T = typename F::T;
  using V = typename F::V;
  using Row = PanelRow<F>;

 public:
  /// A row takes three passes: for its maximum, its sum and its results. One loop makes them for three successive
  /// rows, so that memory is read and written all the while that the exponentials are computed.
  static void whole(const Panel& panel, Statistics /*scratch*/, std::byte* kept_bytes) {
    T* const kept = reinterpret_cast<T*>(kept_bytes);
    const int64_t length = panel.length;
    const bool stream = streams<F>(panel, length);
    Row current(panel, 0);
    V max = max_of(current, length);
    V previous_max = max;
    V previous_factor = max;
    Row previous = current;
    const auto write_previous = [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const V result = F::kScalesTerms ? load(kept + i) * previous_factor
                                       : previous.result(i, extent, previous_max, previous_factor);
      store(result, previous.out + i, extent, stream);
    };
    const auto pass = [&](int64_t row, auto has_previous) TILEWRIGHT_INLINE_LAMBDA {
      const Row next(panel, row + 1 < panel.count ? row + 1 : row);
      const V lowest = splat(kLowest<T>);
      V next_max = lowest;
      const V sum =
          sum_of_vectors<T, F::kOrder>(length, [&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            if (slot == 0) next.fetch_ahead(i);
            if constexpr (F::kShifts) {
              next_max = max_or_second(within(extent, load(next.x + i, extent), lowest), next_max);
            }
            const V term = current.term(i, extent, max);
            if constexpr (has_previous) write_previous(i, extent);
            if constexpr (F::kScalesTerms) store(term, kept + i);
            return term;
          });
      previous = current;
      previous_max = max;
      previous_factor = F::factor(sum, panel.masked);
      current = next;
      max = hn::MaxOfLanes(Tag<T>(), next_max);
    };
    pass(0, std::false_type());
    for (int64_t row = 1; row < panel.count; ++row) pass(row, std::true_type());
    for_each_vector<T, F::kOrder>(length, write_previous);
  }

  static void reduce(const Panel& panel, Statistics stretch) {
    const Numbers<T> numbers(stretch);
    for (int64_t index = 0; index < panel.count; ++index) {
      const Row row(panel, index);
      const V max = max_of(row, panel.length);
      const std::byte* const ahead = panel.operands[kIn].ahead;
      const int64_t offset = index * panel.operands[kIn].pitch;
      const V sum = sum_of_vectors<T, F::kOrder>(panel.length,
                                                 [&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
                                                   if (F::kShifts && slot == 0)
                                                     prefetch(ahead, offset + i * kSize<typename F::In>);
                                                   return row.term(i, extent, max);
                                                 });
      numbers.max[index] = hn::GetLane(max);
      numbers.sum[index] = hn::GetLane(sum);
    }
  }

  static void finish(const Panel& panel, Statistics merged) {
    const Numbers<T> numbers(merged);
    const bool stream = streams<F>(panel, panel.length);
    for (int64_t index = 0; index < panel.count; ++index) {
      const Row row(panel, index);
      const V max = splat(numbers.max[index]);
      const V factor = splat(numbers.sum[index]);
      for_each_vector<T, F::kOrder>(panel.length, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
        store(row.result(i, extent, max, factor), row.out + i, extent, stream);
      });
    }
  }

 private:
  static V max_of(Row row, int64_t length) {
    const V lowest = splat(kLowest<T>);
    if constexpr (!F::kShifts) return lowest;
    // Independent maxima hide the instruction's latency.
    constexpr int64_t kWays = 4;
    std::array<V, kWays> max{lowest, lowest, lowest, lowest};
    int64_t done = 0;
    for (; done + kWays * kLanes<T> <= length; done += kWays * kLanes<T>) {
      for (int64_t way = 0; way < kWays; ++way)
        max[way] = max_or_second(load(row.x + done + way * kLanes<T>), max[way]);
    }
    for_each_vector<T>(length - done, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      max[0] = max_or_second(within(extent, load(row.x + done + i, extent), lowest), max[0]);
    });
    return hn::MaxOfLanes(Tag<T>(), hn::Max(hn::Max(max[0], max[1]), hn::Max(max[2], max[3])));
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
