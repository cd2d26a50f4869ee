// The layout of a packed B. Its columns are cut into panels of nr, and each panel's rows follow each other, so that
// a micro-kernel reads one stream.
#pragma once

#include <algorithm>

#include "backends/cpu/arena.h"
#include "core/fail.h"

namespace tilewright::cpu {

struct Panels {
  int64_t sets;   ///< The number of matrices, such as a convolution's groups.
  int64_t lanes;  ///< The columns of each matrix: n.
  int64_t width;  ///< The columns of a panel: nr. The last panel may have fewer...
  int64_t unit;   ///< ...but is padded with zeros to a multiple of this.
  int64_t rows;   ///< The steps of k.
  int64_t lane_bytes;

  /// The fewest panels of at most `max_units` units, all about as wide.
  static Panels balanced(int64_t sets, int64_t rows, int64_t lanes, int64_t unit, int64_t max_units,
                         int64_t lane_bytes) {
    const int64_t units = std::max<int64_t>(ceil_div(lanes, unit), 1);
    return {sets, lanes, ceil_div(units, ceil_div(units, max_units)) * unit, unit, rows, lane_bytes};
  }

  int64_t per_set() const { return ceil_div(lanes, width); }
  int64_t width_of(int64_t panel) const { return std::min(width, round_up(lanes - panel * width, unit)); }
  int64_t set_bytes() const { return memory_product(rows, round_up(lanes, unit) * lane_bytes); }
  int64_t bytes() const { return memory_product(sets, set_bytes()); }
  int64_t offset(int64_t set, int64_t panel, int64_t row = 0) const {
    return ((set * round_up(lanes, unit) + panel * width) * rows + row * width_of(panel)) * lane_bytes;
  }
  /// For Kernel::packed_form.
  std::string form() const { return concat("panels ", Dims{sets, lanes, width, unit, rows, lane_bytes}); }
};

}  // namespace tilewright::cpu
