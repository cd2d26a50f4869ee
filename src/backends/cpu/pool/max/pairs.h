// max_pool_grad's strategy for planar windows of 2, 2 x 2 or 2 x 2 x 2 that tile the input.
#pragma once

#include "ops/pool.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

Verdict consider_pairs(const MaxPoolGradProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_pairs(const MaxPoolGradProblem& problem, const Target& target);

}  // namespace tilewright::cpu
