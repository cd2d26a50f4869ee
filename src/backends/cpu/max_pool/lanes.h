// Pooling across lanes that have nothing to do with each other: channels, or the winners of an earlier pass.
#pragma once

#include "backends/cpu/max_pool/keys.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Covers [0, count) with calls of body<n>(at), where at(i) is the place of a bundle's vector i. The last vector
/// steps back, or overruns if it is the only one.
template <class Key, bool any_size, class Body>
TILEWRIGHT_INLINE void for_each_bundle(int64_t count, Body body) {
  constexpr int64_t kStep = kLanes<Key>;
  const int64_t last = count > kStep ? count - kStep : 0;
  const auto call = [&]<int n>(int64_t first) TILEWRIGHT_INLINE_LAMBDA {
    const int64_t final = first + (n - 1) * kStep < last ? first + (n - 1) * kStep : last;
    body.template operator()<n>([=](int i)
                                    TILEWRIGHT_INLINE_LAMBDA { return i == n - 1 ? final : first + i * kStep; });
  };
  int64_t first = 0;
  for (; first + (kBundle - 1) * kStep < count; first += kBundle * kStep) call.template operator()<kBundle>(first);
  if constexpr (any_size) {
    if (first + 2 * kStep < count) return call.template operator()<3>(first);
  }
  for (; first + kStep < count; first += 2 * kStep) call.template operator()<2>(first);
  if (first < count) call.template operator()<1>(first);
}

/// Writes a bundle, whose vector i belongs at `first + at(i)`.
template <bool may_be_output, class Rule, std::size_t n>
TILEWRIGHT_INLINE void write_bundle(const std::array<Rule, n>& best, Sink sink, int64_t first, auto at) {
  constexpr int64_t kKeyBytes = kSize<typename Rule::Key>;
  const auto write_with = [&](auto put) TILEWRIGHT_INLINE_LAMBDA {
    unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { put(best[i].key, sink.keys + (first + at(i)) * kKeyBytes); });
    if constexpr (Rule::kIndexed && kKeyBytes == 4 && may_be_output) {
      if (sink.widens_indices) {
        return unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
          const Tag<std::int32_t, kVectorBytes / 2> half;
          std::byte* const to = sink.indices + (first + at(i)) * kSize<int64_t>;
          put(hn::PromoteTo(Tag<int64_t>(), hn::LowerHalf(half, best[i].index)), to);
          put(hn::PromoteTo(Tag<int64_t>(), hn::UpperHalf(half, best[i].index)), to + kVectorBytes);
        });
      }
    }
    if constexpr (Rule::kIndexed) {
      unrolled<n>([&](int i)
                      TILEWRIGHT_INLINE_LAMBDA { put(best[i].index, sink.indices + (first + at(i)) * kKeyBytes); });
    }
  };
  if (may_be_output && sink.streams)
    return write_with([](auto vector, std::byte* to) TILEWRIGHT_INLINE_LAMBDA { stream_bytes(vector, to); });
  write_with([](auto vector, std::byte* to) TILEWRIGHT_INLINE_LAMBDA { store_bytes(vector, to); });
}

/// Some of a window's taps, from its first inside the tensor.
template <class Index>
struct TapList {
  // A 3 x 3 x 3 window fits. With more at once, the lines of a long window would evict each other.
  static constexpr int64_t kCapacity = 27;

  std::array<int64_t, kCapacity> offsets;
  std::array<Index, kCapacity> indices;
  int64_t count = 0;
  /// The offsets of the taps that no earlier window has.
  std::array<int64_t, kCapacity> fresh;
  int64_t fresh_count = 0;
};

/// Pools the taps of `windows` windows that lie `step` bytes and `index_step` indices apart. They start afresh, or,
/// if there is only one, from the `carried` winners. Adds `first_index` to the indices that result.
struct TapRun {
  const std::byte* first_tap;
  int64_t windows;
  int64_t step;
  int64_t first_index;
  int64_t index_step;
  int64_t channels;
  int64_t first_out;
  int64_t ahead;  ///< How far ahead of the fresh taps to fetch, or 0.
  Winners carried;
};

template <class Stored, class Rule>
[[gnu::noinline]] bool meet_taps(const TapList<typename Rule::Index>& taps, const TapRun& given, Sink out) {
  using Key = typename Rule::Key;
  using Index = typename Rule::Index;
  TapRun run = given;
  // Without indices, the channels of adjacent windows are one long row.
  if (!Rule::kIndexed && run.step == run.channels * kSize<Stored>) run.channels *= std::exchange(run.windows, 1);
  const int64_t count = taps.count;
  const int64_t fresh_count = run.ahead > 0 ? taps.fresh_count : 0;
  const bool afresh = run.carried.keys == nullptr;
  NanWatch<Rule> watch;
  for (int64_t window = 0; window < run.windows; ++window) {
    const std::byte* const first_tap = run.first_tap + window * run.step;
    for_each_bundle<Key, false>(run.channels, [&]<int n>(auto at) TILEWRIGHT_INLINE_LAMBDA {
      const auto load_tap = [&](int64_t tap) TILEWRIGHT_INLINE_LAMBDA {
        const auto* const cell = reinterpret_cast<const Stored*>(first_tap + taps.offsets[tap]);
        std::array<Vec<Key>, n> keys;
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
          keys[i] = load_keys<Key>(cell + at(i));
          if (i % 2 == 1 || i == n - 1) watch.see(keys[i / 2 * 2], keys[i]);
        });
        return keys;
      };
      for (int64_t tap = 0; n == kBundle && tap < fresh_count; ++tap) {
        for (int64_t line = 0; line < n * kLanes<Key> * kSize<Stored>; line += kLineBytes)
          prefetch(first_tap + at(0) * kSize<Stored>, taps.fresh[tap] + run.ahead + line);
      }
      std::array<Rule, n> best;
      if (afresh) {
        const auto keys = load_tap(0);
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i] = {keys[i], splat<Index>(0)}; });
      } else {
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i] = Rule::read(run.carried, at(i)); });
      }
      for (int64_t tap = afresh ? 1 : 0; tap < count; ++tap) {
        const auto keys = load_tap(tap);
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i].meet(keys[i], splat(taps.indices[tap])); });
      }
      unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        best[i].index = best[i].index + splat(static_cast<Index>(run.first_index + window * run.index_step));
      });
      write_bundle<std::is_same_v<Stored, Key>>(best, out, run.first_out + window * run.channels, at);
    });
  }
  return watch.saw_nan();
}

template <class Stored, class Rule>
bool pool_channels(const FirstPass& pass, Sink out) {
  using Key = typename Rule::Key;
  using Index = typename Rule::Index;
  const WindowAxis depth = pass.axes[kDepth];
  const WindowAxis height = pass.axes[kHeight];
  const WindowAxis width = pass.axes[kWidth];
  const Box windows = pass.windows;
  const Box cells = pass.cells;
  const BoxView x = pass.x;
  const int64_t channels = windows[kChannel].count;

  const int64_t whole_end = width.end_of_whole(windows[kWidth]);
  // A window with too many taps for one list carries its winners from list to list in these, by turns: the last
  // vector steps back over some that must not meet a tap twice.
  const int64_t carry_bytes = (channels + kLanes<Key>)*kSize<Key>;
  const auto carry = [&](int64_t turn) TILEWRIGHT_INLINE_LAMBDA {
    std::byte* const keys = pass.staging + turn % 2 * 2 * carry_bytes;
    return Winners{keys, keys + carry_bytes};
  };

  const auto is_fresh = [](const WindowAxis& axis, Range inside, int64_t offset) TILEWRIGHT_INLINE_LAMBDA {
    return offset + axis.stride > (inside.count - 1) * axis.dilation;
  };
  TapList<Index> taps;
  std::array<int64_t, 3> listed{};  // The shape of window that `taps` holds whole, if any.
  bool saw_nan = false;
  int64_t written = 0;
  for (int64_t slice = windows[kDepth].first; slice < windows[kDepth].end(); ++slice) {
    const Range slices = depth.taps(slice);
    for (int64_t row = windows[kHeight].first; row < windows[kHeight].end() && !saw_nan; ++row) {
      const Range rows = height.taps(row);
      const std::byte* const line = x.corner + (slices.first - cells[kDepth].first) * x.strides[kDepth] +
                                    (rows.first - cells[kHeight].first) * x.strides[kHeight];
      for (int64_t column = windows[kWidth].first; column < windows[kWidth].end();) {
        const Range columns = width.taps(column);
        TapRun run{line + (columns.first - cells[kWidth].first) * x.strides[kWidth],
                   1,
                   0,
                   0,
                   width.stride,
                   channels,
                   0,
                   0,
                   {}};
        int64_t turn = 0;
        if (listed[0] != slices.count || listed[1] != rows.count || listed[2] != columns.count) {
          taps.count = taps.fresh_count = 0;
          for (int64_t d = 0; d < slices.count * depth.dilation; d += depth.dilation) {
            for (int64_t h = 0; h < rows.count * height.dilation; h += height.dilation) {
              for (int64_t w = 0; w < columns.count * width.dilation; w += width.dilation) {
                if (taps.count == taps.kCapacity) {
                  saw_nan |= meet_taps<Stored, Rule>(taps, run, {carry(turn)});
                  run.carried = carry(turn++);
                  taps.count = taps.fresh_count = 0;
                }
                taps.offsets[taps.count] = d * x.strides[kDepth] + h * x.strides[kHeight] + w * x.strides[kWidth];
                if (is_fresh(depth, slices, d) && is_fresh(height, rows, h) && is_fresh(width, columns, w))
                  taps.fresh[taps.fresh_count++] = taps.offsets[taps.count];
                taps.indices[taps.count++] = static_cast<Index>((d * height.length + h) * width.length + w);
              }
            }
          }
          listed = {turn == 0 ? slices.count : 0, rows.count, columns.count};
        }
        if (turn == 0 && columns.count == width.kernel && column + 1 < whole_end) {
          run.windows = whole_end - column;
          run.step = width.stride * x.strides[kWidth];
          run.ahead = pass.prefetch_bytes;
        }
        run.first_index = (slices.first * height.length + rows.first) * width.length + columns.first;
        run.first_out = written;
        saw_nan |= meet_taps<Stored, Rule>(taps, run, out);
        written += run.windows * channels;
        column += run.windows;
      }
    }
  }
  return saw_nan;
}

template <class Rule>
void pool_winners(const LaterPass& given, Winners in, Sink out) {
  using Key = typename Rule::Key;
  const LaterPass pass = given;
  const int64_t inner = pass.inner;
  const int64_t tap_step = pass.axis.dilation * inner;
  const int64_t whole_end = pass.axis.stride == 1 ? pass.axis.end_of_whole(pass.windows) : 0;
  int64_t written = 0;
  for (int64_t outer = 0; outer < pass.outer; ++outer, in = Rule::advanced(in, pass.cells.count * inner)) {
    for (int64_t window = pass.windows.first; window < pass.windows.end();) {
      const Range taps = pass.axis.taps(window);
      // With stride 1, the whole windows are one long row.
      const int64_t together = taps.count == pass.axis.kernel && window < whole_end ? whole_end - window : 1;
      const Winners first_tap = Rule::advanced(in, (taps.first - pass.cells.first) * inner);
      for_each_bundle<Key, true>(together * inner, [&]<int n>(auto at) TILEWRIGHT_INLINE_LAMBDA {
        std::array<Rule, n> best;
        Winners tap = first_tap;
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i] = Rule::read(tap, at(i)); });
        for (int64_t left = taps.count; left > 1; --left) {
          tap = Rule::advanced(tap, tap_step);
          unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
            const Rule rival = Rule::read(tap, at(i));
            best[i].meet(rival.key, rival.index);
          });
        }
        write_bundle<true>(best, out, written, at);
      });
      written += together * inner;
      window += together;
    }
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
