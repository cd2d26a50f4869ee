// A norm's root multiplies the error of its sum by 1 / p. For a p near zero, only a wider type keeps the promised
// accuracy: vectors of doubles, or for f64 input, scalar long doubles.
#pragma once

#include <memory>

#include "ops/reduce.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

inline constexpr double kTinyP = 1.0 / 16;

std::unique_ptr<Kernel> build_tiny_p(const ReduceProblem& problem, const Target& target);

}  // namespace tilewright::cpu
