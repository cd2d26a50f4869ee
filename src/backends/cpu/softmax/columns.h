// Panels of columns: each lane of a vector belongs to a line of its own, so nothing is ever summed across lanes.
#pragma once

#include "backends/cpu/softmax/formulas.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class F>
class Columns {
  using T = typename F::T;
  using V = typename F::V;
  using Row = PanelRow<F>;

 public:
  static void whole(const Panel& panel, Statistics scratch, std::byte* kept_bytes) {
    T* const kept = reinterpret_cast<T*>(kept_bytes);
    const Numbers<T> numbers(scratch);
    find_maxima(panel, numbers);
    find_sums<F::kScalesTerms>(panel, numbers, kept);
    for (int64_t i = 0; i < panel.count; i += kLanes<T>) {
      store(F::factor(load(numbers.sum + i), panel.masked), numbers.sum + i);
    }
    write_results<F::kScalesTerms>(panel, numbers, kept);
  }

  static void reduce(const Panel& panel, Statistics stretch) {
    find_maxima(panel, Numbers<T>(stretch));
    find_sums<false>(panel, Numbers<T>(stretch), nullptr);
  }

  static void finish(const Panel& panel, Statistics merged) {
    write_results<false>(panel, Numbers<T>(merged), nullptr);
  }

 private:
  // Rows that are combined in registers before the statistics in memory are updated. A step uses up a cache line of
  // f32, but only half of one of a 16-bit type, and rows a power of two apart share a set of an eight-way cache.
  static constexpr int64_t kBand = kSize<typename F::In> == 2 ? 8 : 16;

  static TILEWRIGHT_INLINE int64_t band_end(const Panel& panel, int64_t first) {
    return first + kBand < panel.length ? first + kBand : panel.length;
  }
  static TILEWRIGHT_INLINE int64_t kept_pitch(const Panel& panel) { return round_up(panel.count, kLanes<T>); }

  // These take the panel by value: otherwise every store could be changing it.

  static void find_maxima(const Panel panel, const Numbers<T> numbers) {
    for (int64_t first = 0; F::kShifts && first < panel.length; first += kBand) {
      const int64_t end = band_end(panel, first);
      for_each_group<T, F::kOrder>(panel.count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        std::array<V, 2> max;
        group.each(
            [&](int slot, int64_t i, auto) { max[slot] = first == 0 ? splat(kLowest<T>) : load(numbers.max + i); });
        for (int64_t row = first; row < end; ++row) {
          group.each([&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            max[slot] = max_or_second(load(Row(panel, row).x + i, extent), max[slot]);
          });
        }
        group.each([&](int slot, int64_t i, auto) { store(max[slot], numbers.max + i); });
      });
    }
  }

  template <bool keep>
  static void find_sums(const Panel panel, const Numbers<T> numbers, T* kept) {
    const int64_t pitch = kept_pitch(panel);
    const bool fetch_output = keep && !streams<F>(panel, panel.count);
    for (int64_t first = 0; first < panel.length; first += kBand) {
      const int64_t end = band_end(panel, first);
      for_each_group<T, F::kOrder>(panel.count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        std::array<V, 2> band{splat<T>(0), splat<T>(0)};
        std::array<V, 2> max = band;
        if constexpr (F::kShifts) group.each([&](int slot, int64_t i, auto) { max[slot] = load(numbers.max + i); });
        for (int64_t row = first; row < end; ++row) {
          // Summing keeps the CPU busy and memory idle, so it is the time to fetch the next panel.
          fetch_ahead<typename F::In>(panel.operands[kIn], row, group.index);
          if constexpr (!F::kShifts) fetch_ahead<typename F::In>(panel.operands[kIn2], row, group.index);
          if (fetch_output) fetch_ahead<typename F::Out>(panel.operands[kOut], row, group.index);
          group.each([&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
            const V term = Row(panel, row).term(i, extent, max[slot]);
            if constexpr (keep) store(term, kept + row * pitch + i);
            band[slot] = band[slot] + term;
          });
        }
        group.each([&](int slot, int64_t i, auto) TILEWRIGHT_INLINE_LAMBDA {
          CompensatedSum<T> sum{band[slot]};
          if (first > 0) {
            sum = {load(numbers.sum + i), load(numbers.error + i)};
            sum.add(band[slot]);
          }
          store(end < panel.length ? sum.rounded : sum.total(), numbers.sum + i);
          store(sum.error, numbers.error + i);
        });
      });
    }
  }

  template <bool from_kept>
  static void write_results(const Panel panel, const Numbers<T> numbers, const T* kept) {
    const bool stream = streams<F>(panel, panel.count);
    const int64_t pitch = kept_pitch(panel);
    for (int64_t index = 0; index < panel.length; ++index) {
      const Row row(panel, index);
      for_each_group<T, F::kOrder>(panel.count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
        if constexpr (!from_kept) {
          // The hardware cannot guess where the next rows are.
          constexpr int64_t kRowsAhead = 2;
          prefetch(row.x + group.index, kRowsAhead * panel.operands[kIn].pitch);
          if constexpr (!F::kShifts) prefetch(row.grad + group.index, kRowsAhead * panel.operands[kIn2].pitch);
          if (!stream) prefetch(row.out + group.index, kRowsAhead * panel.operands[kOut].pitch);
        }
        group.each([&](int, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
          const V factor = load(numbers.sum + i);
          if constexpr (from_kept) {
            store(load(kept + index * pitch + i) * factor, row.out + i, extent, stream);
          } else {
            store(row.result(i, extent, F::kShifts ? load(numbers.max + i) : factor, factor), row.out + i, extent,
                  stream);
          }
        });
      });
    }
  }

  template <class Element>
  static TILEWRIGHT_INLINE void fetch_ahead(const Panel::Operand& operand, int64_t row, int64_t column) {
    prefetch(operand.ahead, row * operand.pitch + column * kSize<Element>);
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
