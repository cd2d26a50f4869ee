#include "backends/cpu/copy/copy_kernel.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/strategies.h"

namespace tilewright::cpu {

namespace {

std::unique_ptr<CopyKernel> build_by(const Strategy<CopyProblem>& strategy, const CopyProblem& problem,
                                     const Target& target) {
  return std::unique_ptr<CopyKernel>(static_cast<CopyKernel*>(strategy.build(problem, target).release()));
}

}  // namespace

std::unique_ptr<CopyKernel> build_copy(const CopyProblem& problem, const Target& target) {
  return build_by(preferred(strategies<CopyProblem>(), problem, target), problem, target);
}

TileStage::TileStage(Axes tile, std::size_t operand, int64_t element_bytes, Target target) {
  // Shuffles load the bytes between elements too. If the operator works in place, other threads may be writing
  // them.
  const bool may_be_output = operand != kOut && std::ranges::all_of(tile, [&](const Axis& axis) {
                               return axis.stride[operand] == axis.stride[kOut];
                             });
  const bool exact = may_be_output && !is_gapless(tile, operand, element_bytes);
  for (Axis& axis : tile) axis.stride = {axis.stride[operand], axis.stride[operand]};
  make_dense(tile, operand == kOut ? kIn : kOut, element_bytes);
  // A copy that stays in cache neither streams nor needs a workspace.
  target.cores = 1;
  target.l2_bytes = target.l3_bytes = kMaxBytes;
  const CopyProblem problem = make_copy_problem(element_bytes, std::move(tile));
  const Strategy<CopyProblem>& strategy = preferred(strategies<CopyProblem>(), problem, target);
  kernel_ =
      build_by(exact && strategy.name == kShuffles ? strategies<CopyProblem>().back() : strategy, problem, target);
}

}  // namespace tilewright::cpu
