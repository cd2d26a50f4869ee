#pragma once

#include <string>
#include <vector>

#include "ops/activation.h"
#include "tilewright/epilogue.h"

namespace tilewright {

/// All that an operator does to its result after the bias, as a member of its Problem.
struct CheckedEpilogue {
  /// The activation and then the caller's expression. Operand 0 is the result before either.
  Expr expr;
  /// Operands 1 and up, with the result's shape and a stride of 0 where they are broadcast. They are the last of a
  /// launch's inputs.
  std::vector<TensorDesc> operands;
  DType dtype = DType::f32;  ///< The result's.
  Dims shape;                ///< Likewise.

  // The two parts of `expr`, for back ends that run only some activations.
  Activation activation;
  Expr after_activation;

  bool is_identity() const { return expr == Expr(); }
  /// The type of the accumulators, and so of operand 0. The expression's own working type may be wider.
  DType working_dtype() const { return sum_dtype(dtype); }
};

/// "no activation", "relu", or the expression.
std::string to_string(const CheckedEpilogue& epilogue);

/// Throws `unsupported`, in the name of `who`, unless it is no more than relu or silu.
void require_basic(std::string_view who, const CheckedEpilogue& epilogue);

namespace ops {

/// Adds the epilogue's operands to the signature, so it must be called after the other inputs have been added. Of
/// `result`, only the type and the shape count.
CheckedEpilogue check_epilogue(Signature& signature, const Activation& activation, const Epilogue& epilogue,
                               const TensorDesc& result);

}  // namespace ops
}  // namespace tilewright
