#pragma once

#include "plan/strategy.h"

namespace tilewright {

struct CastProblem;
struct CopyProblem;
struct PackedProblem;
struct SoftmaxProblem;

namespace cpu {

/// Each family's list is in its folder's strategies.cpp.
template <class Problem>
Strategies<Problem> strategies();

template <>
Strategies<CastProblem> strategies();
template <>
Strategies<CopyProblem> strategies();
template <>
Strategies<PackedProblem> strategies();
template <>
Strategies<SoftmaxProblem> strategies();

}  // namespace cpu
}  // namespace tilewright
