// The gradients need no maximum and keep no terms, so they also fit the line engine.
#pragma once

#include <memory>

#include "ops/softmax.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

std::unique_ptr<Kernel> build_two_passes(const SoftmaxProblem& problem, const Target& target);

}  // namespace tilewright::cpu
