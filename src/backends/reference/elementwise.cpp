#include "ops/elementwise.h"

#include <algorithm>
#include <array>

#include "backends/reference/elements.h"
#include "backends/reference/expr.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {

template <>
void evaluate(const ElementwiseProblem& problem, const Launch& launch) {
  std::array<DType, Expr::kMaxOperands> dtypes{};
  std::ranges::transform(problem.operands, dtypes.begin(), &NestOperand::dtype);
  const Formula formula(problem.expr, dtypes, problem.result.dtype);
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
    write_element(problem.result.dtype, launch.output(0) + offset_in(problem.result), {formula(values)});
  }
}

template <>
void evaluate(const ActivateProblem& problem, const Launch& launch) {
  evaluate(problem.as_elementwise, launch);
}

}  // namespace tilewright::reference
