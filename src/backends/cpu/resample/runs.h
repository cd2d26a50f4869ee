// Resampling with a cell's own elements in the lanes, which needs no shuffles.
#pragma once

#include "backends/cpu/resample/sums.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Calls body(taps, first cell, result) for each result of each line.
template <class Body>
TILEWRIGHT_INLINE void for_each_result(const ResampledLines& lines, Body body) {
  const auto* const table = reinterpret_cast<const Taps*>(lines.table);
  for (int64_t line = 0; line < lines.count; ++line) {
    const std::byte* const in = lines.in + line * lines.in_step;
    std::byte* const out = lines.out + line * lines.out_step;
    for (int64_t result = 0; result < lines.results; ++result)
      body(table[result], in + table[result].first * lines.cell_step, out + result * lines.result_step);
  }
}

/// Calls body(index, extent) for the vectors of a run from `index` on. The last vector steps back over the one
/// before it, which is quicker than a partial one.
template <class T, class Body>
TILEWRIGHT_INLINE void for_each_vector_from(int64_t index, int64_t run, Body body) {
  if (run < kLanes<T>) return body(0, Part{run});
  const int64_t last = run - kLanes<T>;
  for (; index < run; index += kLanes<T>) body(index < last ? index : last, Whole{});
}

inline bool copy_runs(const ResampledLines& given) {
  const ResampledLines lines = given;
  const int64_t row = lines.rows->offsets[0];
  for_each_result(lines, [&](const Taps& /*taps*/, const std::byte* cell, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    lines.streams ? copy_by_lines<true>(cell + row, out, lines.run) : copy_bytes(cell + row, out, lines.run);
  });
  return false;
}

template <class In, class Out, std::size_t row_count>
void interpolate_rows(const ResampledLines& given) {
  using T = Wide<In>;
  // Stores might alias the caller's copies, which would be loaded again after each.
  const ResampledLines lines = given;
  std::array<int64_t, row_count> offsets;
  std::array<Vec<T>, row_count> row_weights;
  unrolled<row_count>([&](auto row) TILEWRIGHT_INLINE_LAMBDA {
    offsets[row] = lines.rows->offsets[row];
    row_weights[row] = splat(static_cast<T>(lines.rows->weights[row]));
  });
  for_each_result(lines, [&](const Taps& taps, const std::byte* cell, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const Vec<T> second = splat(static_cast<T>(taps.weight));
    const std::array<Vec<T>, 2> own{splat<T>(1) - second, second};
    std::array<const In*, 2 * row_count> sources;
    std::array<Vec<T>, 2 * row_count> weights;
    unrolled<2 * row_count>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
      sources[tap] =
          reinterpret_cast<const In*>(cell + offsets[tap / 2] + tap % 2 * (taps.count - 1) * lines.cell_step);
      weights[tap] = row_count == 1 ? own[tap % 2] : own[tap % 2] * row_weights[tap / 2];
    });
    for_each_vector_from<T>(0, lines.run, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      Vec<T> sum = load(sources[0] + index, extent) * weights[0];
      unrolled<2 * row_count - 1>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
        sum = hn::MulAdd(load(sources[tap + 1] + index, extent), weights[tap + 1], sum);
      });
      store(sum, reinterpret_cast<Out*>(out) + index, extent, lines.streams);
    });
  });
}

template <class In, class Out>
bool interpolate_runs(const ResampledLines& lines) {
  switch (lines.rows->count) {
    case 1: interpolate_rows<In, Out, 1>(lines); break;
    case 2: interpolate_rows<In, Out, 2>(lines); break;
    default: interpolate_rows<In, Out, 4>(lines); break;
  }
  return false;
}

/// A pass has several rows only if all of a window's terms may be added plainly.
template <class In, class Out>
bool average_runs(const ResampledLines& given) {
  using T = Wide<In>;
  constexpr std::size_t kBlock = 4;
  const ResampledLines lines = given;
  const int64_t row_count = lines.rows->count;
  const int64_t* const offsets = lines.rows->offsets.data();
  const double row_factor = lines.rows->factor;
  FiniteWatch<T> watch;
  for_each_result(lines, [&](const Taps& taps, const std::byte* cell, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const int64_t count = taps.count;
    const Vec<T> factor = splat(static_cast<T>(taps.weight * row_factor));
    const auto average = [&](auto width, int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const auto plain_sums = [&](int64_t first, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
        std::array<Vec<T>, width> sums;
        unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = splat<T>(0); });
        for (int64_t row = 0; row < row_count; ++row) {
          for (int64_t tap = first; tap < end; ++tap) {
            const In* const from = reinterpret_cast<const In*>(cell + offsets[row] + tap * lines.cell_step) + index;
            unrolled<width>(
                [&](auto i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = sums[i] + load(from + i * kLanes<T>, extent); });
          }
        }
        return sums;
      };
      const auto sums = count <= kPlainTerms ? plain_sums(0, count) : compensated_sums<T, width>(count, plain_sums);
      unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        store(watch.seen(sums[i] * factor), reinterpret_cast<Out*>(out) + index + i * kLanes<T>, extent,
              lines.streams);
      });
    };
    int64_t index = 0;
    for (; index + int64_t{kBlock} * kLanes<T> <= lines.run; index += kBlock * kLanes<T>)
      average(std::integral_constant<std::size_t, kBlock>(), index, Whole{});
    if (index + 2 * kLanes<T> <= lines.run) {
      average(std::integral_constant<std::size_t, 2>(), index, Whole{});
      index += 2 * kLanes<T>;
    }
    for_each_vector_from<T>(index, lines.run, [&](int64_t at, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      average(std::integral_constant<std::size_t, 1>(), at, extent);
    });
  });
  return watch.has_seen_others();
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
