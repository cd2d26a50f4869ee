#include "plan/tile_grid.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tilewright {
namespace {

/// How far a tile reaches through one operand's innermost axes, and the axis that would take it further.
struct Reach {
  int64_t cells = 1;
  std::optional<std::size_t> next;
};

Reach reach_along(const std::vector<std::size_t>& order, const Axes& axes, const Lengths& tile) {
  Reach reach;
  for (const std::size_t axis : order) {
    reach.cells *= tile[axis];
    if (tile[axis] < axes[axis].length) return {reach.cells, axis};
  }
  return reach;
}

}  // namespace

std::vector<std::size_t> memory_order(const Axes& axes, std::size_t operand) {
  std::vector<std::size_t> order;
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    if (axes[axis].stride[operand] != 0) order.push_back(axis);
  }
  std::ranges::stable_sort(order, {}, [&](std::size_t axis) { return std::abs(axes[axis].stride[operand]); });
  return order;
}

Lengths grow_tile(const Axes& axes, const Lengths& block, int64_t max_cells) {
  const std::vector<std::size_t> in_order = memory_order(axes, kIn);
  const std::vector<std::size_t> out_order = memory_order(axes, kOut);
  Lengths tile = block;
  int64_t cells = 1;
  for (const int64_t length : tile) cells *= length;
  while (2 * cells <= max_cells) {
    const Reach in = reach_along(in_order, axes, tile);
    const Reach out = reach_along(out_order, axes, tile);
    if (!out.next) break;
    // An input that is repeated matters that much less.
    int64_t repeats = 1;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) repeats *= axes[axis].stride[kIn] == 0 ? tile[axis] : 1;
    const std::size_t axis = in.next && in.cells * repeats < out.cells ? *in.next : *out.next;
    const int64_t others = cells / tile[axis];
    // Taking the whole of a nearly covered axis saves a sliver of a tail.
    const bool whole = axes[axis].length < 3 * tile[axis] && others * axes[axis].length <= max_cells;
    tile[axis] = whole ? axes[axis].length : 2 * tile[axis];
    cells = others * tile[axis];
  }
  return tile;
}

Lengths innermost_tile(const Axes& axes, int64_t max_cells) {
  Lengths tile(axes.size());
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    tile[axis] = std::clamp<int64_t>(max_cells, 1, axes[axis].length);
    max_cells /= tile[axis];
  }
  return tile;
}

TileGrid::TileGrid(Axes axes, Lengths tile, const Options& options)
    : axes_(std::move(axes)), tile_(std::move(tile)), tail_(tile_), level_of_(axes_.size()) {
  for (std::size_t axis = axes_.size(); axis-- > 0;) {
    const int64_t length = axes_[axis].length;
    const int64_t shortest = options.block.empty() ? 1 : options.block[axis];
    const int64_t count = (length - shortest) / tile_[axis] + 1;
    tail_[axis] = length - (count - 1) * tile_[axis];
    if (count == 1) {
      tile_[axis] = length;
      continue;
    }
    const bool ragged = tail_[axis] != tile_[axis];
    levels_.push_back({axis, count, advanced({}, axes_[axis].stride, tile_[axis]), ragged ? shapes_ : 0});
    if (ragged) shapes_ *= 2;
    tiles_ *= count;
  }
  if (const auto operand = options.follow) {
    std::ranges::stable_sort(levels_, {}, [&](const Level& level) { return std::abs(level.stride[*operand]); });
  }
  for (std::size_t level = 0; level < levels_.size(); ++level) level_of_[levels_[level].axis] = level;
}

Axes TileGrid::shape(std::size_t index) const {
  Axes axes = axes_;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) axes[axis].length = tile_[axis];
  for (const Level& level : levels_) {
    if ((index & level.tail_bit) != 0) axes[level.axis].length = tail_[level.axis];
  }
  return axes;
}

int64_t TileGrid::cut_axes() const {
  return std::ranges::count_if(levels_, [&](const Level& level) { return tile_[level.axis] > 1; });
}

}  // namespace tilewright
