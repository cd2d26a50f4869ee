#include "backends/cpu/pool/max/box_sizes.h"

#include <functional>

namespace tilewright::cpu {
namespace {

// More never fits a cache. Starting from here keeps the sizes from overflowing.
constexpr PoolIndex kLargestBox{1, 1 << 10, 1 << 8, 1 << 12, 1 << 16};

// Whole lines of channels, even where they are transposed.
constexpr int64_t kChannelUnit = 16;

/// Cuts a box down, an axis at a time.
class Cutter {
 public:
  Cutter(const PoolIndex& lengths, std::function<int64_t(const PoolIndex&)> bytes)
      : lengths_(lengths), bytes_(std::move(bytes)) {
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis) extent_[axis] = std::min(lengths[axis], kLargestBox[axis]);
  }

  const PoolIndex& extent() const { return extent_; }
  int64_t bytes() const { return bytes_(extent_); }

  /// Shortens the axis until the box fits the budget, but not below `least`, and to even parts of whole units.
  void cut(PoolAxis axis, int64_t least, int64_t budget, int64_t unit = 1) {
    const int64_t before = extent_[axis];
    if (before <= least || bytes() <= budget) return;
    for (int64_t too_long = before; least + 1 < too_long;) {
      extent_[axis] = (least + too_long) / 2;
      (bytes() <= budget ? least : too_long) = extent_[axis];
    }
    extent_[axis] = std::min(round_up(ceil_div(lengths_[axis], ceil_div(lengths_[axis], least)), unit), before);
  }

 private:
  PoolIndex lengths_;
  PoolIndex extent_{};
  std::function<int64_t(const PoolIndex&)> bytes_;
};

/// The cells that a window shares with the next.
int64_t overlap(const WindowAxis& axis) { return std::clamp<int64_t>(axis.span() - axis.stride, 0, axis.length); }

}  // namespace

PoolIndex choose_windows(const Search& search, const Target& target) {
  const Pooling& pooling = search.pooling();
  const PoolIndex windows = each_axis(pooling, &WindowAxis::windows);
  // The input only passes through the cache. It counts so that big windows make several tasks.
  Cutter box(windows, [&](const PoolIndex& extent) {
    const BoxedTensor x = search.input(extent);
    return search.scratch(extent).bytes + std::min(cells_in(x.extent), kMaxBytes / 8) * x.element_bytes / 8;
  });
  // Starting a box costs more than its winners' leaving the first cache does.
  const int64_t small = std::min(4 * target.l1_bytes, target.l2_bytes / 4);
  // Rows and channels are cut only for the second cache, or to give every thread a task.
  const int64_t share =
      pooling.axes[kImage].length >= 2 * target.cores ? kMaxBytes : box.bytes() / (2 * target.cores);
  const int64_t large = std::clamp(share, small, std::max(small, target.l2_bytes / 2));
  // A later pass needs the first to be repeated on the halo.
  const auto least = [&](PoolAxis axis, int64_t halos) {
    return search.is_separable()
               ? std::max<int64_t>(halos * overlap(pooling.axes[axis]) / pooling.axes[axis].stride, 1)
               : 1;
  };
  const bool planar = search.memory_order() == Order::planar;
  const bool by_channels = search.method() == Method::channels;
  const int64_t channel_unit = by_channels ? std::max(kChannelUnit, search.lanes()) : planar ? 1 : kChannelUnit;

  if (planar) box.cut(kChannel, channel_unit, small, channel_unit);
  // Six halos long, a box repeats about a sixth of its work.
  for (const PoolAxis axis : {kDepth, kHeight}) box.cut(axis, least(axis, 6), small);
  // With whole rows the last pass writes the outputs itself, and leaves its half of the scratch memory alone.
  const bool keys_are_values = search.kernels().key_bytes == size_of(pooling.dtype);
  if (by_channels && !planar && search.is_separable() && keys_are_values &&
      box.bytes() <= std::min(share, target.l2_bytes))
    return box.extent();
  if (search.method() == Method::rows) {
    box.cut(kWidth, 4 * search.lanes(), large, search.lanes());
  } else {
    box.cut(kWidth, 1, search.is_separable() || search.gathers(box.extent()) ? large : small);
  }
  box.cut(kChannel, planar ? channel_unit : 4 * channel_unit, large, channel_unit);
  for (const PoolAxis axis : {kDepth, kHeight}) box.cut(axis, least(axis, 1), 2 * target.l2_bytes);
  box.cut(kChannel, by_channels ? channel_unit : 1, 2 * target.l2_bytes, by_channels ? channel_unit : 1);
  return box.extent();
}

bool gathering_pays(const Pooling& pooling) {
  // A gather spends a few instructions on each tap of a vector of windows, and a scatter some forty on them all.
  constexpr int64_t kMostTaps = 12;
  int64_t taps = 1;
  int64_t windows = 1;
  for (const WindowAxis& axis : pooling.axes) {
    taps *= std::min(axis.span(), kMostTaps + 1);
    windows *= std::min(axis.most_windows_over(1), kMostTaps);
  }
  // Without overlap, it is as cheap as clearing the cells.
  return windows == 1 || (taps <= kMostTaps && windows <= Gather::kMostWindows);
}

PoolIndex choose_chunk(const Pooling& pooling, Order order, Order memory_order, int64_t sum_bytes,
                       const Target& target, int64_t most_channels) {
  const PoolIndex lengths = each_axis(pooling, &WindowAxis::length);
  Cutter box(lengths, [&](const PoolIndex& extent) { return cells_in(extent) * sum_bytes; });
  const int64_t small = 2 * target.l1_bytes;
  const int64_t large = std::max(small, target.l2_bytes / 4);
  const int64_t channel_unit = order == Order::planar && memory_order == Order::planar ? 1 : kChannelUnit;
  // A gather loses little to short rows, but parts of pixels can be neither streamed nor fetched well.
  const bool keeps_pixels = order == Order::channels_last && memory_order == order && gathering_pays(pooling);

  box.cut(kChannel, order == Order::channels_last ? std::min(most_channels, Scatter::kBatch) : most_channels, 0,
          channel_unit);
  if (memory_order == Order::planar) box.cut(kChannel, channel_unit, small, channel_unit);
  for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
    // A window that reaches over several chunks is looked at for each.
    const WindowAxis& along = pooling.axes[axis];
    const int64_t unit = along.windows > 1 && along.stride <= along.span() ? along.stride : 1;
    const int64_t least = along.windows > 1 ? round_up(std::max<int64_t>(4 * overlap(along), 1), unit) : 1;
    box.cut(axis, least, small, unit);
    if (axis == kHeight && !keeps_pixels) box.cut(kChannel, 4 * channel_unit, large, channel_unit);
    box.cut(axis, 1, large);
    if (box.extent()[axis] > 1) break;
  }
  // Only now is it known where the chunk stops being whole.
  PoolIndex chunk = box.extent();
  if (chunk[kWidth] < lengths[kWidth]) chunk[kHeight] = chunk[kDepth] = 1;
  if (chunk[kHeight] < lengths[kHeight]) chunk[kDepth] = 1;
  return chunk;
}

PoolIndex most_windows_over(const Pooling& pooling, const PoolIndex& cells) {
  PoolIndex windows{};
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis)
    windows[axis] = pooling.axes[axis].most_windows_over(cells[axis]);
  return windows;
}

PoolIndex leading_box(PoolIndex box, int64_t cells) {
  for (const PoolAxis axis : {kWidth, kHeight, kDepth}) {
    const int64_t length = box[axis];
    box[axis] = ceil_div(length, ceil_div(length, std::max<int64_t>(cells, 1)));
    cells /= length;
  }
  return box;
}

int64_t ordinary_scratch(const Target& target) { return 4 * target.l2_bytes; }

int64_t workspace_budget(const Pooling& pooling) {
  return bytes_of(pooling, &WindowAxis::length, size_of(pooling.dtype)) / 2;
}

bool is_affordable(const Pooling& pooling, int64_t worker_bytes, const Target& target) {
  // A strategy that could keep fewer workers than this busy gives way to one that needs no halo, and is up to about
  // 2.5 times as slow on a core (measured on Zen 5). All give the same bits, so the choice may count the cores.
  constexpr int kLeastWorkers = 4;
  return worker_bytes <=
         std::max(ordinary_scratch(target), workspace_budget(pooling) / std::min(target.cores, kLeastWorkers));
}

int affordable_workers(const Pooling& pooling, int workers, int64_t worker_bytes, const Target& target) {
  if (worker_bytes <= ordinary_scratch(target)) return workers;
  return static_cast<int>(std::clamp<int64_t>(workspace_budget(pooling) / worker_bytes, 1, workers));
}

GradientBoxes choose_gradient_boxes(const Search& search, int64_t sum_bytes, const Target& target) {
  const Pooling& pooling = search.pooling();
  // The windows that reach out of a tile are searched for its neighbour too, so a tile is several spans long.
  const auto grown = [&](const PoolIndex& chunk, int64_t spans) {
    GradientBoxes boxes{chunk, chunk};
    for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
      const WindowAxis& along = pooling.axes[axis];
      const bool aligned =
          along.span() <= along.stride && along.before % along.stride == 0 && chunk[axis] % along.stride == 0;
      const int64_t wanted = aligned ? 1 : std::min(along.span(), along.length) * spans;
      boxes.tile[axis] = std::min(round_up(wanted, chunk[axis]), along.length);
    }
    return boxes;
  };
  const auto bytes = [&](const GradientBoxes& boxes) {
    const PoolIndex windows = most_windows_over(pooling, boxes.tile);
    const PoolIndex cells = search.input(windows).extent;
    double winners = 1;
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis)
      winners *= static_cast<double>(std::max(windows[axis], search.is_separable() ? cells[axis] : 0));
    // Such a workspace could never be had, and its size might overflow.
    if (winners > 0x1p44) {
      unsupported(
          "max_pool_grad", "kernel is ",
          Dims{pooling.axes[kDepth].kernel, pooling.axes[kHeight].kernel, pooling.axes[kWidth].kernel},
          " in depth, height and width, but the windows that overlap a tile must have fewer than 2^44 winners");
    }
    return search.scratch(windows).bytes;
  };
  for (int64_t channels = kLargestBox[kChannel];; channels /= 2) {
    const PoolIndex chunk =
        choose_chunk(pooling, search.order(), search.memory_order(), sum_bytes, target, channels);
    for (const int64_t spans : {4, 2}) {
      if (bytes(grown(chunk, spans)) <= target.l2_bytes) return grown(chunk, spans);
    }
    channels = std::min(channels, chunk[kChannel]);
    if (channels < 2 * kChannelUnit || bytes(grown(chunk, 1)) <= 2 * target.l2_bytes) return grown(chunk, 1);
  }
}

}  // namespace tilewright::cpu
