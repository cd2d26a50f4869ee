// From an Expr to the steps that evaluate it: common runs of instructions are fused, and values get buffers.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/expr/kernels.h"

namespace tilewright::cpu {

/// Its table of views holds the result, the operands, the constants and the buffers, in that order.
struct ExprProgram {
  static constexpr std::uint16_t kResult = 0;
  static constexpr std::uint16_t kFirstOperand = 1;

  struct Step {
    StepLoop loop;  ///< Null for a cast that goes through the kernels of `cast`.
    StepViews views;
    // The types of that cast's argument, of what it makes of it, and of its result.
    DType from;
    DType through;
    DType to;
  };

  /// Only the last step writes the result. There are none if the result is just an operand or a constant.
  std::vector<Step> steps;
  std::uint16_t copied = 0;  ///< The view that is then the result.
  // What the views of the operands and of the result hold: the working type, or an integer of its size.
  std::vector<DType> operand_dtypes;
  DType result_dtype = DType::f32;
  std::vector<std::uint64_t> constants;  ///< Each starts with its element's bytes.
  std::size_t buffers = 0;
  int64_t cost = 0;  ///< Per element, as bytes moved in the cache.
};

ExprProgram compile(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result,
                    const Target& target);

}  // namespace tilewright::cpu
