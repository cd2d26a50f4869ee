#include "cann/call.h"

#include <algorithm>

#include "tilewright/cast.h"
#include "tilewright/transpose.h"

namespace tilewright::cann {
namespace {

// The widest that a dense tensor is ever viewed as is an int32 or the parts of a complex64.
constexpr int64_t kViewAlignment = 4;

bool can_be_viewed(const Operand& operand) {
  return operand.is_dense() && (operand.dtype() != DType::i8 || operand.offset % kViewAlignment == 0);
}

void check_results(const Plan& plan, const std::vector<Operand>& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) check_shape(outputs[i], plan.outputs()[i].shape);
}

Plan plan_into(const std::vector<Operand>& outputs, const Call::Planner& planner) {
  PlanOptions how;
  for (const Operand& output : outputs) how.output_strides.push_back(output.desc.strides);
  try {
    Plan plan = planner(how);
    check_results(plan, outputs);
    return plan;
  } catch (const Error&) {
    // The strides of an output with the wrong shape draw a misleading complaint.
    check_results(planner({.backend = Backend::reference}), outputs);
    throw;
  }
}

}  // namespace

Argument Call::add_argument(Role role, std::string_view name, const aclTensor* tensor, Types allowed) {
  auto held = live<Tensor>(tensor, name);
  Argument argument = checked_argument(name, held->view, allowed);
  argument.buffer = buffers_.size();
  buffers_.push_back({role, argument, std::move(held)});
  return argument;
}

Argument Call::input(std::string_view name, const aclTensor* tensor, Types allowed) {
  return add_argument(Role::input, name, tensor, allowed);
}

std::optional<Argument> Call::optional_input(std::string_view name, const aclTensor* tensor, Types allowed) {
  if (tensor != nullptr) return input(name, tensor, allowed);
  buffers_.push_back({Role::input, {name, {}}});
  return std::nullopt;
}

Argument Call::output(std::string_view name, const aclTensor* tensor, Types allowed) {
  return add_argument(Role::output, name, tensor, allowed);
}

std::optional<Argument> Call::output_if(bool wanted, std::string_view name, const aclTensor* tensor,
                                        Types allowed) {
  if (wanted) return output(name, tensor, allowed);
  buffers_.push_back({Role::output, {name, {}}, tensor == nullptr ? nullptr : live<Tensor>(tensor, name)});
  return std::nullopt;
}

Operand Call::temporary(std::string_view name, DType dtype, const Dims& shape) {
  const Operand operand{name, {dtype, shape}, static_cast<int64_t>(temporary_bytes_), buffers_.size()};
  const auto bytes = static_cast<std::size_t>(operand.desc.dense_bytes());
  temporary_bytes_ += (bytes + kTemporaryAlignment - 1) / kTemporaryAlignment * kTemporaryAlignment;
  buffers_.push_back({Role::temporary, operand});
  return operand;
}

void Call::add_copy(const Operand& from, const Operand& to) {
  add_step({from}, {to}, [&](const PlanOptions& how) {
    return from.dtype() == to.dtype() ? plan_copy(from.desc, how) : plan_cast(from.desc, {to.dtype()}, how);
  });
}

Operand Call::converted(const Operand& input, DType dtype) {
  if (input.dtype() == dtype) return input;
  const Operand copy = temporary(input.name, dtype, input.shape());
  add_copy(input, copy);
  return copy;
}

Operand Call::dense(const Operand& input) {
  if (can_be_viewed(input)) return input;
  const Operand copy = temporary(input.name, input.dtype(), input.shape());
  add_copy(input, copy);
  return copy;
}

Operand Call::reshaped(const Operand& input, const Dims& shape) {
  if (input.shape() == shape) return input;
  const TensorDesc wanted(input.dtype(), shape);
  check_elements(input, wanted.elements());
  return dense(input).viewed_as(wanted);
}

bool Call::clashes_with_an_input(const Argument& out, bool in_place) const {
  const acl::Range written = out.range_at(buffers_[out.buffer].tensor->data);
  return written.address != nullptr && std::ranges::any_of(buffers_, [&](const Buffer& buffer) {
           if (buffer.role != Role::input || !buffer.tensor) return false;
           const acl::Range read = buffer.whole.range_at(buffer.tensor->data);
           const bool is_same_view =
               read.address == written.address && read.offset == written.offset && buffer.whole.desc == out.desc;
           return meet(read, written) && !(in_place && is_same_view);
         });
}

Operand Call::destination(const Argument& out, const Needs& needs) {
  const DType dtype = needs.dtype.value_or(out.dtype());
  const bool is_fit =
      dtype == out.dtype() && (!needs.dense || can_be_viewed(out)) && !clashes_with_an_input(out, needs.in_place);
  buffers_[out.buffer].may_meet_inputs = !is_fit || needs.in_place;
  if (is_fit) return static_cast<const Operand&>(out);
  return last_copies_.emplace_back(temporary(out.name, dtype, out.shape()), out).first;
}

void Call::add_step(std::initializer_list<std::optional<Operand>> inputs, const std::vector<Operand>& outputs,
                    const Planner& planner) {
  Step step{plan_into(outputs, planner), {}};
  step.operands.reserve(inputs.size() + outputs.size());
  for (const std::optional<Operand>& operand : inputs) {
    if (operand) step.operands.push_back(*operand);
  }
  step.operands.insert(step.operands.end(), outputs.begin(), outputs.end());
  steps_.push_back(std::move(step));
}

std::shared_ptr<Executor> Call::finish() {
  for (const auto& [from, to] : last_copies_) add_copy(from, to);
  return std::make_shared<Executor>(std::move(buffers_), std::move(steps_), temporary_bytes_);
}

}  // namespace tilewright::cann
