#pragma once

#include "backends/cpu/lines/tile.h"
#include "ops/softmax.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// The arrays of lines that are not fused. The first two are also the formulas' factors.
struct SoftmaxArrays {
  static constexpr std::size_t kMaximum = 0;
  static constexpr std::size_t kSum = 1;   ///< Or, once the line is complete, the factor that is made of it.
  static constexpr std::size_t kBase = 2;  ///< Until then, the sum is that of exp(x - base).
  static constexpr std::size_t kArrays = 3;
};

/// For lines that are read twice.
struct SoftmaxPasses {
  Reducer sums;
  std::size_t first_total = 0;  ///< The array where the reducer's totals start.
  /// From the totals to the factors. A gradient's sum is its factor, and has none.
  void (*conclude)(Arrays, int64_t count, double if_masked) = nullptr;
  Mapper results = nullptr;
};

/// The constant is the result for a line that is all masked.
struct SoftmaxKernels {
  Mapper (*fused)(const SoftmaxProblem&, LinesAs, Fusion);
  SoftmaxPasses (*passes)(const SoftmaxProblem&, LinesAs);

  template <InstructionSet>
  static const SoftmaxKernels& compiled();
};

}  // namespace tilewright::cpu
