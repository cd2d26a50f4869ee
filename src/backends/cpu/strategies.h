#pragma once

#include "backends/reference/strategies.h"

namespace tilewright::cpu {

template <class Problem>
Strategies<Problem> strategies() {
  return reference::strategies<Problem>();
}

}  // namespace tilewright::cpu
