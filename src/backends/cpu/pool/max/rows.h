// Pooling along rows, with a window per lane. Taps that are padding read past their row, and are masked. So rows
// that follow each other in memory, with the windows in step, are pooled as one long run that wastes no lane.
#pragma once

#include "backends/cpu/pool/max/row_taps.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Runs of windows over keys, or over bf16, which is as quick to widen as to load. A vector may overrun a run, both
/// in reading and in writing.
template <class Source>
struct Runs {
  const Source* first_tap;
  int64_t count;
  int64_t step;  ///< In elements.
  int64_t windows;
  int64_t first_index;  ///< Of the first tap.
  int64_t index_step;
  int64_t ahead;
  // A window starts at column first_column + columns[window] of a row of `cells`. Only the taps outside `inside`
  // can miss that row.
  const hwy::MakeSigned<WideKey<Source>>* columns;
  int64_t first_column;
  int64_t cells;
  Range inside;
};

inline constexpr Range kAllTaps{0, kMaxBytes};

/// `inside` is Runs::inside, which the caller may know at compile time.
template <class Rule, class Kind, class Source>
TILEWRIGHT_INLINE bool pool_runs_with(const Runs<Source> runs, const Kind kind, const Range inside, Winners out) {
  using Key = typename Rule::Key;
  using Index = typename Rule::Index;
  constexpr int64_t kStep = kLanes<Key>;
  const auto index = [](int64_t value) TILEWRIGHT_INLINE_LAMBDA { return splat(static_cast<Index>(value)); };
  const Vec<Index> first_indices = multiples_of<Index>(kind.stride) + index(runs.first_index);
  // Counting columns from the least index makes one comparison do for both ends of a row.
  const Vec<Index> row_end = index(kLowest<Index> + runs.cells);
  const Vec<Index> first_column = index(runs.first_column) ^ splat(kLowest<Index>);

  NanWatch<Rule> watch;
  for (int64_t run = 0; run < runs.count; ++run, out = Rule::advanced(out, runs.windows)) {
    const Source* start = runs.first_tap + run * runs.step;
    Vec<Index> indices = first_indices + index(run * runs.index_step);
    int64_t window = 0;
    const auto pool = [&]<int n>() TILEWRIGHT_INLINE_LAMBDA {
      int64_t line = 0;
      do {
        prefetch(start, runs.ahead + line);
      } while ((line += kLineBytes) < n * kind.stride * kStep * kSize<Source>);
      const auto columns = [&](int i) TILEWRIGHT_INLINE_LAMBDA {
        return load_keys<Index>(runs.columns + window + i * kStep);
      };
      std::array<Rule, n> best;
      Vec<Index> offset = splat<Index>(0);
      kind.template each<n>(start, watch, [&](int64_t tap, auto is_first, auto keys) TILEWRIGHT_INLINE_LAMBDA {
        const auto meet = [&](int i, Vec<Key> rival) TILEWRIGHT_INLINE_LAMBDA {
          if constexpr (is_first) {
            best[i] = {rival, offset};
          } else {
            best[i].meet(rival, offset);
          }
        };
        if (inside.count == kAllTaps.count || (tap >= inside.first && tap < inside.end())) {
          unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { meet(i, keys(i)); });
        } else {
          unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
            const auto hits = columns(i) + (first_column + offset) < row_end;
            meet(i, hn::IfThenElse(hn::RebindMask(Tag<Key>(), hits), keys(i), splat(kNoKey<Key>)));
          });
        }
        offset = offset + index(kind.dilation);
      });
      unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        Vec<Index> won = best[i].index;
        if (Rule::kIndexed && inside.first > 0) {
          // If no cell beat the padding, the first cell wins.
          const Vec<Index> padding = index(-runs.first_column) - columns(i);
          for (int64_t tap = 0; kind.dilation > 1 && tap < inside.first; ++tap)
            won = won + hn::IfThenElseZero(won < padding, index(kind.dilation));
          won = hn::Max(won, padding);
        }
        Rule{best[i].key, won + indices}.write(out, window + i * kStep);
        indices = indices + index(kStep * kind.stride);
      });
      window += n * kStep;
      start += n * kStep * kind.stride;
    };
    while (Kind::kVectors > 1 && window + (Kind::kVectors - 1) * kStep < runs.windows)
      pool.template operator()<Kind::kVectors>();
    while (window < runs.windows) pool.template operator()<1>();
  }
  return watch.saw_nan();
}

template <class Rule, Range... known_inside, class Kind, class Source>
[[gnu::noinline]] bool pool_runs_of(const Runs<Source>& runs, Kind kind, Winners out) {
  if constexpr (sizeof...(known_inside) > 0) {
    if constexpr (requires { kind.kSquareTaps; }) kind.dilation = 1;
    return pool_runs_with<Rule>(runs, kind, known_inside..., out);
  } else {
    return pool_runs_with<Rule>(runs, kind, runs.inside, out);
  }
}

template <class Rule, class Source, int last_taps = 1>
TILEWRIGHT_INLINE bool pool_unpadded(const WindowAxis& axis, const Runs<Source>& runs, Winners out) {
  using Kind = SpacedWindows<Source, last_taps>;
  if constexpr (last_taps < Kind::kSquareTaps) {
    if (axis.kernel % Kind::kSquareTaps != last_taps)
      return pool_unpadded<Rule, Source, last_taps + 1>(axis, runs, out);
  }
  return pool_runs_of<Rule, kAllTaps>(runs, Kind{axis.stride, axis.kernel, 1}, out);
}

template <class Rule, class Source>
[[gnu::noinline]] bool pool_runs(const WindowAxis& axis, const Runs<Source>& runs, Winners out) {
  if (axis.stride == 1) return pool_runs_of<Rule>(runs, AdjacentWindows<Source>{axis.kernel, axis.dilation}, out);
  const auto [first, taps] = runs.inside;
  // Loops with fewer questions, for the keys that models have.
  if constexpr (!Rule::kMindsNan && std::is_same_v<typename Rule::Key, float>) {
    if (axis.stride == 2 && axis.dilation == 1 && axis.kernel == 2) {
      const AlternateWindows<Source, 2> kind;
      return taps == 2 ? pool_runs_of<Rule, kAllTaps>(runs, kind, out) : pool_runs_of<Rule>(runs, kind, out);
    }
    if (axis.stride == 2 && axis.dilation == 1 && axis.kernel == 3) {
      const AlternateWindows<Source, 3> kind;
      return taps == 3                 ? pool_runs_of<Rule, kAllTaps>(runs, kind, out)
             : first == 1 && taps == 2 ? pool_runs_of<Rule, Range{1, 2}>(runs, kind, out)
                                       : pool_runs_of<Rule>(runs, kind, out);
    }
    if (axis.dilation == 1 && taps == axis.kernel) return pool_unpadded<Rule>(axis, runs, out);
  }
  return pool_runs_of<Rule>(runs, SpacedWindows<Source, 0>{axis.stride, axis.kernel, axis.dilation}, out);
}

/// With `overrun`, it may read and write up to a vector too much.
template <class Key, class Stored>
TILEWRIGHT_INLINE void widen_run(const Stored* from, Key* to, int64_t count, bool overrun, int64_t ahead) {
  constexpr int64_t kStep = kLanes<Key>;
  int64_t done = 0;
  for (; done + kBundle * kStep <= count; done += kBundle * kStep) {
    for (int64_t line = 0; line < kBundle * kStep * kSize<Stored>; line += kLineBytes)
      prefetch(from + done, ahead + line);
    unrolled<kBundle>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
      store_bytes(load_keys<Key>(from + done + i * kStep), to + done + i * kStep);
    });
  }
  prefetch(from + done, ahead);
  for (const int64_t end = overrun ? count : count - kStep + 1; done < end; done += kStep)
    store_bytes(load_keys<Key>(from + done), to + done);
#pragma GCC unroll 1
  for (; done < count; ++done) to[done] = load_key<Key>(unoptimised(from + done));
}

/// Runs are pooled where they lie. Only those that must be widened, or that lie at an end of the readable memory,
/// are first copied to the staging buffer.
template <class Stored, class Rule>
bool pool_rows(const RowPass& pass, Winners out) {
  using Key = typename Rule::Key;
  using Source = std::conditional_t<std::is_same_v<Stored, BF16>, BF16, Key>;
  constexpr bool kWidens = !std::is_same_v<Source, Stored>;
  const std::byte* const last_run = pass.first_cell + (pass.runs - 1) * pass.step;
  const int64_t room_before = (pass.step < 0 ? last_run : pass.first_cell) - pass.readable.data();
  const int64_t room_after = pass.readable.data() + pass.readable.size() -
                             (pass.step < 0 ? pass.first_cell : last_run) - pass.run_cells * kSize<Stored>;

  Runs<Source> runs{reinterpret_cast<const Source*>(pass.first_cell),
                    pass.runs,
                    pass.step / kSize<Source>,
                    pass.run_windows,
                    pass.first_index + pass.first_column,
                    pass.index_step,
                    pass.prefetch_bytes,
                    reinterpret_cast<const typename Rule::Index*>(pass.columns),
                    pass.first_column,
                    pass.row_cells,
                    pass.inside};
  if (kWidens || room_before < -pass.first_column * kSize<Source> || room_after < pass.margin * kSize<Source>) {
    Source* const staged = reinterpret_cast<Source*>(pass.staging) + pass.margin;
    for (int64_t run = 0; run < pass.runs; ++run) {
      const std::byte* const from = pass.first_cell + run * pass.step;
      if constexpr (kWidens) {
        widen_run(reinterpret_cast<const Stored*>(from), staged + run * pass.run_cells, pass.run_cells,
                  room_after >= kLanes<Key> * kSize<Stored>, pass.prefetch_bytes);
      } else {
        std::memcpy(staged + run * pass.run_cells, from, pass.run_cells * kSize<Source>);
      }
    }
    // What was there before might look like a NaN.
    std::memset(staged + pass.first_column, 0, -pass.first_column * kSize<Source>);
    std::memset(staged + pass.runs * pass.run_cells, 0, pass.margin * kSize<Source>);
    runs.first_tap = staged;
    runs.step = pass.run_cells;
    runs.ahead = 0;
  }
  runs.first_tap += pass.first_column;
  return pool_runs<Rule>(pass.axis, runs, out);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
