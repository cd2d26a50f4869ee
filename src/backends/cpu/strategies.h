#pragma once

#include "plan/strategy.h"

namespace tilewright {

struct ArgmaxGradProblem;
struct CastProblem;
struct CopyProblem;
struct MaxPoolGradProblem;
struct MaxPoolProblem;
struct PackedProblem;
struct PadGradProblem;
struct PadProblem;
struct SoftmaxProblem;

namespace cpu {

/// Each family's list is in its folder's strategies.cpp.
template <class Problem>
Strategies<Problem> strategies();

template <>
Strategies<ArgmaxGradProblem> strategies();
template <>
Strategies<CastProblem> strategies();
template <>
Strategies<CopyProblem> strategies();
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
Strategies<SoftmaxProblem> strategies();

}  // namespace cpu
}  // namespace tilewright
