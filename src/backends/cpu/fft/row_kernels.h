// The first and last passes of short rows. Each 16-byte block of a vector works on a row of its own, so no shuffle
// crosses blocks, and a row of 16 items fills the widest vector.
#pragma once

#include "backends/cpu/fft/edge_kernels.h"

namespace tilewright::cpu {

/// Groups of rows, with a row for each block of a vector. A row is a matrix of `radix` lines, and a group has a
/// panel for as many of the lines as a block has lanes.
struct RowGroups {
  std::byte* memory;
  int64_t row_step;  ///< Within a group. If it is 0, every block does the same row.
  int64_t group_step;
  int64_t count;
  int64_t radix;
  PanelRow panels;
};

/// Transforms the columns, twiddles them, and transposes the matrix into the panels.
struct ColumnPass {
  int64_t columns;
  bool inverse;
  /// For each block of columns, the last of which may overlap the one before, a block-sized point for each line but
  /// the first.
  const std::byte* twiddles;
  const Slot* slots;  ///< One for each column.
};

struct RowKernels {
  static constexpr int64_t kBlock = 16;
  static constexpr std::array<int64_t, 2> kFirstRadices{8, 4};

  using First = void (*)(const ColumnPass&, const RowGroups&, Ahead&);
  using Last = void (*)(const EdgePass&, const RowGroups&, double scale, Ahead&);

  First (*first)(DType precision, int64_t radix);
  /// For the radices of EdgeKernels::has_edge.
  Last (*last)(DType precision, int64_t radix);

  template <InstructionSet>
  static const RowKernels& compiled();
};

}  // namespace tilewright::cpu
