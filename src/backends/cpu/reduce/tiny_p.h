// A norm's root multiplies the error of its sum by 1 / p. For a p near zero, only long doubles keep the promised
// accuracy. Such a norm overflows unless very few elements are not zero, so its speed matters little.
#pragma once

#include <memory>

#include "ops/reduce.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

inline constexpr double kLeastVectorisedP = 1.0 / 16;

std::unique_ptr<Kernel> build_tiny_p(const ReduceProblem& problem, const Target& target);

}  // namespace tilewright::cpu
