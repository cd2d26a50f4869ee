#include "backends/cpu/strategies.h"

#include <algorithm>

#include "backends/cpu/elementwise/kernel.h"
#include "ops/activation.h"

namespace tilewright::cpu {
namespace {

/// Whether the evaluator will join the rows into longer ones, and has enough of them to beat gathering by tiles.
bool has_rows_to_join(const ElementwiseProblem& problem) {
  // On Zen 5, joining was a fifth slower than tiles with 3,000 cells, and a third faster with 20,000.
  constexpr int64_t kLeastCells = 16384;
  const int64_t columns = problem.lengths.end()[-1];
  const auto joins = [&](const NestOperand& tensor) {
    const int64_t row_stride = tensor.strides.end()[-2];
    return row_stride == 0 || row_stride == columns * tensor.strides.end()[-1];
  };
  return columns * problem.lengths.end()[-2] >= kLeastCells && joins(problem.result) &&
         std::ranges::all_of(problem.operands, joins);
}

Verdict consider_rows(const ElementwiseProblem& problem, const Target& target) {
  // Fewer cells than this in the two innermost axes do not pay for a call of the evaluator.
  constexpr int64_t kLeastCells = 512;
  const Dims& lengths = problem.lengths;
  if (lengths.size() == 1) return Verdict::takes();
  if (transposed_operand(problem) != nullptr) return Verdict::passes("an operand is transposed");
  const int64_t columns = lengths.end()[-1];
  if (columns * size_of(problem.working_dtype) < 2 * target.vector_bytes() && !has_rows_to_join(problem))
    return Verdict::passes("the rows are short");
  if (lengths.size() > 2 && columns * lengths.end()[-2] < kLeastCells)
    return Verdict::passes("the two innermost axes are short");
  return Verdict::takes();
}

constexpr auto kStrategies = std::to_array<Strategy<ElementwiseProblem>>({
    {"rows", consider_rows, build_rows},
    {"tiles", takes_anything<ElementwiseProblem>, build_tiles},
});

std::unique_ptr<Kernel> build_activate(const ActivateProblem& problem, const Target& target) {
  const ElementwiseProblem& general = problem.as_elementwise;
  return preferred<ElementwiseProblem>(kStrategies, general, target).build(general, target);
}

constexpr auto kActivateStrategies = std::to_array<Strategy<ActivateProblem>>({
    {"rows", takes_anything<ActivateProblem>, build_activate},
});

}  // namespace

template <>
Strategies<ElementwiseProblem> strategies() {
  return kStrategies;
}

template <>
Strategies<ActivateProblem> strategies() {
  return kActivateStrategies;
}

}  // namespace tilewright::cpu
