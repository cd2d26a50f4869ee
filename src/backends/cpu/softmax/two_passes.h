// The gradients need no maximum and keep no terms, so they also fit the line engine.
#pragma once

#include <memory>

#include "backends/cpu/lines/tiling.h"
#include "ops/softmax.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

LineJob job_of_gradient(const SoftmaxProblem& problem);

std::unique_ptr<Kernel> build_two_passes(const SoftmaxProblem& problem, const Target& target);

}  // namespace tilewright::cpu
