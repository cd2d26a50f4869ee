// Pooling a window at a time, with vectors along its rows.
#pragma once

#include "backends/cpu/pool/max/keys.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class Stored>
struct WindowScan {
  using Key = WideKey<Stored>;
  static constexpr int64_t kStep = kLanes<Key>;

  Key best = kNoKey<std::conditional_t<std::is_integral_v<Stored>, Stored, Key>>;
  int64_t index = -1;
  /// While this is not empty, the winner is somewhere in it, and `index` is that of its start.
  std::span<const Stored> piece{};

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

  /// At least a vector of adjacent cells. It finds only their maximum: most never hold the winner.
  TILEWRIGHT_INLINE void meet_adjacent(const Stored* from, int64_t count, int64_t first_index, int64_t ahead) {
    const Tag<Key> tag;
    const int64_t last = count - kStep;
    NanWatch<Best<Key, false, false>> watch;
    Vec<Key> tops = load_keys<Key>(from + last);
    watch.see(tops);
    int64_t at = 0;
    for (; at + (kBundle - 1) * kStep < last; at += kBundle * kStep) {
      for (int64_t line = 0; line < kBundle * kStep * kSize<Stored>; line += kLineBytes)
        prefetch(from + at, ahead + line);
      const auto pair = [&](int64_t first) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<Key> a = load_keys<Key>(from + first);
        const Vec<Key> b = load_keys<Key>(from + first + kStep);
        watch.see(a, b);
        return hn::Max(a, b);
      };
      tops = hn::Max(tops, hn::Max(pair(at), pair(at + 2 * kStep)));
    }
    for (; at < last; at += kStep) {
      watch.see(load_keys<Key>(from + at));
      tops = hn::Max(tops, load_keys<Key>(from + at));
    }
    if (watch.saw_nan()) {
      piece = {};
      return meet_each(reinterpret_cast<const std::byte*>(from), kSize<Stored>, count, first_index, 1);
    }
    if (index >= 0 && hn::AllFalse(tag, tops > splat(best))) return;
    best = hn::GetLane(hn::MaxOfLanes(tag, tops));
    index = first_index;
    piece = {from, static_cast<std::size_t>(count)};
  }

  /// Finds the winner in its piece.
  TILEWRIGHT_INLINE void locate() {
    const Tag<Key> tag;
    const auto is_best = [&](int64_t at)
                             TILEWRIGHT_INLINE_LAMBDA { return load_keys<Key>(piece.data() + at) == splat(best); };
    const int64_t last = std::ssize(piece) - kStep;
    int64_t at = 0;
    while (at < last && hn::AllFalse(tag, is_best(at))) at += kStep;
    at = at < last ? at : last;
    // Another thread may have changed the input, and then there is no such lane.
    const int64_t lane = hn::FindFirstTrue(tag, is_best(at));
    at += lane < 0 ? 0 : lane;
    best = load_key<Key>(piece.data() + at);
    index += at;
  }
};

template <class Stored>
TILEWRIGHT_INLINE WindowScan<Stored> scan_window(const FirstPass& pass, const std::byte* plane, Range slices,
                                                 Range rows, Range columns) {
  // Longer pieces take longer to find the winner in, and shorter ones to compare with each other.
  constexpr int64_t kPiece = 512;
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
        scan.meet_adjacent(reinterpret_cast<const Stored*>(from) + done, count, first_index + done,
                           pass.prefetch_bytes);
      }
    }
  }
  // Without indices, only the sign of a zero depends on which cell it is.
  if (!scan.piece.empty() && (pass.indexed || scan.best == 0)) scan.locate();
  return scan;
}

/// Here the view's corner is cell 0 of the box's first plane, as a window may have no cell at all.
template <class Stored>
void scan_windows(const FirstPass& given, Winners out) {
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
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
