// The kernels of depthwise and narrowly grouped convolutions whose rows are adjacent cells. The lanes of a vector
// hold neighbouring columns, and the taps slide down the rows.
#pragma once

#include "backends/cpu/conv/sliding/destination.h"
#include "tilewright/dtype.h"

namespace tilewright::cpu {

/// Consecutive taps down a column of the filter. For the block's row q, tap t reads row q * stride + t.
struct TapColumn {
  int64_t x;           ///< The offset of row 0, at column 0.
  int64_t weights;     ///< The offset of the first tap.
  int64_t column;      ///< The one that the results' column 0 reads. It may lie in the padding.
  std::uint64_t mask;  ///< A bit for each row that is read: those that are not padding, and that a result needs.
};

/// A few rows of results in some planes. Offsets and steps are in bytes.
struct PlaneBlock {
  int64_t rows;
  Range columns;
  int64_t column_step;  ///< In columns, from one vector to the next.

  const std::byte* x;  ///< At the first group.
  int64_t width;       ///< Of x, in cells.
  int64_t row_step;
  int64_t group_step;
  const TapColumn* tap_columns;
  const TapColumn* tap_columns_end;

  const std::byte* weights;  ///< As float32, one filter after the other.
  int64_t tap_step;
  int64_t filter_bytes;
  int64_t groups;
  int64_t out_channels;  ///< Of one group.

  Destination to;
  int64_t out_offset;
  int64_t out_row_step;
  int64_t out_plane_step;

  /// If it prefetches, the kernel fetches the lines that lie this far beyond its own.
  bool prefetches;
  int64_t x_ahead;
  int64_t out_ahead;
};

struct SlidingPlaneKernels {
  using Run = void (*)(const PlaneBlock&);

  static constexpr int64_t kMostTaps = 7;

  /// Whether a masked load of that type touches nothing but its own lanes. Otherwise the ends of rows are slow.
  static constexpr bool has_masked_loads(InstructionSet isa, int64_t element_bytes) {
    return isa == InstructionSet::avx512 || (isa == InstructionSet::avx2 && element_bytes == sizeof(float));
  }

  /// For TapColumns of that many taps, and those strides. It is null if there is no such kernel. There is always
  /// one for a single tap, at a row stride of 1 and a column stride of 1 or 2.
  Run (*find)(DType, int64_t taps, int64_t row_stride, int64_t column_stride);
  int64_t most_rows;

  template <InstructionSet>
  static const SlidingPlaneKernels& compiled();
};

}  // namespace tilewright::cpu
