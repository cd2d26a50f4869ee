// The elementwise operator's two ways through a loop nest. Both hand rows of columns to an Evaluator.
#pragma once

#include <array>
#include <memory>

#include "backends/cpu/expr/evaluator.h"
#include "ops/elementwise.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

class ElementwiseKernel : public Kernel {
 public:
  ElementwiseKernel(const ElementwiseProblem& problem, const Target& target);

 protected:
  /// In the units of plan_workers.
  int64_t cost_bytes() const;
  /// How many threads are worth using, if the work is cut into that many tasks.
  int workers_for(int64_t tasks, const Target& target) const;

  ElementwiseProblem problem_;
  Evaluator evaluator_;
  int64_t cells_;
  int64_t touched_bytes_;  ///< Of all the tensors, with each element counted once.
  Traffic traffic_;
};

/// Runs along the two innermost axes, where the operands lie.
std::unique_ptr<Kernel> build_rows(const ElementwiseProblem& problem, const Target& target);

/// Runs on tiles of any number of axes, and moves an operand through a dense buffer if it does not lie in rows.
std::unique_ptr<Kernel> build_tiles(const ElementwiseProblem& problem, const Target& target);

/// The first operand whose elements lie closer together along another axis than along the innermost, if any does.
const NestOperand* transposed_operand(const ElementwiseProblem& problem);

}  // namespace tilewright::cpu
