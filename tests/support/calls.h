// The checks that every arithmetic operator gets, whatever its inputs and outputs.
#pragma once

#include <deque>

#include "support/accuracy.h"
#include "support/plans.h"

namespace tilewright::testing {

/// An operator with its options, and tensors to run it on.
class OperatorCall {
 public:
  using Descs = std::span<const TensorDesc>;
  using PlanFor = std::function<Plan(Descs, const PlanOptions&)>;
  using Results = std::vector<Values>;

  explicit OperatorCall(PlanFor plan_for) : plan_for_(std::move(plan_for)) {}

  /// Dense.
  OperatorCall& with(DType dtype, const Dims& shape, const Values& values);
  /// Where the strides repeat elements, some values are lost.
  OperatorCall& with(const TensorDesc& desc, const Values& values, std::int64_t misalignment = 0);
  /// Otherwise the outputs are as the operator makes them.
  void scatter_outputs(Random& random);

  const Tensor& input(std::size_t index) const { return inputs_[index]; }
  Plan plan(const PlanOptions& how = {}) const;

  /// The reference's results in f64, on the inputs as they are stored.
  Results exact() const;
  Results results(const Plan& plan) const;
  /// Calls check(results, plan) for every strategy. None may write between its outputs' elements.
  void sweep(StrategySweep& sweep, const std::function<void(const Results&, const Plan&)>& check) const;

  void expect_same_bits_on_any_threads(const std::string& strategy = "") const;
  /// With the first output as that input, every strategy must give what it gives otherwise.
  void expect_works_in_place(StrategySweep& sweep, std::size_t input) const;

  const std::vector<Dims>& output_strides() const { return output_strides_; }

 private:
  Results run(const Plan& plan, const std::deque<Tensor>& inputs, std::int64_t misalignment) const;

  PlanFor plan_for_;
  std::deque<Tensor> inputs_;
  std::vector<Dims> output_strides_;
  std::int64_t misalignment_ = 0;
};

Values normal_values(Random& random, std::int64_t count, double spread = 1, double centre = 0);

/// Both ends included.
Values integer_values(Random& random, std::int64_t count, std::int64_t least, std::int64_t most);

/// With scales that bring ordinary sums into and beyond the 8-bit types' ranges.
Output random_output(Random& random, std::int64_t channels);

/// Of those that are finite.
double largest_magnitude(const Values& values);

}  // namespace tilewright::testing
