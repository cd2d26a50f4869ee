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
    : op_(&op),
      input_names_(op, required_inputs, options, constants.has_value()),
      plan_(plan),
      constants_(std::move(constants)) {
  const auto found = std::ranges::find_if_not(plan_.outputs(), is_dense);
  if (found != plan_.outputs().end()) not_dense_ = &*found;
  if (!returns_tuple(op, plan.outputs().size())) direct_call_.emplace(plan);
}

BoundPlan::BoundPlan(std::shared_ptr<const Operator> op, const Plan& plan, nb::object threads)
    : BoundPlan(*op, op->inputs.size(), {}, plan) {
  own_op_ = std::move(op);
  threads_ = std::move(threads);
  if (threads_) direct_call_.reset();
}

nb::object BoundPlan::operator()(PlanArguments& arguments) const {
  if (direct_call_ && arguments.named_inputs.empty() && arguments.workspace.is_none() &&
      arguments.stream.is_none() && arguments.observer == nullptr) {
    const nb::handle bias = constants_ ? constants_->bias.ptr() : nullptr;
    if (nb::object result = (*direct_call_)(plan_, arguments.inputs, bias, arguments.out)) return result;
  }
  return borrow_and_run(arguments);
}

nb::object BoundPlan::borrow_and_run(PlanArguments& arguments) const {
  input_names_.arrange(arguments);
  const nb::handle out = arguments.out;
  const nb::handle workspace = arguments.workspace;
  const nb::handle stream = arguments.stream;
  if (out.is_none() && not_dense_ != nullptr) {
    fail(PyExc_ValueError, {op_->name, "out"},
         "is missing; it is needed because the plan was made to write " + to_string(*not_dense_));
  }
  const std::span<const std::string_view> names = input_names_.planned();
  const std::span<PyObject* const> arrays = arguments.inputs;
  auto team = team_of(threads_);
  std::optional<void*> given_stream;
  if (!stream.is_none()) given_stream = reinterpret_cast<void*>(read_integer(stream, {op_->name, "stream"}));
  Call call(*op_, names.size(), team.has_value(), given_stream);
  if (constants_ && arrays.size() < names.size()) {
    call.add_input(names.front(), arrays.front());
    if (constants_->bias) call.add_input(names[kBias], constants_->bias);
    for (std::size_t i = 1; i < arrays.size(); ++i) call.add_input(input_names_.varying()[i], arrays[i]);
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
  context.observer = arguments.observer;
  if (workspace.is_none()) return call.run(plan_, context);
  const Argument workspace_name{op_->name, "workspace"};
  const Operand scratch = call.take(workspace, workspace_name, Access::write);
  if (scratch.device != call.first_input().device)
    fail(PyExc_ValueError, workspace_name, "is on another device than the first input; it must be on the same");
  context.workspace = workspace_bytes_of(scratch, plan_, workspace_name);
  return call.run(plan_, context);
}

}  // namespace tilewright::python
