#include "backends/cpu/strategies.h"

#include "backends/reference/strategies.h"
#include "ops/pad.h"

namespace tilewright::cpu {

template <>
Strategies<PadProblem> strategies() {
  return reference::strategies<PadProblem>();
}

template <>
Strategies<PadGradProblem> strategies() {
  return reference::strategies<PadGradProblem>();
}

}  // namespace tilewright::cpu
