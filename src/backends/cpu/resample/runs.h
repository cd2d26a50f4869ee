// Resampling with a cell's own elements in the lanes, which needs no shuffles.
#pragma once

#include "backends/cpu/copy/run_copy.h"
#include "backends/cpu/resample/sums.h"
#include "backends/cpu/simd/loops.h"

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

/// Calls body(index) for pieces of `width` elements that cover a run from `index` on. The last piece steps back
/// over the one before it, which is quicker than a partial one.
template <int64_t width, class Body>
TILEWRIGHT_INLINE void for_each_piece(int64_t index, int64_t run, Body body) {
  if (index == run) return;
  const int64_t last = run - width;
  for (; index < last; index += width) body(index);
  body(last);
}

/// Calls body(index, extent) for the vectors of a run of at least one vector.
template <class In, class Out, class Body>
TILEWRIGHT_INLINE void for_each_whole_vector(int64_t run, Body body) {
  using T = Wide<In>;
  if constexpr (std::is_same_v<In, BF16> && std::is_same_v<Out, BF16>) {
    if (run >= 2 * kLanes<T>) {
      return for_each_piece<2 * kLanes<T>>(0, run, [&](int64_t first) TILEWRIGHT_INLINE_LAMBDA {
        TwoVectors<T, LaneOrder::even_odd>{first}.each([&](int /*slot*/, int64_t index, auto extent)
                                                           TILEWRIGHT_INLINE_LAMBDA { body(index, extent); });
      });
    }
  }
  for_each_piece<kLanes<T>>(0, run, [&](int64_t index) TILEWRIGHT_INLINE_LAMBDA { body(index, Whole{}); });
}

inline bool copy_runs(const ResampledLines& given) {
  const ResampledLines lines = given;
  const int64_t row = lines.rows->offsets[0];
  for_each_result(lines, [&](const Taps& /*taps*/, const std::byte* cell, std::byte* out)
                             TILEWRIGHT_INLINE_LAMBDA { copy_run(cell + row, out, lines.run, lines.streams); });
  return false;
}

/// The weights of two neighbours.
template <class T>
struct Nearness {
  TILEWRIGHT_INLINE explicit Nearness(double weight)
      : second(splat(static_cast<T>(weight))), first(splat<T>(1) - second) {}
  TILEWRIGHT_INLINE Vec<T> blend(Vec<T> a, Vec<T> b) const { return hn::MulAdd(b, second, a * first); }

  Vec<T> second;
  Vec<T> first;
};

/// The axes are blended one after another. Products of their weights would save a few multiplications, but may add
/// up to more than 1, which turns a region filled with the largest number into infinities.
template <class In, class Out, std::size_t row_count>
void interpolate_rows(const ResampledLines& given) {
  using T = Wide<In>;
  // Stores might alias the caller's copies, which would be loaded again after each.
  const ResampledLines lines = given;
  std::array<int64_t, row_count> offsets;
  unrolled<row_count>([&](auto row) TILEWRIGHT_INLINE_LAMBDA { offsets[row] = lines.rows->offsets[row]; });
  const Nearness<T> rows(lines.rows->weights[0]);
  const Nearness<T> slices(lines.rows->weights[1]);
  for_each_result(lines, [&](const Taps& taps, const std::byte* cell, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const Nearness<T> cells(taps.weight);
    const std::byte* const next = cell + (taps.count - 1) * lines.cell_step;
    const auto interpolate = [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const auto in_row = [&](std::size_t row) TILEWRIGHT_INLINE_LAMBDA {
        return cells.blend(load(reinterpret_cast<const In*>(cell + offsets[row]) + index, extent),
                           load(reinterpret_cast<const In*>(next + offsets[row]) + index, extent));
      };
      Vec<T> value = in_row(0);
      if constexpr (row_count > 1) value = rows.blend(value, in_row(1));
      if constexpr (row_count > 2) value = slices.blend(value, rows.blend(in_row(2), in_row(3)));
      store(value, reinterpret_cast<Out*>(out) + index, extent, lines.streams);
    };
    lines.run < kLanes<T> ? interpolate(0, Part{lines.run})
                          : for_each_whole_vector<In, Out>(lines.run, interpolate);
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

/// Results along a line that have the same taps but for their place. Steps are in bytes.
struct AlikeResults {
  const std::byte* in;
  std::byte* out;
  int64_t count;
  int64_t in_step;
  int64_t out_step;
  int64_t run;
  int64_t taps;  ///< In each row.
  double factor;
};

/// For runs of at least a vector, whose results have that many terms in all their rows.
template <class In, class Out, std::size_t terms>
bool average_few_terms(const AlikeResults& given, const ResampledLines& lines) {
  using T = Wide<In>;
  const AlikeResults results = given;
  const bool streams = lines.streams;
  std::array<int64_t, terms> offsets;
  int64_t row = 0;
  int64_t tap = 0;
  unrolled<terms>([&](auto term) TILEWRIGHT_INLINE_LAMBDA {
    offsets[term] = lines.rows->offsets[row] + tap * lines.cell_step;
    row += ++tap == results.taps ? 1 : 0;
    tap = tap == results.taps ? 0 : tap;
  });
  const Vec<T> factor = splat(static_cast<T>(results.factor));
  FiniteWatch<T> watch;
  for (int64_t result = 0; result < results.count; ++result) {
    const auto* const in = reinterpret_cast<const In*>(results.in + result * results.in_step);
    auto* const out = reinterpret_cast<Out*>(results.out + result * results.out_step);
    for_each_whole_vector<In, Out>(results.run, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const auto* const from = unoptimised(reinterpret_cast<const std::byte*>(in + index));
      const auto term_at = [&](std::size_t term) TILEWRIGHT_INLINE_LAMBDA {
        return load(reinterpret_cast<const In*>(from + offsets[term]), extent);
      };
      Vec<T> sum = term_at(0);
      unrolled<terms - 1>([&](auto term) TILEWRIGHT_INLINE_LAMBDA { sum = sum + term_at(term + 1); });
      store(watch.means(sum, factor), out + index, extent, streams);
    });
  }
  return watch.has_seen_others();
}

/// Each row has a sum of its own, so that the error is that of two passes. A pass has several rows only if their
/// taps may be added plainly.
template <class In, class Out>
bool average_any_terms(const AlikeResults& given, const ResampledLines& lines) {
  using T = Wide<In>;
  // Each term is a stream of its own. On Zen 5, those from beyond the second cache came a third faster in pieces
  // of 16 lines than of 4. Compensated sums lack the registers for that.
  constexpr int64_t kWidest = kVectorBytes == kLineBytes ? 16 : 8;
  const AlikeResults results = given;
  const bool streams = lines.streams;
  const int64_t cell_step = lines.cell_step;
  const int64_t row_count = lines.rows->count;
  const int64_t* const offsets = lines.rows->offsets.data();
  const Vec<T> factor = splat(static_cast<T>(results.factor));
  FiniteWatch<T> watch;
  for (int64_t result = 0; result < results.count; ++result) {
    const std::byte* const in = results.in + result * results.in_step;
    auto* const out = reinterpret_cast<Out*>(results.out + result * results.out_step);
    const auto average = [&]<std::size_t width>(int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      const auto plain_sums = [&](int64_t first, int64_t end, int64_t row = 0) TILEWRIGHT_INLINE_LAMBDA {
        std::array<Vec<T>, width> sums;
        unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = splat<T>(0); });
#pragma GCC unroll 1
        for (int64_t tap = first; tap < end; ++tap) {
          const In* const from = reinterpret_cast<const In*>(in + offsets[row] + tap * cell_step) + index;
          unrolled<width>([&](auto i)
                              TILEWRIGHT_INLINE_LAMBDA { sums[i] = sums[i] + load(from + i * kLanes<T>, extent); });
        }
        return sums;
      };
      std::array<Vec<T>, width> sums;
      if (width != kWidest && results.taps > kPlainTerms) {
        sums = compensated_sums<T, width>(results.taps, plain_sums);
      } else {
        unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = splat<T>(0); });
#pragma GCC unroll 1
        for (int64_t row = 0; row < row_count; ++row) {
          const auto own = plain_sums(0, results.taps, row);
          unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = sums[i] + own[i]; });
        }
      }
      unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        store(watch.means(sums[i], factor), out + index + i * kLanes<T>, extent, streams);
      });
    };
    if (results.run < kLanes<T>) {
      average.template operator()<1>(0, Part{results.run});
      continue;
    }
    int64_t index = 0;
    for (; results.taps <= kPlainTerms && index + kWidest * kLanes<T> <= results.run; index += kWidest * kLanes<T>)
      average.template operator()<kWidest>(index, Whole{});
    for (; index + 4 * kLanes<T> <= results.run; index += 4 * kLanes<T>)
      average.template operator()<4>(index, Whole{});
    if (index + 2 * kLanes<T> <= results.run) {
      average.template operator()<2>(index, Whole{});
      index += 2 * kLanes<T>;
    }
    for_each_piece<kLanes<T>>(index, results.run, [&](int64_t at) TILEWRIGHT_INLINE_LAMBDA {
      average.template operator()<1>(at, Whole{});
    });
  }
  return watch.has_seen_others();
}

template <class In, class Out>
bool average_alike(AlikeResults results, const ResampledLines& lines) {
  // Results that follow each other without gaps on both sides, as rows do under a stride of 1, are one long run.
  if (results.in_step == results.run * kSize<In> && results.out_step == results.run * kSize<Out>) {
    results.run *= results.count;
    results.count = 1;
  }
  switch (results.run < kLanes<Wide<In>> ? 0 : results.taps * lines.rows->count) {
    case 2: return average_few_terms<In, Out, 2>(results, lines);
    case 3: return average_few_terms<In, Out, 3>(results, lines);
    case 4: return average_few_terms<In, Out, 4>(results, lines);
    case 5: return average_few_terms<In, Out, 5>(results, lines);
    case 6: return average_few_terms<In, Out, 6>(results, lines);
    case 7: return average_few_terms<In, Out, 7>(results, lines);
    case 8: return average_few_terms<In, Out, 8>(results, lines);
    case 9: return average_few_terms<In, Out, 9>(results, lines);
    default: return average_any_terms<In, Out>(results, lines);
  }
}

template <class In, class Out>
bool average_runs(const ResampledLines& lines) {
  const auto* const table = reinterpret_cast<const Taps*>(lines.table);
  bool may_overflow = false;
  for (int64_t line = 0; line < lines.count; ++line) {
    for (int64_t result = 0; result < lines.results; result += table[result].alike) {
      const Taps& taps = table[result];
      const int64_t step = taps.alike > 1 ? table[result + 1].first - taps.first : 0;
      may_overflow |= average_alike<In, Out>(
          {lines.in + line * lines.in_step + taps.first * lines.cell_step,
           lines.out + line * lines.out_step + result * lines.result_step, taps.alike, step * lines.cell_step,
           lines.result_step, lines.run, taps.count, taps.weight * lines.rows->factor},
          lines);
    }
  }
  return may_overflow;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
