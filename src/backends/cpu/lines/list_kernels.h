// Small kernels on arrays with a number per line, in the type that sums are kept in.
#pragma once

#include "backends/cpu/lines/tile.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

struct ListKernels {
  using Convert = void (*)(const std::byte* from, std::byte* to, int64_t count);
  /// Combines the terms into the totals. `errors` keeps what sums have rounded away, and starts as zeros.
  using Merge = void (*)(std::byte* totals, std::byte* errors, const std::byte* terms, int64_t count);

  // None of these touches more than `count` entries.
  Convert (*widen)(DType stored, DType sums);  ///< Its NaNs have no payload.
  Convert (*narrow)(DType stored, DType sums);
  Merge (*merge)(Combine, DType sums);

  template <InstructionSet>
  static const ListKernels& compiled();
};

}  // namespace tilewright::cpu
