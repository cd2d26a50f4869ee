// One call of every operator, for what must hold of them all.
#pragma once

#include <deque>
#include <map>

#include "support/plans.h"

namespace tilewright::testing {

struct Sample {
  std::vector<TensorDesc> inputs;
  std::map<std::string_view, OptionValue> options{};
};

using SampleMaker = Sample (*)(std::int64_t images);

/// An operator's sample is by default a float32 tensor of (images, 8, 20, 24) for each input, and no options. One
/// that needs another has a constant of this type in its own test file.
struct SampleOf {
  SampleOf(std::string_view op, SampleMaker make);
};

struct SampleCall {
  std::vector<TensorDesc> inputs;
  std::vector<OptionValue> options;
};

/// `images` is the length of its first axis. The fixture of the tuned bank has these, so they must not change.
SampleCall sample_call(const Operator& op, std::int64_t images);
Plan sample_plan(const Operator& op, std::int64_t images, const PlanOptions& how = {});

/// Seeded inputs for a plan.
class SampleInputs {
 public:
  explicit SampleInputs(const Plan& plan);

  /// All the bytes of its results, for a plan with these inputs.
  std::vector<std::byte> bits_from(const Plan& plan) const;
  /// The same as numbers.
  std::vector<double> values_from(const Plan& plan) const;

 private:
  std::deque<Tensor> results_of(const Plan& plan) const;

  std::deque<Tensor> inputs_;
};

}  // namespace tilewright::testing
