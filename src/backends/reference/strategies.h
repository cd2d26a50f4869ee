// The reference back end: each operator as its formula, in float64 or better, on one thread. It is what the other
// back ends are tested against, so it is kept obvious and shares no arithmetic with them.
#pragma once

#include <array>
#include <memory>
#include <utility>

#include "plan/strategy.h"

namespace tilewright {
struct ConvProblem;
struct FftProblem;
struct MatmulProblem;
}  // namespace tilewright

namespace tilewright::reference {

/// Each family's file defines this for its Problems.
template <class Problem>
void evaluate(const Problem& problem, const Launch& launch);

template <class Problem>
class Loops final : public Kernel {
 public:
  Loops(Problem problem, const Target& /*target*/) : problem_(std::move(problem)) {}
  void run(const Launch& launch) const override { reference::evaluate(problem_, launch); }

 private:
  Problem problem_;
};

template <class Problem>
Strategies<Problem> strategies() {
  static constexpr std::array<Strategy<Problem>, 1> kOnly{{
      {"loops", takes_anything<Problem>, build_as<Loops<Problem>, Problem>},
  }};
  return kOnly;
}

/// Their kernels also pack the weight.
template <>
Strategies<ConvProblem> strategies();
template <>
Strategies<MatmulProblem> strategies();
/// Its kernel has a workspace.
template <>
Strategies<FftProblem> strategies();

}  // namespace tilewright::reference
