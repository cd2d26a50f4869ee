// The steps from a call to a Plan that graphs, the tuner and one-shot calls also take.
#pragma once

#include <initializer_list>

#include "api/call.h"
#include "plan/plan_state.h"

namespace tilewright {

/// A plan with its back end and Target settled, and no kernel yet.
std::shared_ptr<detail::PlanState> start_plan(Signature signature, const PlanOptions& how);
void attach_kernel(detail::PlanState& plan, std::string_view strategy, std::unique_ptr<Kernel> kernel,
                   const PlanOptions& how);
[[noreturn]] void throw_out_of_memory();

/// Gives a tunable plan the kernel that the bank chooses, and returns whether that applies.
bool follow_bank(detail::PlanState& plan, const Bank& bank, const Choice& choice, const PlanOptions& how);

/// The CPU strategy that a call would take without a tuned bank. No kernel is built.
std::string_view preferred_strategy(const Described& described, const PlanOptions& how, const Target& target);

/// The options of a one-shot call that writes to `outputs`.
PlanOptions one_shot(std::span<const TensorView> outputs, const RunContext& context);

/// Plans a call and runs it on those of `inputs` that there are, followed by `further`.
void run_once(const Call& call, std::initializer_list<Given<TensorView>> inputs,
              std::span<const TensorView> further, std::initializer_list<TensorView> outputs,
              const RunContext& context);

/// Adds a call's inputs to its key. Those after the first `required` are optional.
void add_inputs(PlanKey& key, const Inputs& inputs, std::size_t required);

}  // namespace tilewright
