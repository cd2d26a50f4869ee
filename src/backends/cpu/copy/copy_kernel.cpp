#include "backends/cpu/copy/copy_kernel.h"

#include <utility>

#include "backends/cpu/strategies.h"

namespace tilewright::cpu {

std::unique_ptr<CopyKernel> build_copy(const CopyProblem& problem, const Target& target) {
  std::unique_ptr<Kernel> kernel = preferred(strategies<CopyProblem>(), problem, target).build(problem, target);
  return std::unique_ptr<CopyKernel>(static_cast<CopyKernel*>(kernel.release()));
}

TileStage::TileStage(Axes tile, std::size_t operand, int64_t element_bytes, Target target) {
  for (Axis& axis : tile) axis.stride = {axis.stride[operand], axis.stride[operand]};
  make_dense(tile, operand == kOut ? kIn : kOut, element_bytes);
  // A copy that stays in cache neither streams nor needs a workspace.
  target.cores = 1;
  target.l2_bytes = target.l3_bytes = kMaxBytes;
  kernel_ = build_copy(make_copy_problem(element_bytes, std::move(tile)), target);
}

}  // namespace tilewright::cpu
