// The strategies that average pooling and resizing share.
#pragma once

#include <memory>

#include "backends/cpu/resample/schedule.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

/// Takes the resampling unless the other order is cheaper. It cannot if one average's buffers overflow the cache.
Verdict consider_passes(const Resampling& resampling, PassOrder order, const Target& target);
std::unique_ptr<Kernel> build_passes(const Resampling& resampling, PassOrder order, const Target& target);

/// For an average. It needs no buffers, however large the windows are and whatever the strides.
std::unique_ptr<Kernel> build_box_averages(const Resampling& resampling, const Target& target);

}  // namespace tilewright::cpu
