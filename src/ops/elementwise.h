#pragma once

#include <string>
#include <vector>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/elementwise.h"

namespace tilewright {

/// One tensor of a loop nest over more tensors than Axes can describe.
struct NestOperand {
  DType dtype = DType::f32;
  Dims strides;  ///< In bytes, for each axis of the nest.
};

struct ElementwiseProblem {
  Expr expr;
  DType working_dtype = DType::f32;
  Dims lengths;  ///< In the result's memory order, outermost first, and merged. There is at least one.
  NestOperand result;
  std::vector<NestOperand> operands;
};

std::string to_string(const ElementwiseProblem& problem);

/// For checked tensors of one shape: the result, and then the operands.
ElementwiseProblem elementwise_problem(Expr expr, DType working_dtype, std::span<const TensorDesc> tensors);

namespace ops {

/// The expression as it is to be evaluated. Throws unless it can be, on operands of those real types.
Expr checked_expr(std::string_view op, const Expr& expr, std::span<const DType> operands, DType result);

/// Throws unless the type is bool, an integer or a float.
void check_real(std::string_view op, std::string_view name, DType dtype);

/// A view of a checked operand with that shape, by NumPy's rules.
TensorDesc broadcast_operand(std::string_view op, std::string_view name, const TensorDesc& operand,
                             const Dims& shape);

Operation<ElementwiseProblem> elementwise(OutputStrides strides, std::span<const TensorDesc> operands,
                                          const ElementwiseOptions& options);

}  // namespace ops
}  // namespace tilewright
