// From an Expr to the steps that evaluate it: common runs of instructions are fused, and values get buffers.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/expr/kernels.h"

namespace tilewright::cpu {

/// Its table of views holds the result, the operands, the constants and the buffers, in that order.
struct ExprProgram {
  static constexpr std::uint16_t kResult = 0;
  static constexpr std::uint16_t kFirstOperand = 1;

  struct Step {
    StepLoop loop;  ///< Null for a cast.
    StepViews views;
    DType cast_to;
  };

  /// Only the last step writes the result. There are none if the result is just an operand or a constant.
  std::vector<Step> steps;
  std::uint16_t copied = 0;  ///< The view that is then the result.
  std::vector<double> constants;
  std::size_t buffers = 0;
  int64_t cost = 0;  ///< Per element, as bytes moved in the cache.
};

ExprProgram compile(const Expr& expr, std::size_t operands, DType working_dtype, const ExprKernels& kernels);

}  // namespace tilewright::cpu
