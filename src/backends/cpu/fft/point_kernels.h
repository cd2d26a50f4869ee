// What happens to a panel between its transforms. Counts are of points, unless they say otherwise.
#pragma once

#include "backends/cpu/fft/panel.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Points of a panel, in the order of a table with two slots for each.
struct PointList {
  std::byte* panel;
  const Slot* slots;
};

struct PointKernels {
  struct Typed {
    /// Each point times a table's number; or times a table's point, which has a number for each lane.
    void (*multiply)(PointList from, PointList to, const std::byte* factors, int64_t count);
    void (*multiply_lanes)(PointList points, const std::byte* factors, int64_t count);
    void (*add)(const std::byte* a, const std::byte* b, std::byte* sum);
    /// From the transform of a real sequence, read as `half` complex numbers, to its own half + 1 results.
    void (*untangle)(PointList points, const std::byte* twiddles, int64_t half);
    /// The other way round, before the transform.
    void (*tangle)(PointList points, const std::byte* twiddles, int64_t half);
    /// Of the two vectors that each entry names, which need not be adjacent.
    void (*sum_and_difference)(PointList from, PointList to, int64_t count);
  };

  Typed f32;
  Typed f64;
  /// Zeroes `count` vectors, whose slots are `step` apart in the table.
  void (*clear)(PointList vectors, int64_t step, int64_t count);

  const Typed& of(DType precision) const { return precision == DType::f64 ? f64 : f32; }

  template <InstructionSet>
  static const PointKernels& compiled();
};

}  // namespace tilewright::cpu
