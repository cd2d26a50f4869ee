#pragma once

#include "ops/problems.h"
#include "plan/strategy.h"

namespace tilewright::cuda {

/// Each family's list ends its planner's file.
template <class Problem>
Strategies<Problem> strategies() {
  return {};
}

#ifdef TILEWRIGHT_WITH_CUDA
template <>
Strategies<ActivateProblem> strategies();
template <>
Strategies<ArgmaxGradProblem> strategies();
template <>
Strategies<CastProblem> strategies();
template <>
Strategies<ConvProblem> strategies();
template <>
Strategies<CopyProblem> strategies();
template <>
Strategies<FftProblem> strategies();
template <>
Strategies<GroupNormGradProblem> strategies();
template <>
Strategies<NormProblem> strategies();
template <>
Strategies<LpNormGradProblem> strategies();
template <>
Strategies<MaxPoolGradProblem> strategies();
template <>
Strategies<MaxPoolProblem> strategies();
template <>
Strategies<PackedProblem> strategies();
template <>
Strategies<PadGradProblem> strategies();
template <>
Strategies<PadProblem> strategies();
template <>
Strategies<QuantizeProblem> strategies();
template <>
Strategies<ReduceProblem> strategies();
template <>
Strategies<SoftmaxProblem> strategies();
template <>
Strategies<WeightGradProblem> strategies();
#endif

}  // namespace tilewright::cuda
