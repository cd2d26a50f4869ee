#include "ops/elementwise.h"

#include <array>

#include "backends/reference/elements.h"
#include "backends/reference/expr.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {

template <>
void evaluate(const ElementwiseProblem& problem, const Launch& launch) {
  const Dims& lengths = problem.lengths;
  int64_t cells = 1;
  for (const int64_t length : lengths) cells *= length;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const auto offset_in = [&](const NestOperand& tensor) {
      int64_t offset = 0;
      int64_t rest = cell;
      for (std::size_t axis = lengths.size(); axis-- > 0; rest /= lengths[axis])
        offset += rest % lengths[axis] * tensor.strides[axis];
      return offset;
    };
    std::array<long double, Expr::kMaxOperands> values;
    for (std::size_t i = 0; i < problem.operands.size(); ++i)
      values[i] = read_element(problem.operands[i].dtype, launch.input(i) + offset_in(problem.operands[i])).real;
    const long double result = value_of(problem.expr, problem.working_dtype, values);
    // The result is a number of the working type first, which matters where it is truncated to an integer.
    const DType dtype = problem.result.dtype;
    write_element(dtype, launch.output(0) + offset_in(problem.result),
                  {is_float(dtype) ? result : rounded(result, problem.working_dtype)});
  }
}

template <>
void evaluate(const ActivateProblem& problem, const Launch& launch) {
  evaluate(problem.as_elementwise, launch);
}

}  // namespace tilewright::reference
