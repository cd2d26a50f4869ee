#include "bound_plan.h"

#include "call.h"
#include "torch_threads.h"

namespace tilewright::python {
namespace {

std::span<std::byte> workspace_bytes_of(const Operand& workspace, const Plan& plan, Argument argument) {
  if (!is_dense(workspace.desc)) {
    fail(PyExc_ValueError, argument, "is " + to_string(workspace.desc) + "; it must be contiguous");
  }
  const auto bytes = static_cast<std::size_t>(workspace.desc.dense_bytes());
  if (bytes < plan.workspace_bytes()) {
    fail(PyExc_ValueError, argument,
         "has " + std::to_string(bytes) + " bytes; the plan needs " + std::to_string(plan.workspace_bytes()));
  }
  return {static_cast<std::byte*>(workspace.data), bytes};
}

}  // namespace

BoundPlan::BoundPlan(const Operator& op, std::size_t required_inputs, std::span<const OptionValue> options,
                     const Plan& plan, std::optional<Constants> constants)
    : op_(&op), input_names_(op, required_inputs, options), plan_(plan), constants_(std::move(constants)) {
  const auto found = std::ranges::find_if_not(plan_.outputs(), is_dense);
  if (found != plan_.outputs().end()) not_dense_ = &*found;
}

BoundPlan::BoundPlan(std::shared_ptr<const Operator> op, const Plan& plan, nb::object threads)
    : BoundPlan(*op, op->inputs.size(), {}, plan) {
  own_op_ = std::move(op);
  threads_ = std::move(threads);
}

nb::object BoundPlan::operator()(const nb::args& inputs, nb::handle out, nb::handle workspace, nb::handle stream,
                                 const nb::kwargs& named_inputs) const {
  const nb::object alone = constants_ ? input_names_.varying_inputs(inputs, named_inputs) : nb::object();
  const nb::tuple arranged = alone ? nb::tuple() : input_names_.arrange(inputs, named_inputs);
  if (out.is_none() && not_dense_ != nullptr) {
    fail(PyExc_ValueError, {op_->name, "out"},
         "is missing; it is needed because the plan was made to write " + to_string(*not_dense_));
  }
  const std::span<const std::string_view> names = input_names_.planned();
  const std::span<PyObject* const> arrays = items_of(arranged);
  auto team = team_of(threads_);
  std::optional<void*> given_stream;
  if (!stream.is_none()) given_stream = reinterpret_cast<void*>(read_integer(stream, {op_->name, "stream"}));
  Call call(*op_, names.size(), team.has_value(), given_stream);
  if (constants_ && alone) {
    const std::span<PyObject* const> varying = items_of(alone);
    call.add_input(names.front(), varying.front());
    if (constants_->bias) call.add_input(names[kBias], constants_->bias);
    for (std::size_t i = 1; i < varying.size(); ++i) call.add_input(listed_input_name(i), varying[i]);
  } else {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (constants_ && i == kWeight) {
        const Argument argument{op_->name, names[i]};
        const Operand weight = call.take(arrays[i], argument, Access::read);
        constants_->weight.check(weight, argument, call.stream());
      } else {
        call.add_input(names[i], arrays[i]);
      }
    }
  }
  call.set_out(out);
  call.check_inputs(plan_);
  call.check_outs(plan_.outputs());
  call.check_out_strides(plan_.outputs());

  RunContext context = team ? team->context() : RunContext{};

  if (workspace.is_none()) return call.run(plan_, context);
  const Argument workspace_name{op_->name, "workspace"};
  const Operand scratch = call.take(workspace, workspace_name, Access::write);
  if (scratch.device != call.first_input().device)
    fail(PyExc_ValueError, workspace_name, "is on another device than the first input; it must be on the same");
  context.workspace = workspace_bytes_of(scratch, plan_, workspace_name);
  return call.run(plan_, context);
}

}  // namespace tilewright::python
