#pragma once

#include "plan/kernel.h"

namespace tilewright {

/// A Kernel that can also read its weight where it lies. Unless the plan holds a constant weight, `pack` is not
/// called, the workspace has no room for its result, and Launch::packed is null.
class OptionalPackingKernel : public Kernel {};

}  // namespace tilewright
