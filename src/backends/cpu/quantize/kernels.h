#pragma once

#include <cstddef>
#include <cstdint>

#include "core/integers.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Rows of adjacent sums on their way to being stored. The pitches are in bytes.
struct FinishedRows {
  const std::byte* sums = nullptr;
  int64_t sum_pitch = 0;
  std::byte* out = nullptr;
  int64_t out_pitch = 0;
  int64_t rows = 1;
  int64_t count = 0;

  // Arrays with an entry per channel, whose index grows along the rows or else from each row to the next.
  bool channels_along_rows = true;
  int64_t first_channel = 0;
  int64_t channels_per_row = 0;
  const std::byte* bias = nullptr;  ///< In the sums' type, or none.
  const float* scale = nullptr;
  const std::int32_t* zero_point = nullptr;

  bool relu = false;  ///< For integer sums.
};

using Finisher = void (*)(const FinishedRows&);

struct QuantizeKernels {
  Finisher (*finisher)(DType result);

  template <InstructionSet>
  static const QuantizeKernels& compiled();
};

}  // namespace tilewright::cpu
