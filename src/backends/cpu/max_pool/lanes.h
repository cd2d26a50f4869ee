// Pooling across lanes that have nothing to do with each other: channels, or the winners of an earlier pass.
#pragma once

#include "backends/cpu/max_pool/keys.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Some of a window's taps, from its first inside the tensor.
template <class Key>
struct TapList {
  // A 3 x 3 x 3 window fits. With more at once, the lines of a long window would evict each other.
  static constexpr int64_t kCapacity = 27;

  std::array<int64_t, kCapacity> offsets;
  std::array<IndexOf<Key>, kCapacity> indices;
  int64_t count = 0;
};

/// Lets the taps meet each channel's winner so far, or start afresh. Adds `first_index` to the indices that result.
template <class Stored, class Key, bool indexed>
TILEWRIGHT_INLINE void meet_taps(const TapList<Key>& taps, const std::byte* window, int64_t channels, bool afresh,
                                 int64_t first_index, int64_t ahead, Winners in, Winners out) {
  using Index = IndexOf<Key>;
  const int64_t count = taps.count;
  for_each_bundle<Key>(channels, [&]<int vectors>(int64_t first) TILEWRIGHT_INLINE_LAMBDA {
    const auto keys_at = [&](int64_t tap, int i) TILEWRIGHT_INLINE_LAMBDA {
      return load_keys<Key>(reinterpret_cast<const Stored*>(window + taps.offsets[tap]) + first + i * kLanes<Key>);
    };
    std::array<Best<Key, indexed>, vectors> best;
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      best[i] = afresh ? Best<Key, indexed>{keys_at(0, i), splat<Index>(0)}
                       : Best<Key, indexed>::read(in, first + i * kLanes<Key>);
    }
    for (int64_t tap = afresh ? 1 : 0; tap < count; ++tap) {
      if constexpr (vectors > 1) {
        for (int64_t line = 0; line < vectors * kLanes<Key> * kSize<Stored>; line += kLineBytes) {
          if (ahead) prefetch(window + taps.offsets[tap] + first * kSize<Stored>, ahead + line);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) best[i].meet(keys_at(tap, i), splat(taps.indices[tap]));
    }
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      best[i].index = best[i].index + splat(static_cast<Index>(first_index));
      best[i].write(out, first + i * kLanes<Key>);
    }
  });
}

template <class Stored, class Key, bool indexed>
void pool_channels(const FirstPass& pass, Winners out) {
  const WindowAxis depth = pass.axes[kDepth];
  const WindowAxis height = pass.axes[kHeight];
  const WindowAxis width = pass.axes[kWidth];
  const Box windows = pass.windows;
  const Box cells = pass.cells;
  const BoxView x = pass.x;
  const int64_t channels = windows[kChannel].count;
  const int64_t ahead = pass.prefetch_bytes;
  // A window with too many taps for one list carries its winners from list to list in these, by turns: the last
  // vector steps back over some that must not meet a tap twice.
  const int64_t carry_bytes = (channels + kLanes<Key>)*kSize<Key>;
  const auto carry = [&](int64_t turn) TILEWRIGHT_INLINE_LAMBDA {
    std::byte* const keys = pass.staging + turn % 2 * 2 * carry_bytes;
    return Winners{keys, keys + carry_bytes};
  };

  TapList<Key> taps;
  std::array<int64_t, 3> listed{};  ///< The shape of window that `taps` holds whole, if any.
  for (int64_t slice = windows[kDepth].first; slice < windows[kDepth].end(); ++slice) {
    const Range slices = depth.taps(slice);
    for (int64_t row = windows[kHeight].first; row < windows[kHeight].end(); ++row) {
      const Range rows = height.taps(row);
      const std::byte* const line = x.corner + (slices.first - cells[kDepth].first) * x.strides[kDepth] +
                                    (rows.first - cells[kHeight].first) * x.strides[kHeight];
      const int64_t line_index = (slices.first * height.length + rows.first) * width.length;
      for (int64_t column = windows[kWidth].first; column < windows[kWidth].end(); ++column) {
        const Range columns = width.taps(column);
        const std::byte* const window = line + (columns.first - cells[kWidth].first) * x.strides[kWidth];
        int64_t turn = 0;
        if (listed[0] != slices.count || listed[1] != rows.count || listed[2] != columns.count) {
          taps.count = 0;
          for (int64_t d = 0; d < slices.count * depth.dilation; d += depth.dilation) {
            for (int64_t h = 0; h < rows.count * height.dilation; h += height.dilation) {
              for (int64_t w = 0; w < columns.count * width.dilation; w += width.dilation) {
                if (taps.count == TapList<Key>::kCapacity) {
                  meet_taps<Stored, Key, indexed>(taps, window, channels, turn == 0, 0, ahead, carry(turn),
                                                  carry(turn + 1));
                  taps.count = 0;
                  ++turn;
                }
                taps.offsets[taps.count] = d * x.strides[kDepth] + h * x.strides[kHeight] + w * x.strides[kWidth];
                taps.indices[taps.count++] = static_cast<IndexOf<Key>>((d * height.length + h) * width.length + w);
              }
            }
          }
          listed = {turn == 0 ? slices.count : 0, rows.count, columns.count};
        }
        meet_taps<Stored, Key, indexed>(taps, window, channels, turn == 0, line_index + columns.first, ahead,
                                        carry(turn), out);
        out.keys += channels * kSize<Key>;
        if constexpr (indexed) out.indices += channels * kSize<Key>;
      }
    }
  }
}

template <class Key, bool indexed>
void pool_winners(const LaterPass& given, Winners in, Winners out) {
  const LaterPass pass = given;
  const int64_t inner = pass.inner;
  int64_t written = 0;
  for (int64_t outer = 0; outer < pass.outer; ++outer) {
    for (int64_t window = pass.windows.first; window < pass.windows.end(); ++window, written += inner) {
      const Range taps = pass.axis.taps(window);
      const int64_t start = (outer * pass.cells.count + taps.first - pass.cells.first) * inner;
      for_each_bundle<Key>(inner, [&]<int vectors>(int64_t first) TILEWRIGHT_INLINE_LAMBDA {
        std::array<Best<Key, indexed>, vectors> best;
        int64_t at = start + first;
#pragma GCC unroll 4
        for (int i = 0; i < vectors; ++i) best[i] = Best<Key, indexed>::read(in, at + i * kLanes<Key>);
        for (int64_t tap = 1; tap < taps.count; ++tap) {
          at += pass.axis.dilation * inner;
#pragma GCC unroll 4
          for (int i = 0; i < vectors; ++i) {
            const auto rival = Best<Key, indexed>::read(in, at + i * kLanes<Key>);
            best[i].meet(rival.key, rival.index);
          }
        }
#pragma GCC unroll 4
        for (int i = 0; i < vectors; ++i) best[i].write(out, written + first + i * kLanes<Key>);
      });
    }
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
