// Depthwise and grouped convolutions that keep a block of results in registers and slide the filter over x.
#pragma once

#include <memory>

#include "ops/conv.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

Verdict consider_sliding_channels(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_sliding_channels(const ConvProblem& problem, const Target& target);

/// The same kernels on transposed tiles, for other layouts.
Verdict consider_sliding_staged(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_sliding_staged(const ConvProblem& problem, const Target& target);

Verdict consider_sliding_planes(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_sliding_planes(const ConvProblem& problem, const Target& target);

}  // namespace tilewright::cpu
