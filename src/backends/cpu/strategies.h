#pragma once

#include "plan/strategy.h"

namespace tilewright::cpu {

/// Each family's strategies.cpp defines this for its Problems. There is no general definition, so a Problem that
/// lacks one is an error of the linker's.
template <class Problem>
Strategies<Problem> strategies();

}  // namespace tilewright::cpu
