// How a back end offers ways to solve a Problem, and how one is chosen.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "plan/kernel.h"

namespace tilewright {

/// A strategy's answer when asked about a Problem.
struct Verdict {
  bool applies = true;
  std::string_view reason{};  ///< Empty if the strategy wants the problem.

  static constexpr Verdict takes() { return {}; }
  /// It would be right, and can be forced, but a later strategy should be faster.
  static constexpr Verdict passes(std::string_view why) { return {true, why}; }
  static constexpr Verdict cannot(std::string_view why) { return {false, why}; }
};

template <class Problem>
struct Strategy {
  std::string_view name;
  /// If strategies round differently, the verdict must not depend on Target::cores: the bits must not.
  Verdict (*consider)(const Problem&, const Target&);
  std::unique_ptr<Kernel> (*build)(const Problem&, const Target&);
};

/// In order of preference. Between them they must take every Problem that the back end can solve.
template <class Problem>
using Strategies = std::span<const Strategy<Problem>>;

template <class Problem>
Verdict takes_anything(const Problem& /*problem*/, const Target& /*target*/) {
  return Verdict::takes();
}

/// The `build` of a strategy whose kernel is constructed from the problem and the target.
template <class KernelType, class Problem>
std::unique_ptr<Kernel> build_as(const Problem& problem, const Target& target) {
  return std::make_unique<KernelType>(problem, target);
}

/// The index of the forced candidate, or else of the first that wants the problem.
std::size_t choose_strategy(std::string_view op, std::span<const Explanation::Candidate> candidates,
                            std::string_view forced);

/// The strategy that the planner would choose, for a kernel that hands part of its work to another family.
template <class Problem>
const Strategy<Problem>& preferred(Strategies<Problem> strategies, const Problem& problem, const Target& target) {
  for (const Strategy<Problem>& strategy : strategies) {
    if (strategy.consider(problem, target).reason.empty()) return strategy;
  }
  return strategies.back();
}

}  // namespace tilewright
