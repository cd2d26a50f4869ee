#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewright/target.h"

namespace tilewright::cpu {

/// What one input gives to each row of the result.
struct RowPart {
  const std::byte* from;  ///< For the first row.
  std::int64_t pitch;
  std::int64_t bytes;
};

struct ConcatKernels {
  /// Writes `rows` adjacent rows from their first byte to their last, each made of `count` parts.
  void (*join_rows)(const RowPart* parts, std::int64_t count, std::int64_t rows, std::byte* out);

  template <InstructionSet>
  static const ConcatKernels& compiled();
};

}  // namespace tilewright::cpu
