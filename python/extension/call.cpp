#include "call.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory_resource>
#include <string>
#include <utility>

#include "gil.h"
#include "operand.h"
#include "options.h"
#include "tilewright/error.h"
#include "torch_tensors.h"

namespace tilewright::python {
namespace {

// Work this small ends in microseconds, whereas getting the GIL back from a busy thread takes milliseconds.
constexpr std::int64_t kMostBytesUnderGil = 4096;

std::span<PyObject* const> items_of(const nb::args& arguments) {
  return {PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()};
}

/// The arrays of one call.
class Call {
 public:
  Call(const Operator& op, std::span<PyObject* const> inputs, nb::handle out) : op_(op), out_object_(out) {
    inputs_.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs_.push_back(borrow(inputs[i], input_name(i), Access::read));
    if (!out.is_none()) out_ = borrow(out, out_name(), Access::write);
  }

  std::pmr::memory_resource* memory() { return &memory_; }

  /// A plan for these arrays, which writes with the strides of `out` if there is one.
  Plan plan(std::span<const OptionValue> options, PlanOptions& how) {
    std::pmr::vector<TensorDesc> descs(&memory_);
    descs.reserve(inputs_.size());
    for (const Operand& input : inputs_) descs.push_back(input.desc);
    if (out_) how.output_strides.push_back(out_->desc.strides);
    try {
      return op_.plan(descs, options, how);
    } catch (const Error&) {
      blame_arrays(descs, options);
      throw;
    }
  }

  /// Checks the inputs against a plan that was made from other arrays.
  void check_inputs(const Plan& plan) const {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const TensorDesc& given = inputs_[i].desc;
      const TensorDesc& planned = plan.inputs()[i];
      if (given == planned) continue;
      if (given.dtype == DType::opaque && planned.dtype != DType::opaque) {
        fail(PyExc_TypeError, input_name(i), why_opaque(inputs_[i]));
      }
      fail(given.dtype == planned.dtype ? PyExc_ValueError : PyExc_TypeError, input_name(i),
           "is " + to_string(given) + ", but the plan was made for " + to_string(planned));
    }
  }

  /// Checks all of `out`, if there is one, but its strides.
  void check_out(const TensorDesc& result) const {
    if (!out_) return;
    const Operand& input = inputs_.front();
    const DType dtype = result_dtype(result, input);
    if (out_->dtype != dtype || (dtype == DType::opaque && !same_native_dtype(*out_, input))) {
      const std::string wanted = dtype == DType::opaque ? dtype_name(input) : std::string(name_of(dtype));
      fail(PyExc_TypeError, out_name(), "has dtype " + dtype_name(*out_) + "; it must be " + wanted);
    }
    if (out_->desc.shape != result.shape) {
      fail(PyExc_ValueError, out_name(),
           "has shape " + to_string(out_->desc.shape) + "; it must be " + to_string(result.shape));
    }
    if (out_->desc.dtype == DType::opaque && result.dtype != DType::opaque) {
      fail(PyExc_TypeError, out_name(), why_opaque(*out_));
    }
  }

  /// Checks `out`, if there is one, against a plan that was made from other arrays.
  void check_out_strides(const TensorDesc& result) const {
    if (!out_ || result.elements() == 0) return;
    for (std::size_t axis = 0; axis < result.rank(); ++axis) {
      if (result.shape[axis] == 1 || out_->desc.strides[axis] == result.strides[axis]) continue;
      fail(PyExc_ValueError, out_name(),
           "has strides " + to_string(out_->desc.strides) + ", but the plan writes with strides " +
               to_string(result.strides) + " (in elements); pass out to plan() as well");
    }
  }

  /// Returns `out`, or else a new array. The plan must have been checked against the arrays.
  nb::object run(const Plan& plan, const RunContext& context) {
    const TensorDesc& desc = plan.outputs().front();
    Allocation result =
        out_ ? Allocation{nb::borrow(out_object_), out_->data} : allocate(desc, inputs_.front(), op_.name);
    const TensorView output(result.data, desc);
    std::pmr::vector<TensorView> views(&memory_);
    views.reserve(inputs_.size());
    for (const Operand& input : inputs_) views.emplace_back(static_cast<const void*>(input.data), input.desc);
    {
      std::optional<WithoutGil> released;
      if (std::max(desc.dense_bytes(), inputs_.front().desc.dense_bytes()) > kMostBytesUnderGil) released.emplace();
      plan.run(views, std::span(&output, 1), context);
    }
    if (out_ && out_->library == Library::torch) mark_torch_tensor_written(out_->owner);
    return std::move(result.array);
  }

 private:
  Argument input_name(std::size_t index) const { return {op_.name, op_.inputs[index]}; }
  Argument out_name() const { return {op_.name, "out"}; }

  static bool same_native_dtype(const Operand& a, const Operand& b) {
    // NumPy raises when one of its dtypes is compared with PyTorch's.
    return (a.library == Library::torch) == (b.library == Library::torch) && a.native_dtype.equal(b.native_dtype);
  }

  /// After planning has failed, raises a better exception if the cause is `out` or an input's type: the library
  /// sees only the strides of the one, and knows neither the other's name nor Python's TypeError.
  void blame_arrays(std::span<TensorDesc> descs, std::span<const OptionValue> options) const {
    std::string message;
    try {
      check_out(op_.plan(descs, options).outputs().front());
      return;
    } catch (const Error& error) {
      message = error.what();
    }
    try {
      for (TensorDesc& desc : descs) desc = TensorDesc(DType::f32, desc.shape, desc.strides);
      op_.plan(descs, options);
    } catch (const Error&) {
      return;
    }
    // The call would do with float32 inputs, so the fault is in their types.
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].desc.dtype == DType::opaque) fail(PyExc_TypeError, input_name(i), why_opaque(inputs_[i]));
    }
    throw nb::type_error(message.c_str());
  }

  const Operator& op_;
  // A tiny call would notice malloc, so its lists live on the stack.
  std::array<std::byte, 8192> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<Operand> inputs_{&memory_};
  nb::handle out_object_;
  std::optional<Operand> out_;
};

Backend read_backend(nb::handle value, Argument argument) {
  const std::string_view name = read_word(value, argument);
  try {
    return parse_backend(name);
  } catch (const Error& error) {
    throw Error(error.code(), std::string(argument.op) + ": " + error.what());
  }
}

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

BoundPlan::BoundPlan(const Operator& op, const Plan& plan)
    : op_(&op), plan_(plan), can_allocate_(is_dense(plan.outputs().front())) {}

nb::object BoundPlan::operator()(const nb::args& inputs, nb::handle out, nb::handle workspace,
                                 nb::handle stream) const {
  if (inputs.size() != op_->inputs.size()) {
    std::string names;
    for (const std::string_view name : op_->inputs) names += (names.empty() ? "" : ", ") + std::string(name);
    fail(PyExc_TypeError, {op_->name, "the plan"},
         "was given " + std::to_string(inputs.size()) + " inputs; it takes (" + names + ")");
  }
  if (out.is_none() && !can_allocate_) {
    fail(PyExc_ValueError, {op_->name, "out"},
         "is missing; it is needed because the plan was made to write " + to_string(plan_.outputs().front()));
  }
  Call call(*op_, items_of(inputs), out);
  call.check_inputs(plan_);
  call.check_out(plan_.outputs().front());
  call.check_out_strides(plan_.outputs().front());

  RunContext context;
  if (!stream.is_none()) {
    context.stream = reinterpret_cast<void*>(read_integer(stream, {op_->name, "stream"}));
  }
  if (workspace.is_none()) return call.run(plan_, context);
  const Argument workspace_name{op_->name, "workspace"};
  const Operand scratch = borrow(workspace, workspace_name, Access::write);
  context.workspace = workspace_bytes_of(scratch, plan_, workspace_name);
  return call.run(plan_, context);
}

BoundOperator::BoundOperator(std::string_view name, const nb::args& may_be_none) : op_(&find_operator(name)) {
  for (const OptionInfo& option : op_->options) {
    may_be_none_.push_back(PySequence_Contains(may_be_none.ptr(), to_str(option.name).ptr()) == 1);
  }
}

nb::object BoundOperator::operator()(const nb::args& arguments) const {
  const std::span<PyObject* const> items = items_of(arguments);
  const std::size_t input_count = op_->inputs.size();
  const std::size_t option_count = op_->options.size();
  if (items.size() != input_count + option_count + 3) {
    fail(PyExc_TypeError, {op_->name, "the extension"}, "takes the inputs, the options, out, strategy and backend");
  }
  const nb::handle out = items[items.size() - 3];
  const nb::handle strategy = items[items.size() - 2];
  nb::handle backend = items[items.size() - 1];
  const bool only_plan = !backend.is_none() && nb::isinstance<PlanRequest>(backend);
  if (only_plan) backend = nb::cast<const PlanRequest&>(backend).backend;

  PlanOptions how;
  if (!strategy.is_none()) how.strategy = read_word(strategy, {op_->name, "strategy"});
  if (!backend.is_none()) how.backend = read_backend(backend, {op_->name, "backend"});

  Call call(*op_, items.first(input_count), out);
  std::pmr::vector<OptionValue> options(call.memory());
  options.reserve(option_count);
  for (std::size_t i = 0; i < option_count; ++i) {
    const nb::handle value = items[input_count + i];
    const OptionInfo& option = op_->options[i];
    options.push_back(value.is_none() && may_be_none_[i]
                          ? OptionValue()
                          : read_option(value, option.kind, {op_->name, option.name}));
  }
  const Plan plan = call.plan(options, how);
  call.check_out(plan.outputs().front());
  return only_plan ? nb::cast(BoundPlan(*op_, plan)) : call.run(plan, {});
}

}  // namespace tilewright::python
