// Until the CPU's kernels for these exist, it runs the reference's loops.
#include "backends/cpu/strategies.h"
#include "backends/reference/strategies.h"
#include "ops/group_norm.h"
#include "ops/reduce.h"

namespace tilewright::cpu {
template <>
Strategies<ActivateProblem> strategies() {
  return reference::strategies<ActivateProblem>();
}
template <>
Strategies<GroupNormGradProblem> strategies() {
  return reference::strategies<GroupNormGradProblem>();
}
template <>
Strategies<GroupNormProblem> strategies() {
  return reference::strategies<GroupNormProblem>();
}
template <>
Strategies<LpNormGradProblem> strategies() {
  return reference::strategies<LpNormGradProblem>();
}
template <>
Strategies<ReduceProblem> strategies() {
  return reference::strategies<ReduceProblem>();
}
}  // namespace tilewright::cpu
