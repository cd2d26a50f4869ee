// Pooling a window at a time, with vectors along its rows.
#pragma once

#include "backends/cpu/max_pool/keys.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// The greater, or a NaN if either is one.
template <class V>
TILEWRIGHT_INLINE V winner_of(V holder, V rival) {
  if constexpr (std::is_floating_point_v<hn::TFromV<V>>)
    return hn::IfThenElse(hn::IsNaN(rival), rival, max_or_second(rival, holder));
  return hn::Max(rival, holder);
}

template <class Stored>
struct WindowScan {
  using Key = WideKey<Stored>;
  static constexpr int64_t kStep = kLanes<Key>;

  Key best = kNoKey<std::conditional_t<std::is_integral_v<Stored>, Stored, Key>>;
  int64_t index = -1;

  TILEWRIGHT_INLINE void meet_each(const std::byte* from, int64_t step, int64_t count, int64_t first_index,
                                   int64_t index_step) {
    for (int64_t i = 0; i < count; ++i) {
      const Key rival = load_key<Key>(reinterpret_cast<const Stored*>(from + i * step));
      bool wins = rival > best || index < 0;
      if constexpr (std::is_floating_point_v<Key>) wins |= __builtin_isnan(rival) != 0;
      best = wins ? rival : best;
      index = wins ? first_index + i * index_step : index;
    }
  }

  /// At least a vector of adjacent cells. Only if their maximum is a new one are they read again for its place.
  TILEWRIGHT_INLINE void meet_adjacent(const Stored* from, int64_t count, int64_t first_index) {
    const Tag<Key> tag;
    const int64_t last = count - kStep;
    Vec<Key> tops = load_keys<Key>(from);
    Vec<Key> others = load_keys<Key>(from + last);
    int64_t at = kStep;
    for (; at + kStep < last; at += 2 * kStep) {
      tops = winner_of(tops, load_keys<Key>(from + at));
      others = winner_of(others, load_keys<Key>(from + at + kStep));
    }
    if (at < last) tops = winner_of(tops, load_keys<Key>(from + at));
    tops = winner_of(tops, others);
    if constexpr (std::is_floating_point_v<Key>) {
      if (!hn::AllFalse(tag, hn::IsNaN(tops))) {
        for (at = count - 1; at > 0 && __builtin_isnan(load_key<Key>(from + at)) == 0;) --at;
        return take(from, at, first_index);
      }
    }
    if (index >= 0 && hn::AllFalse(tag, tops > splat(best))) return;
    const Vec<Key> top = hn::MaxOfLanes(tag, tops);
    for (at = 0; at < last && hn::AllFalse(tag, load_keys<Key>(from + at) == top);) at += kStep;
    at = at < last ? at : last;
    // Another thread may have changed the input, and then there is no such lane.
    const int64_t lane = hn::FindFirstTrue(tag, load_keys<Key>(from + at) == top);
    take(from, at + (lane < 0 ? 0 : lane), first_index);
  }

  TILEWRIGHT_INLINE void take(const Stored* from, int64_t at, int64_t first_index) {
    best = load_key<Key>(from + at);
    index = first_index + at;
  }
};

template <class Stored>
TILEWRIGHT_INLINE WindowScan<Stored> scan_window(const FirstPass& pass, const std::byte* plane, Range slices,
                                                 Range rows, Range columns) {
  // A piece is still in the first cache if it must be read again.
  constexpr int64_t kPiece = 1024;
  const PoolIndex& strides = pass.x.strides;
  const WindowAxis& width = pass.axes[kWidth];
  const bool adjacent = strides[kWidth] == kSize<Stored> && width.dilation == 1;
  WindowScan<Stored> scan;
  if (columns.count == 0) return scan;
  for (int64_t d = 0; d < slices.count; ++d) {
    const int64_t slice = slices.first + d * pass.axes[kDepth].dilation;
    for (int64_t h = 0; h < rows.count; ++h) {
      const int64_t row = rows.first + h * pass.axes[kHeight].dilation;
      const std::byte* const from =
          plane + (slice * strides[kDepth] + row * strides[kHeight] + columns.first * strides[kWidth]);
      const int64_t first_index = (slice * pass.axes[kHeight].length + row) * width.length + columns.first;
      if (!adjacent || columns.count < scan.kStep) {
        scan.meet_each(from, columns.count > 1 ? width.dilation * strides[kWidth] : 0, columns.count, first_index,
                       width.dilation);
        continue;
      }
      for (int64_t done = 0, count = 0; done < columns.count; done += count) {
        count = columns.count - done < 2 * kPiece ? columns.count - done : kPiece;
        scan.meet_adjacent(reinterpret_cast<const Stored*>(from) + done, count, first_index + done);
      }
    }
  }
  return scan;
}

/// Here the view's corner is cell 0 of the box's first plane, as a window may have no cell at all.
template <class Stored>
bool scan_windows(const FirstPass& given, Sink out) {
  const FirstPass pass = given;
  const Box& windows = pass.windows;
  const int64_t channels = windows[kChannel].count;
  const int64_t per_plane = windows[kDepth].count * windows[kHeight].count * windows[kWidth].count;
  const bool planar = pass.order == Order::planar;
  for (int64_t channel = 0; channel < channels; ++channel) {
    int64_t at = planar ? channel * per_plane : channel;
    for (int64_t slice = windows[kDepth].first; slice < windows[kDepth].end(); ++slice) {
      for (int64_t row = windows[kHeight].first; row < windows[kHeight].end(); ++row) {
        for (int64_t column = windows[kWidth].first; column < windows[kWidth].end();
             ++column, at += planar ? 1 : channels) {
          const auto scan = scan_window<Stored>(pass, pass.x.corner + channel * pass.x.strides[kChannel],
                                                pass.axes[kDepth].taps(slice), pass.axes[kHeight].taps(row),
                                                pass.axes[kWidth].taps(column));
          reinterpret_cast<WideKey<Stored>*>(out.keys)[at] = scan.best;
          reinterpret_cast<int64_t*>(out.indices)[at] = scan.index;
        }
      }
    }
  }
  return false;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
