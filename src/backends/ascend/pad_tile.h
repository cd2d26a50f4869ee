// What padding and its gradient share. Both take any strides, since their tables lead from one tile's lanes to the
// other's.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "backends/ascend/tiles.h"
#include "ops/pad_maps.h"

namespace tilewright::ascend {

/// A tile of about `cells`, as its cells and as its positions.
struct PadTile {
  PadTile(const std::vector<PadAxis>& axes, int64_t budget, bool output_has_positions)
      : cells(axes.size(), 1), positions(cells), is_whole(axes.size()) {
    for (cut = axes.size() - 1; cut > 0; --cut) {
      const int64_t extent = std::max(axes[cut].length, axes[cut].padded());
      if (extent > budget) break;
      budget /= extent;
      cells[cut] = axes[cut].length;
      positions[cut] = axes[cut].padded();
      is_whole[cut] = true;
    }
    const int64_t length = output_has_positions ? axes[cut].padded() : axes[cut].length;
    cells[cut] = positions[cut] = ceil_div(length, ceil_div(length, budget));
  }

  /// The axes within the cut one, innermost first, and then that: its pieces are then the first lanes.
  void lay_out(Operand& operand, const Lengths& extents) const {
    std::vector<std::size_t> order = order_of({operand.global, operand.global + extents.size()});
    std::erase_if(order, [&](std::size_t axis) { return axis <= cut; });
    order.push_back(cut);
    ascend::lay_out({&operand}, order, extents, is_whole);
  }

  std::size_t cut;
  Lengths cells;
  Lengths positions;
  std::vector<bool> is_whole;
};

inline Operand operand_along(const std::vector<PadAxis>& axes, std::size_t operand, int64_t element_bytes,
                             Number number = Number::none) {
  Lengths strides;
  for (const PadAxis& axis : axes) strides.push_back(axis.stride[operand]);
  return operand_of(element_bytes, strides, number);
}

/// The lane of the cell that a position of the inner axes reads, unless it holds the constant.
inline std::optional<int64_t> inner_source(PadMode mode, const std::vector<PadAxis>& axes, std::size_t cut,
                                           const Operand& cells, const Lengths& position) {
  int64_t lane = 0;
  for (std::size_t axis = cut + 1; axis < axes.size(); ++axis) {
    const PadRun run = run_from(mode, axes[axis], position[axis]);
    if (run.constant) return std::nullopt;
    lane += run.cell * cells.local[axis];
  }
  return lane;
}

}  // namespace tilewright::ascend
