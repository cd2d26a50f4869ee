#include "backends/cpu/pool/max/search.h"

#include <cmath>
#include <limits>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/pool/max/box_sizes.h"
#include "backends/cpu/pool/max/channel_walk.h"

namespace tilewright::cpu {
namespace {

// Rough cycles. Only their ratios matter.
constexpr double kTapCycles = 2;
constexpr double kPassCycles = 5;     // To start a vector of winners, and to store it.
constexpr double kReorderCycles = 1;  // Per element that is gathered or scattered.
constexpr double kRowCycles = 6;      // To start on a row.
constexpr double kScalarTapCycles = 3;
constexpr double kListedTapCycles = 5;
constexpr double kPartVectorSlowdown = 1.8;  // Too few channels are gathered, and stored a piece at a time.
constexpr double kScannedWindowCycles = 60;  // Mostly mispredicted branches.

double real(int64_t count) { return static_cast<double>(count); }

double taps_of(const WindowAxis& axis) { return real(axis.most_taps()); }

/// Per lane of a row of the first pass's winners.
double cost_of_later_passes(const Pooling& pooling) {
  const WindowAxis& depth = pooling.axes[kDepth];
  const WindowAxis& height = pooling.axes[kHeight];
  const auto pass = [](const WindowAxis& axis) {
    return is_pooled(axis) ? taps_of(axis) * kTapCycles + kPassCycles : 0;
  };
  return real(height.windows) * (real(depth.length) * pass(height) + real(depth.windows) * pass(depth));
}

}  // namespace

Search::Search(const Pooling& pooling, const PoolIndex& x, const PoolIndex& result, bool indexed, Method method,
               const Target& target)
    : pooling_(pooling),
      x_(x),
      result_(result),
      method_(method),
      order_(method == Method::scan   ? order_of(result)
             : method == Method::rows ? Order::planar
                                      : Order::channels_last),
      indexed_(indexed),
      kernels_(kernels_for<FindKernelTable>(target).find(
          pooling.dtype, indexed,
          method == Method::channels && (pooling.axes[kChannel].length > float_lanes(target) || joins_windows()))),
      lanes_(target.vector_bytes() / kernels_.key_bytes),
      staging_bytes_(target.l1_bytes / 4) {
  separable_ =
      method == Method::rows || (method == Method::channels && cost_of_channels(true) < cost_of_channels(false));
}

std::string_view Search::obstacle() const {
  // Leaves room in 32 bits for a row's padding.
  constexpr int64_t kLongestSpan = int64_t{1} << 24;
  if (method_ == Method::scan) return {};
  if (std::ranges::any_of(pooling_.axes, &WindowAxis::may_miss)) return "a window may miss the input";
  // Without indices only a row's columns are counted, and a plane need only keep the sizes from overflowing.
  constexpr int64_t kLargestPlane = int64_t{1} << 34;
  const int64_t counted = indexed_ ? pooling_.plane_cells() : pooling_.axes[kWidth].length;
  if (counted > std::numeric_limits<std::int32_t>::max() - kLongestSpan || pooling_.plane_cells() > kLargestPlane)
    return "a plane's indices need 64 bits";
  if (method_ == Method::rows &&
      std::max(pooling_.axes[kWidth].span(), pooling_.axes[kWidth].stride) > kLongestSpan)
    return "a padded row would be too long";
  return {};
}

double Search::cost_of_channels(bool separable) const {
  const auto& [image, channel, depth, height, width] = pooling_.axes;
  const double vectors = joins_windows() ? real(ceil_div(channel.length * width.windows, lanes_)) + taps_of(width)
                                         : real(ceil_div(channel.length, lanes_)) * real(width.windows);
  if (separable) {
    // Its winners leave the registers twice, and its boxes have halos.
    constexpr double kPenalty = 1.25;
    return kPenalty * vectors *
           (real(depth.length * height.length) * (taps_of(width) * kTapCycles + kPassCycles) +
            cost_of_later_passes(pooling_));
  }
  // The taps are listed anew for each window if they overflow the list, and else where padding changes its shape.
  const double taps = taps_of(depth) * taps_of(height) * taps_of(width);
  const int64_t lists = taps > TapList::kCapacity
                            ? width.windows
                            : std::min(width.windows / 3, ceil_div(width.before, width.stride)) * 3;
  return real(depth.windows * height.windows) *
         (vectors * (taps * kTapCycles + kPassCycles) + real(lists) * taps * kListedTapCycles);
}

double Search::cost() const {
  const auto& [image, channel, depth, height, width] = pooling_.axes;
  const double windows = real(depth.windows * height.windows * width.windows);
  const double planes = real(channel.length);
  const bool adjacent =
      x_[order_ == Order::planar || method_ == Method::scan ? kWidth : kChannel] == size_of(pooling_.dtype);
  double cycles = order_of(result_) == order_ ? 0 : 2 * kReorderCycles * planes * windows;
  if (method_ == Method::scan) {
    const bool vectors = adjacent && width.dilation == 1 && taps_of(width) >= real(lanes_);
    const double row = kRowCycles + (vectors ? std::ceil(taps_of(width) / real(lanes_)) * kTapCycles
                                             : taps_of(width) * kScalarTapCycles);
    return real(image.length) *
           (cycles + planes * windows * (taps_of(depth) * taps_of(height) * row + kScannedWindowCycles));
  }
  if (!adjacent) cycles += kReorderCycles * planes * real(pooling_.plane_cells());
  if (method_ == Method::channels) {
    const double slowdown = channel.length < lanes_ && !joins_windows() ? kPartVectorSlowdown : 1;
    cycles += slowdown * (cost_of_channels(separable_) + (joins_windows() ? 0 : windows * kRowCycles));
  } else {
    const double vectors = real(ceil_div(width.windows, lanes_));
    const double tap = width.stride == 1 ? kTapCycles : width.dilation == 1 ? 1.5 * kTapCycles : 3 * kTapCycles;
    const double row =
        kRowCycles + 1.5 * real(width.length) / real(lanes_) + vectors * (real(width.kernel) * tap + kPassCycles);
    cycles += planes * (real(depth.length * height.length) * row + vectors * cost_of_later_passes(pooling_));
  }
  return real(image.length) * cycles;
}

BoxedTensor Search::input(const PoolIndex& windows) const {
  BoxedTensor tensor{each_axis(pooling_, &WindowAxis::length), x_, size_of(pooling_.dtype), {}, order_};
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
    tensor.extent[axis] = std::min(pooling_.axes[axis].reach(windows[axis]), tensor.lengths[axis]);
  }
  return tensor;
}

bool Search::gathers(const PoolIndex& windows) const {
  if (method_ == Method::scan) return false;
  // A vector must not read past the tensor's last channel.
  const int64_t last_channels = (pooling_.axes[kChannel].length - 1) % windows[kChannel] + 1;
  return !input(windows).has_adjacent_cells() || (method_ == Method::channels && last_channels < lanes_);
}

int64_t Search::margin() const { return pooling_.axes[kWidth].reach(lanes_) + 2 * lanes_; }

int64_t Search::staged_rows(const PoolIndex& windows) const {
  const int64_t fitting = staging_bytes_ / (input(windows).extent[kWidth] * kernels_.key_bytes);
  const int64_t rows = cells_in(input(windows).extent) / input(windows).extent[kWidth];
  return std::clamp<int64_t>(fitting, 1, rows);
}

Search::Scratch Search::scratch(const PoolIndex& windows) const {
  const BoxedTensor x = input(windows);
  PoolIndex extent = windows;
  for (const PoolAxis axis : kLaterAxes) extent[axis] = separable_ ? x.extent[axis] : windows[axis];
  std::array<int64_t, 2> winners{cells_in(extent), 0};
  std::size_t turn = 0;
  for (const PoolAxis axis : kLaterAxes) {
    if (!separable_ || !is_pooled(pooling_.axes[axis])) continue;
    extent[axis] = windows[axis];
    turn = 1 - turn;
    winners[turn] = std::max(winners[turn], cells_in(extent));
  }

  Scratch layout{};
  const auto take = [&](int64_t bytes) { return std::exchange(layout.bytes, layout.bytes + padded_buffer(bytes)); };
  take(gathers(windows) ? x.buffer_bytes() : 0);
  if (method_ == Method::rows)
    layout.staging = take((staged_rows(windows) * x.extent[kWidth] + 2 * margin()) * kernels_.key_bytes);
  if (method_ == Method::channels)
    layout.staging = take(channel_staging_bytes(windows[kChannel], kernels_.key_bytes));
  for (std::size_t buffer = 0; buffer < winners.size(); ++buffer) {
    layout.keys[buffer] = take(winners[buffer] * kernels_.key_bytes);
    layout.indices[buffer] = take(winners[buffer] * index_bytes());
  }
  return layout;
}

Verdict consider_search(const Search& search, const Target& target, MostWindows most_windows) {
  const auto obstacle = [&](const Search& candidate) -> std::string_view {
    if (!candidate.obstacle().empty()) return candidate.obstacle();
    // Scratch memory may follow the winners that a box needs anyway, but must not become a copy of a large input.
    constexpr int64_t kPlentyOfBytes = int64_t{4} << 20;
    constexpr int64_t kBytesPerWinner = 64;
    const PoolIndex windows = most_windows(candidate, target);
    const int64_t bytes = candidate.scratch(windows).bytes;
    const bool wasteful = bytes > kPlentyOfBytes && bytes / kBytesPerWinner > cells_in(windows);
    // Windows that overlap much need their halo whatever it takes, as scanning each could take hours.
    constexpr double kBearableSlowdown = 16;
    return wasteful && search.with(Method::scan, target).cost() < kBearableSlowdown * candidate.cost()
               ? "a window's cells would not fit a buffer"
               : "";
  };
  const auto fits = [&](const Search& candidate) {
    return is_affordable(candidate.pooling(), candidate.scratch(most_windows(candidate, target)).bytes, target);
  };
  if (const std::string_view reason = obstacle(search); !reason.empty()) return Verdict::cannot(reason);
  if (!fits(search)) return Verdict::passes("a tile's halo would take too much memory");
  for (const Method method : {Method::rows, Method::scan}) {
    const Search rival = search.with(method, target);
    if (method > search.method() && rival.cost() < search.cost() && obstacle(rival).empty() && fits(rival)) {
      return Verdict::passes(method == Method::rows ? "the rows fill vectors better than the channels"
                                                    : "the windows are few and big");
    }
  }
  return Verdict::takes();
}

}  // namespace tilewright::cpu
