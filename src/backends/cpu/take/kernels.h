#pragma once

#include <cstddef>

#include "backends/cpu/copy/box_kernels.h"
#include "ops/take.h"

namespace tilewright::cpu {

/// One tile of a TakeProblem.
struct Gather {
  Slab cells;
  int64_t run_bytes = 0;
  int64_t length = 0;  ///< Of the indexed axis.
  int64_t step = 0;
  /// If it has bytes, the part of x that the row of cells after the next will read, from the start of this row.
  Range ahead;
};

struct TakeKernels {
  /// For indices of one type.
  struct Loops {
    /// An index that is out of range reads the axis's last place, so that a gather stays within x even if another
    /// thread changes the indices after they were checked.
    void (*gather)(const Gather& tile, const std::byte* x, const std::byte* indices, std::byte* out);
    /// Whether `count` indices, `stride` bytes apart, all lie in [-length, length).
    bool (*in_range)(const std::byte* indices, int64_t count, int64_t stride, int64_t length);
  };

  Loops for_i32;
  Loops for_i64;

  template <InstructionSet>
  static const TakeKernels& compiled();
};

}  // namespace tilewright::cpu
