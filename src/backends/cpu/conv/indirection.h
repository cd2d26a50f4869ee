#pragma once

#include "backends/cpu/gemm/micro_kernels.h"

namespace tilewright::cpu {

/// Writes evenly spaced rows of an indirection table.
inline void list_evenly(IndirectRow first, IndirectRow step, int64_t count, IndirectRow* rows) {
  for (int64_t i = 0; i < count; ++i, first = {first.a + step.a, first.c + step.c}) rows[i] = first;
}

}  // namespace tilewright::cpu
