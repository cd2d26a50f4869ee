// The kernels that the strategies choose between.
#pragma once

#include <memory>

#include "ops/conv.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

std::unique_ptr<Kernel> build_channel_lanes(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_group_lanes(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_overlap_add(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_position_lanes(const ConvProblem& problem, const Target& target);

/// How many of a window's terms follow each other in x, and so can fill the lanes of a dot product.
int64_t adjacent_terms(const ConvProblem& problem);
std::unique_ptr<Kernel> build_dot_products(const ConvProblem& problem, const Target& target);

/// As channel_lanes, with the same bits, but x is not staged.
Verdict consider_in_place(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_in_place(const ConvProblem& problem, const Target& target);

Verdict consider_pointwise(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_pointwise(const ConvProblem& problem, const Target& target);

Verdict consider_winograd(const ConvProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_winograd(const ConvProblem& problem, const Target& target);

std::unique_ptr<Kernel> build_channel_lanes(const WeightGradProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_group_lanes(const WeightGradProblem& problem, const Target& target);

}  // namespace tilewright::cpu
