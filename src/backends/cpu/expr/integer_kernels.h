// The steps of an expression that compute with integers. These are as wide as the working type, so that a block
// has the same shape and the same buffers for both.
#pragma once

#include "backends/cpu/expr/kernels.h"

namespace tilewright::cpu {

/// The DType is i32, i64 or u64.
struct IntegerExprKernels {
  /// For an Op that is closed over integers, which wrap, or for a comparison. A condition, and the result of a
  /// comparison, is a float.
  StepLoop (*of_op)(Expr::Op, DType);
  /// Rounds to the float of the same width.
  StepLoop (*to_float)(DType);

  template <InstructionSet>
  static const IntegerExprKernels& compiled();
};

}  // namespace tilewright::cpu
