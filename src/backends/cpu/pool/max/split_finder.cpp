#include "backends/cpu/pool/max/split_finder.h"

#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kIndexBytes = sizeof(int64_t);

int64_t window_bytes(const Pooling& pooling) {
  return pooling.axes[kDepth].most_taps() * pooling.axes[kHeight].most_taps() * pooling.axes[kWidth].most_taps() *
         size_of(pooling.dtype);
}

/// An axis whose one window has just these taps.
WindowAxis one_window(int64_t length, Range taps, int64_t dilation) {
  return {length, 1, taps.count, 1, dilation, -taps.first};
}

}  // namespace

Verdict SplitFinder::consider_windows(const Pooling& pooling, const Target& target) {
  constexpr int64_t kMostWindows = 1024;
  const int64_t windows = bytes_of(pooling, &WindowAxis::windows, 1);
  if (windows > kMostWindows) return Verdict::cannot("the windows are many");
  if (std::ranges::any_of(pooling.axes, &WindowAxis::may_miss))
    return Verdict::cannot("a window may miss the input");
  if (windows >= 4 * target.cores || window_bytes(pooling) < target.l2_bytes)
    return Verdict::passes("the windows can be dealt out whole");
  return Verdict::takes();
}

SplitFinder::SplitFinder(const Pooling& pooling, const PoolIndex& x, const Target& target)
    : pooling_(pooling),
      x_(x),
      kernels_(kernels_for<FindKernelTable>(target).find(pooling.dtype, true, false)),
      cut_(pooling.axes[kDepth].most_taps() > 1    ? kDepth
           : pooling.axes[kHeight].most_taps() > 1 ? kHeight
                                                   : kWidth),
      windows_(bytes_of(pooling, &WindowAxis::windows, 1)),
      parts_(std::clamp<int64_t>(window_bytes(pooling) / target.l1_bytes, 1,
                                 std::min<int64_t>(pooling.axes[cut_].most_taps(), 8 * target.cores))),
      slots_bytes_(round_up(windows_ * parts_ * kIndexBytes, kLineBytes)),
      workers_(plan_workers(target, windows_ * parts_,
                            bounded_product(windows_, window_bytes(pooling)).value_or(kMaxBytes))) {}

void SplitFinder::scan(const std::array<WindowAxis, kPoolAxes>& axes, const BoxView& plane, std::byte* value,
                       std::byte* index) const {
  constexpr Range kOne{0, 1};
  alignas(kIndexBytes) std::array<std::byte, kIndexBytes> key;
  kernels_.scan({.axes = axes, .windows = {kOne, kOne, kOne, kOne, kOne}, .x = plane}, {key.data(), index});
  kernels_.keys_to_values(key.data(), value, 1);
}

SplitFinder::Result SplitFinder::find(const std::byte* x, const Launch& launch) const {
  const int64_t size = size_of(pooling_.dtype);
  std::byte* const values = launch.workspace;
  std::byte* const indices = values + slots_bytes_;
  parallel_for(launch, workers_, windows_ * parts_, [&](int /*worker*/, int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      const PoolIndex window = unravel(slot / parts_, each_axis(pooling_, &WindowAxis::windows));
      std::array<WindowAxis, kPoolAxes> axes = pooling_.axes;
      for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
        const WindowAxis& whole = pooling_.axes[axis];
        Range taps = whole.taps(window[axis]);
        if (axis == cut_) {
          // A window with too few taps has its last again, which changes nothing.
          const int64_t each = ceil_div(taps.count, parts_);
          const int64_t first = std::min(slot % parts_ * each, taps.count - 1);
          taps = {taps.first + first * whole.dilation, std::min(each, taps.count - first)};
        }
        axes[axis] = one_window(whole.length, taps, whole.dilation);
      }
      scan(axes, {x + window[kImage] * x_[kImage] + window[kChannel] * x_[kChannel], x_}, values + slot * size,
           indices + slot * kIndexBytes);
    }
  });
  // As a task, for the default floating-point mode.
  parallel_for(launch, 1, windows_, [&](int /*worker*/, int64_t begin, int64_t end) {
    std::array<WindowAxis, kPoolAxes> axes{};
    axes[kWidth] = one_window(parts_, {0, parts_}, 1);
    for (int64_t window = begin; window < end; ++window) {
      int64_t part = 0;
      scan(axes, {values + window * parts_ * size, {0, 0, 0, 0, size}}, values + window * size,
           reinterpret_cast<std::byte*>(&part));
      std::memmove(indices + window * kIndexBytes, indices + (window * parts_ + part) * kIndexBytes, kIndexBytes);
    }
  });
  return {values, indices};
}

}  // namespace tilewright::cpu
