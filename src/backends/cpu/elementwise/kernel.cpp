#include "backends/cpu/elementwise/kernel.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

Evaluator evaluator_of(const ElementwiseProblem& problem, const Target& target) {
  std::vector<DType> dtypes;
  dtypes.reserve(problem.operands.size());
  for (const NestOperand& operand : problem.operands) dtypes.push_back(operand.dtype);
  return {problem.expr, problem.working_dtype, dtypes, problem.result.dtype, target};
}

int64_t distinct_bytes(const Dims& lengths, const NestOperand& tensor) {
  int64_t bytes = size_of(tensor.dtype);
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) bytes *= tensor.strides[axis] != 0 ? lengths[axis] : 1;
  return bytes;
}

int64_t touched_bytes(const ElementwiseProblem& problem) {
  int64_t bytes = distinct_bytes(problem.lengths, problem.result);
  for (const NestOperand& operand : problem.operands)
    bytes = std::min(bytes + distinct_bytes(problem.lengths, operand), kMaxBytes);
  return bytes;
}

}  // namespace

ElementwiseKernel::ElementwiseKernel(const ElementwiseProblem& problem, const Target& target)
    : problem_(problem),
      evaluator_(evaluator_of(problem, target)),
      cells_(distinct_bytes(problem.lengths, problem.result) / size_of(problem.result.dtype)),
      touched_bytes_(touched_bytes(problem)),
      traffic_(should_stream(target, touched_bytes_) ? Traffic::memory : Traffic::cache) {}

int64_t ElementwiseKernel::cost_bytes() const {
  return touched_bytes_ + bounded_product(cells_, evaluator_.cost()).value_or(kMaxBytes);
}

int ElementwiseKernel::workers_for(int64_t tasks, const Target& target) const {
  return plan_workers(target, tasks, cost_bytes());
}

const NestOperand* transposed_operand(const ElementwiseProblem& problem) {
  for (const NestOperand& operand : problem.operands) {
    const int64_t innermost = std::abs(operand.strides.end()[-1]);
    const auto is_closer = [&](int64_t stride) { return stride != 0 && std::abs(stride) < innermost; };
    if (std::ranges::any_of(operand.strides, is_closer)) return &operand;
  }
  return nullptr;
}

}  // namespace tilewright::cpu
