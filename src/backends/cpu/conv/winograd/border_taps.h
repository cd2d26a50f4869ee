// A cell near the border of x is read by only some of a filter's taps, and yet a transform mixes it with all of
// them. This file lists those sets of taps, so that WeightGuard can make sure that none is negligible.
#pragma once

#include "ops/conv_phases.h"

namespace tilewright::cpu {

/// For each cell that fewer taps read than its neighbours, the indices of those taps in the whole filter.
std::vector<std::vector<int64_t>> border_taps(const PhasedAxes& axes, const Phases& phases);

}  // namespace tilewright::cpu
