// A Problem of any type, with what the back ends offer for it. Planning is thus ordinary code, compiled once.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/ascend/strategies.h"
#include "backends/cpu/strategies.h"
#include "backends/cuda/strategies.h"
#include "backends/reference/strategies.h"

namespace tilewright {

class AnyProblem {
 public:
  virtual ~AnyProblem() = default;
  virtual std::string text() const = 0;
  /// Tells a problem whose strategies care what the options say of its weight.
  virtual void expect_weight(const PlanOptions& how) = 0;
  virtual std::vector<std::string_view> strategy_names(Backend backend) const = 0;
  // These two take an index into the names.
  virtual Verdict consider(Backend backend, std::size_t strategy, const Target& target) const = 0;
  virtual std::unique_ptr<Kernel> build(Backend backend, std::size_t strategy, const Target& target) const = 0;
};

template <class Problem>
class ProblemOf final : public AnyProblem {
 public:
  explicit ProblemOf(Problem problem) : problem_(std::move(problem)) {}

  std::string text() const override { return to_string(problem_); }

  void expect_weight(const PlanOptions& how) override {
    if constexpr (requires { problem_.has_constant_weight; }) {
      problem_.has_constant_weight = how.expects_constant_weight;
      problem_.most_packed_bytes = how.most_packed_bytes;
    }
  }

  std::vector<std::string_view> strategy_names(Backend backend) const override {
    std::vector<std::string_view> names;
    for (const Strategy<Problem>& strategy : strategies_of(backend)) names.push_back(strategy.name);
    return names;
  }

  Verdict consider(Backend backend, std::size_t strategy, const Target& target) const override {
    return strategies_of(backend)[strategy].consider(problem_, target);
  }

  std::unique_ptr<Kernel> build(Backend backend, std::size_t strategy, const Target& target) const override {
    return strategies_of(backend)[strategy].build(problem_, target);
  }

 private:
  static Strategies<Problem> strategies_of(Backend backend) {
    switch (backend) {
      case Backend::cpu: return cpu::strategies<Problem>();
      case Backend::reference: return reference::strategies<Problem>();
      case Backend::ascend910b_sim:
      case Backend::ascend950_sim: return ascend::strategies<Problem>();
      case Backend::cuda: return cuda::strategies<Problem>();
    }
    return {};
  }

  Problem problem_;
};

}  // namespace tilewright
