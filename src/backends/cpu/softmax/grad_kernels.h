#pragma once

#include "backends/cpu/lines/tile.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// For the line engine, with y as its x. A line's sum is its one factor.
struct SoftmaxGradKernels {
  struct Pair {
    Reducer sums;
    Mapper results = nullptr;
  };

  Pair (*softmax)(DType, LinesAs);
  Pair (*log_softmax)(DType, LinesAs);

  template <InstructionSet>
  static const SoftmaxGradKernels& compiled();
};

}  // namespace tilewright::cpu
