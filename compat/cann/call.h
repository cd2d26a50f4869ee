// Phase one. An operator names its tensors in the order of its parameters, checks CANN's rules, and adds steps.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cann/executor.h"
#include "cann/status.h"

namespace tilewright::cann {

/// What a step asks of the tensor that it writes.
struct Needs {
  std::optional<DType> dtype{};  ///< By default, the output's.
  bool dense = false;            ///< Row-major, and aligned for any type, so that it can be viewed otherwise.
  bool in_place = false;         ///< The step takes an input as its output, and no later one reads that input.
};

class Call {
 public:
  using Planner = std::function<Plan(const PlanOptions&)>;

  Argument input(std::string_view name, const aclTensor* tensor, Types allowed);
  std::optional<Argument> optional_input(std::string_view name, const aclTensor* tensor, Types allowed);
  Argument output(std::string_view name, const aclTensor* tensor, Types allowed);
  /// One that is not wanted may be anything, or null.
  std::optional<Argument> output_if(bool wanted, std::string_view name, const aclTensor* tensor, Types allowed);

  /// Dense, in the workspace.
  Operand temporary(std::string_view name, DType dtype, const Dims& shape);

  // These are the input itself if it is fit, and else a copy.
  Operand converted(const Operand& input, DType dtype);
  Operand dense(const Operand& input);
  Operand reshaped(const Operand& input, const Dims& shape);

  /// Where a step should write `out`. That is the output itself, unless it lacks what the step needs or overlaps an
  /// input. Then it is a temporary, which is copied after the last step.
  Operand destination(const Argument& out, const Needs& needs = {});

  /// Refuses outputs whose shapes are not the plan's. Inputs that are absent are left out.
  void add_step(std::initializer_list<std::optional<Operand>> inputs, const std::vector<Operand>& outputs,
                const Planner& planner);

  std::shared_ptr<Executor> finish();

 private:
  Argument add_argument(Role role, std::string_view name, const aclTensor* tensor, Types allowed);
  void add_copy(const Operand& from, const Operand& to);
  bool clashes_with_an_input(const Argument& out, bool in_place) const;

  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  std::vector<std::pair<Operand, Operand>> last_copies_;
  std::size_t temporary_bytes_ = 0;
};

/// The body of every GetWorkspaceSize function.
template <class Build>
aclnnStatus phase_one(const char* function, uint64_t* workspace_size, aclOpExecutor** executor,
                      const Build& build) {
  return guarded(function, [&] {
    not_null(workspace_size, "workspaceSize");
    not_null(executor, "executor");
    Call call;
    build(call);
    const std::shared_ptr<Executor> made = call.finish();
    *executor = static_cast<aclOpExecutor*>(Handles<Executor>::add(made));
    *workspace_size = made->workspace_bytes();
  });
}

}  // namespace tilewright::cann
