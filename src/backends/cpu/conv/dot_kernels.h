#pragma once

#include "backends/cpu/gemm/micro_kernels.h"
#include "tilewright/dtype.h"

namespace tilewright::cpu {

/// For each row and filter: its sum += the dot product of the runs of cells and of weights, which have one type. A
/// run's `a` is its offset among the cells in bytes, and its `b_row` is its first element in a filter.
struct DotProducts {
  const std::byte* cells;
  const std::byte* filters;
  int64_t filter_pitch;  ///< In bytes.
  int64_t filter_count;
  std::byte* sums;  ///< Those of one row's filters are adjacent.
  const IndirectRow* rows;
  int64_t row_count;
  const KSegment* runs;
  int64_t run_count;
  int64_t ahead;  ///< If not 0, the distance in bytes from each cell to one that is to be prefetched.
};

struct DotKernels {
  using Multiply = void (*)(const DotProducts&);

  Multiply (*find)(DType stored);

  template <InstructionSet>
  static const DotKernels& compiled();
};

}  // namespace tilewright::cpu
