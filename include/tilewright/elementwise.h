#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "tilewright/expr.h"
#include "tilewright/plan.h"

namespace tilewright {

struct ElementwiseOptions {
  Expr expr{};
  /// Any real type. By default it is bool for a comparison, a cast's own type, NumPy's type for an integer, and
  /// otherwise the widest float type among the values that lead to the result.
  std::optional<DType> dtype{};
};

/// Evaluates the expression for each element of the operands, which are broadcast against each other as in NumPy
/// and may have any real types. Floats are computed in float64 if an operand, a value or the result needs more than
/// float32 and int32 can hold, and otherwise in float32.
///
/// By default the result keeps the memory order of the first operand that has its whole shape. It may be any of the
/// operands.
Plan plan_elementwise(std::span<const TensorDesc> operands, const ElementwiseOptions& options,
                      const PlanOptions& how = {});
void elementwise(std::span<const TensorView> operands, const TensorView& y, const ElementwiseOptions& options,
                 const RunContext& context = {});

inline Plan plan_elementwise(std::initializer_list<TensorDesc> operands, const ElementwiseOptions& options,
                             const PlanOptions& how = {}) {
  return plan_elementwise(std::span(operands.begin(), operands.size()), options, how);
}
inline void elementwise(std::initializer_list<TensorView> operands, const TensorView& y,
                        const ElementwiseOptions& options, const RunContext& context = {}) {
  elementwise(std::span(operands.begin(), operands.size()), y, options, context);
}

}  // namespace tilewright
