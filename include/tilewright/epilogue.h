#pragma once

#include <vector>

#include "tilewright/expr.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// Elementwise work that a product, a convolution or a norm does on its result before rounding it, while the result
/// is still in the cache. A residual block ends in `{(a + b).relu(), {shortcut}}`.
struct Epilogue {
  /// Operand 0 is the operator's result after its bias and activation, in the type of its sums. The expression is
  /// evaluated as by `elementwise`, and the result keeps its type.
  Expr expr{};
  /// Operands 1 to at most 14, which are broadcast against the result as in NumPy. A plan takes them after its
  /// other inputs. Each has any real type.
  std::vector<TensorDesc> operands{};

  bool empty() const noexcept { return operands.empty() && expr == Expr(); }

  friend bool operator==(const Epilogue&, const Epilogue&) = default;
};

}  // namespace tilewright
