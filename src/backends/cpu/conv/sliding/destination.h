#pragma once

#include "backends/cpu/gemm/micro_kernels.h"

namespace tilewright::cpu {

/// Where a sliding kernel stores a tile, and what it does to its accumulators first. The pointers are those of the
/// tile's first result.
struct Destination {
  std::byte* out;
  int64_t element_bytes;  ///< Of x's type, or else of float32 if the rest of the epilogue is still to come.
  /// Its column bias has an entry for each output channel. Its residual has the strides of `out`.
  MicroEpilogue epilogue;
  bool applies_silu;  ///< With a slope of 1, after the bias. Only a kernel that offers it is asked to.
};

}  // namespace tilewright::cpu
