#include "backends/cpu/strategies.h"

#include "backends/reference/strategies.h"
#include "ops/max_pool.h"

namespace tilewright::cpu {

template <>
Strategies<MaxPoolProblem> strategies() {
  return reference::strategies<MaxPoolProblem>();
}

template <>
Strategies<MaxPoolGradProblem> strategies() {
  return reference::strategies<MaxPoolGradProblem>();
}

template <>
Strategies<ArgmaxGradProblem> strategies() {
  return reference::strategies<ArgmaxGradProblem>();
}

}  // namespace tilewright::cpu
