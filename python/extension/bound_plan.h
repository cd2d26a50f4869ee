#pragma once

#include <memory>
#include <optional>
#include <span>

#include "constant_weight.h"
#include "direct_call.h"
#include "errors.h"
#include "input_names.h"
#include "tilewright/catalog.h"

namespace tilewright::python {

/// tilewright.Plan.
class BoundPlan {
 public:
  /// What a plan with a constant weight keeps of the call that it was made from.
  struct Constants {
    ConstantWeight weight;
    nb::object bias;  ///< Null if there was none.
  };

  BoundPlan(const Operator& op, std::size_t required_inputs, std::span<const OptionValue> options, const Plan& plan,
            std::optional<Constants> constants = {});

  /// For a graph, whose operator is not the catalog's. `threads` is a TorchThreads, or null.
  BoundPlan(std::shared_ptr<const Operator> op, const Plan& plan, nb::object threads);

  const Plan& plan() const { return plan_; }
  nb::object operator()(PlanArguments& arguments) const;

 private:
  nb::object borrow_and_run(PlanArguments& arguments) const;

  std::shared_ptr<const Operator> own_op_;
  nb::object threads_;
  const Operator* op_;
  InputNames input_names_;
  Plan plan_;
  std::optional<Constants> constants_;
  std::optional<DirectCall> direct_call_;
  /// An output of plan_ with gaps or reversed axes, if any has them: the results then cannot be allocated.
  const TensorDesc* not_dense_ = nullptr;
};

}  // namespace tilewright::python
