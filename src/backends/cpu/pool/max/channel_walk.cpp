#include "backends/cpu/pool/max/channel_walk.h"

namespace tilewright::cpu {
namespace {

/// The taps of a window inside the tensor: depth, height and width.
using Taps = std::array<Range, 3>;

int64_t carry_bytes(int64_t channels, int64_t key_bytes) { return channels * key_bytes + kLineBytes; }

/// Calls add(offset, index, is_fresh) for each tap, counted from the first.
template <class Add>
void for_each_tap(const FirstPass& pass, const Taps& taps, Add add) {
  const auto& [image, channel, depth, height, width] = pass.axes;
  const auto is_fresh = [](const WindowAxis& axis, Range inside, int64_t offset) {
    return offset + axis.stride > (inside.count - 1) * axis.dilation;
  };
  for (int64_t d = 0; d < taps[0].count * depth.dilation; d += depth.dilation) {
    for (int64_t h = 0; h < taps[1].count * height.dilation; h += height.dilation) {
      const bool fresh_row = is_fresh(depth, taps[0], d) && is_fresh(height, taps[1], h);
      for (int64_t w = 0; w < taps[2].count * width.dilation; w += width.dilation) {
        add(dot({0, 0, d, h, w}, pass.x.strides), (d * height.length + h) * width.length + w,
            fresh_row && is_fresh(width, taps[2], w));
      }
    }
  }
}

}  // namespace

int64_t channel_staging_bytes(int64_t channels, int64_t key_bytes) { return 4 * carry_bytes(channels, key_bytes); }

bool pool_channels(const Passes& kernels, int64_t key_bytes, const FirstPass& pass, const Sink& out) {
  const auto& [image, channel, depth, height, width] = pass.axes;
  const Box& windows = pass.windows;
  const int64_t channels = windows[kChannel].count;
  const int64_t whole_end = width.end_of_whole(windows[kWidth]);
  // A window with too many taps for one list carries its winners from list to list in two buffers, by turns: the
  // last vector steps back over channels that must not meet a tap twice.
  const auto carry = [&](int64_t turn) {
    std::byte* const keys = pass.staging + turn % 2 * 2 * carry_bytes(channels, key_bytes);
    return Winners{keys, keys + carry_bytes(channels, key_bytes)};
  };

  TapList list;
  std::array<int64_t, 3> listed{};  // The shape of window that the list holds whole, if any.
  bool saw_nan = false;
  int64_t written = 0;
  /// Returns how many windows it took.
  const auto pool_from = [&](const Taps& taps, int64_t column) {
    const PoolIndex first_tap{0, 0, taps[0].first - pass.cells[kDepth].first,
                              taps[1].first - pass.cells[kHeight].first, taps[2].first - pass.cells[kWidth].first};
    TapRun run{.first_tap = pass.x.corner + dot(first_tap, pass.x.strides), .channels = channels};
    int64_t turn = 0;
    if (listed[0] != taps[0].count || listed[1] != taps[1].count || listed[2] != taps[2].count) {
      list.count = list.fresh_count = 0;
      for_each_tap(pass, taps, [&](int64_t offset, int64_t index, bool is_fresh) {
        if (list.count == TapList::kCapacity) {
          saw_nan |= kernels.channels(list, run, {carry(turn)});
          run.carried = carry(turn++);
          list.count = list.fresh_count = 0;
        }
        if (is_fresh) list.fresh[list.fresh_count++] = offset;
        list.offsets[list.count] = offset;
        list.indices[list.count++] = index;
      });
      listed = {turn == 0 ? taps[0].count : 0, taps[1].count, taps[2].count};
    }
    if (turn == 0 && taps[2].count == width.kernel && column + 1 < whole_end) {
      run.windows = whole_end - column;
      run.step = width.stride * pass.x.strides[kWidth];
      run.index_step = width.stride;
      run.ahead = pass.prefetch_bytes;
    }
    run.first_index = (taps[0].first * height.length + taps[1].first) * width.length + taps[2].first;
    run.first_out = written;
    saw_nan |= kernels.channels(list, run, out);
    written += run.windows * channels;
    return run.windows;
  };
  for (int64_t slice = windows[kDepth].first; slice < windows[kDepth].end(); ++slice) {
    for (int64_t row = windows[kHeight].first; row < windows[kHeight].end() && !saw_nan; ++row) {
      Taps taps{depth.taps(slice), height.taps(row)};
      for (int64_t column = windows[kWidth].first; column < windows[kWidth].end();
           column += pool_from(taps, column))
        taps[2] = width.taps(column);
    }
  }
  return saw_nan;
}

}  // namespace tilewright::cpu
