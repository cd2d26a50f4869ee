// One call of an operator on Python's arrays: borrowing them, checking them, allocating results and running.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "errors.h"
#include "gil.h"
#include "gpu_memory.h"
#include "input_names.h"
#include "operand.h"
#include "options.h"
#include "scalars.h"
#include "tilewright/catalog.h"
#include "tilewright/device.h"
#include "tilewright/error.h"
#include "tilewright/tune.h"
#include "torch_tensors.h"

namespace tilewright::python {

// Where a convolution has these among its inputs.
inline constexpr std::size_t kWeight = 1;
inline constexpr std::size_t kBias = 2;

/// An operator that is told its results by a list returns a tuple, however short the list.
inline bool returns_tuple(const Operator& op, std::size_t results) {
  if (results > 1) return true;
  return op.outputs.size() > 1 && std::ranges::count(op.options, OptionKind::outputs, &OptionInfo::kind) > 0;
}

/// The arrays of one call.
class Call {
 public:
  /// On a GPU, it runs on `stream`, or else on the one that the first input is ready on.
  Call(const Operator& op, std::size_t most_inputs, bool for_torch, std::optional<void*> stream = {})
      : op_(op), for_torch_(for_torch), stream_(stream) {
    inputs_.reserve(most_inputs);
    input_names_.reserve(most_inputs);
  }

  Operand take(nb::handle array, Argument argument, Access access) {
    Operand operand = borrow_anywhere(array, argument, access, stream());
    if (operand.device.kind == DeviceKind::cpu) return operand;
    if (!stream_) stream_ = operand.stream;
    if (reinterpret_cast<std::intptr_t>(stream()) < 0)
      fail(PyExc_ValueError, {op_.name, "stream"}, "is negative; it must be a cudaStream_t");
    if (operand.library == Library::torch && operand.stream != stream()) torch_stream_ = operand.stream;
    order_streams(operand.device, operand.stream, stream());
    return operand;
  }

  /// In the plan's order: the required inputs, then the optional ones.
  const TensorDesc& add_input(std::string_view name, nb::handle array) {
    input_names_.push_back(name);
    inputs_.push_back(take(array, {op_.name, name}, for_torch_ ? Access::read_for_torch : Access::read));
    return inputs_.back().desc;
  }

  void set_out(nb::handle out) {
    out_object_ = out;
    if (out.is_none()) return;
    if (op_.outputs.size() == 1 || !PyTuple_Check(out.ptr())) {
      outs_.push_back(take(out, out_name(0), Access::write));
      return;
    }
    // A tuple of a wrong length is refused by check_outs, which knows the right one.
    const std::span<PyObject* const> arrays = items_of(out);
    outs_.reserve(op_.outputs.size());
    for (std::size_t i = 0; i < std::min(arrays.size(), op_.outputs.size()); ++i)
      outs_.push_back(take(arrays[i], out_name(i), Access::write));
  }

  std::pmr::memory_resource* memory() { return &memory_; }
  const Operand& first_input() const { return inputs_.front(); }
  const Operand& weight() const { return inputs_[kWeight]; }
  void* stream() const { return stream_.value_or(nullptr); }

  /// A plan for these arrays, which writes with the strides of `out` if there is one.
  Plan plan(std::size_t required_inputs, std::span<const OptionValue> options, PlanOptions& how) {
    std::pmr::vector<TensorDesc> descs(&memory_);
    descs.reserve(required_inputs);
    for (const Operand& input : std::span(inputs_).first(required_inputs)) descs.push_back(input.desc);
    for (const Operand& out : outs_) how.output_strides.push_back(out.desc.strides);
    if (const Device device = first_input().device;
        device.kind == DeviceKind::cuda && how.backend.value_or(Backend::cuda) == Backend::cuda && !for_torch_)
      how.target = cuda_target(device.index);
    try {
      return op_.plan(descs, options, how);
    } catch (const Error&) {
      blame_arrays(descs, options);
      throw;
    }
  }

  /// The best plan for this call's arrays. progress(number, most, description, seconds, the planner's) may raise.
  Plan tuned(const Plan& plan, nb::handle progress) const {
    std::vector<TensorView> views;
    views.reserve(inputs_.size());
    for (const Operand& input : inputs_)
      views.emplace_back(static_cast<const void*>(input.data), input.desc, input.device);
    const WithoutGil released;
    const auto report = [&](const Trial& trial) {
      const WithoutGil::Interlude held(released);
      progress(trial.number, trial.most, to_str(trial.description), trial.seconds, trial.planner_seconds);
    };
    return tune(plan, {.inputs = views, .progress = report});
  }

  /// The same plan, with this call's weight packed into it.
  Plan with_constant_weight(const Plan& plan) const {
    const WithoutGil released;
    return plan.with_constant_weight({static_cast<const void*>(weight().data), weight().desc, weight().device},
                                     {.stream = stream()});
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
  void check_outs(std::span<const TensorDesc> results) const {
    if (out_object_.is_none()) return;
    const bool tuple = PyTuple_Check(out_object_.ptr());
    const bool wants_tuple = returns_tuple(op_, results.size());
    if (tuple != wants_tuple || (tuple && items_of(out_object_).size() != results.size())) {
      const std::string given = tuple ? "a tuple of " + std::to_string(items_of(out_object_).size()) : "one array";
      const std::string wanted =
          wants_tuple ? "a tuple " + list_of(std::span(op_.outputs).first(results.size())) : "one array";
      fail(PyExc_TypeError, out_name(0), "is " + given + "; it must be " + wanted);
    }
    for (std::size_t i = 0; i < results.size(); ++i) check_out(outs_[i], out_name(i), results[i]);
  }

  /// Checks `out`, if there is one, against a plan that was made from other arrays.
  void check_out_strides(std::span<const TensorDesc> results) const {
    for (std::size_t i = 0; i < outs_.size(); ++i) {
      const TensorDesc& result = results[i];
      const Dims& strides = outs_[i].desc.strides;
      if (result.elements() == 0) continue;
      for (std::size_t axis = 0; axis < result.rank(); ++axis) {
        if (result.shape[axis] == 1 || strides[axis] == result.strides[axis]) continue;
        fail(PyExc_ValueError, out_name(i),
             "has strides " + to_string(strides) + ", but the plan writes with strides " +
                 to_string(result.strides) + " (in elements); pass out to plan() as well");
      }
    }
  }

  /// Returns `out`, or else a new array or a tuple of several. The plan must have been checked against the arrays.
  nb::object run(const Plan& plan, RunContext context) {
    if (op_.variadic) check_moved_types();
    context.stream = stream();
    const nb::object workspace = lend_workspace(plan, context);
    const std::span<const TensorDesc> results = plan.outputs();
    std::pmr::vector<TensorView> views(&memory_);
    views.reserve(inputs_.size() + results.size());
    for (const Operand& input : inputs_)
      views.emplace_back(static_cast<const void*>(input.data), input.desc, input.device);
    for (std::size_t i = 0; i < outs_.size(); ++i) {
      views.emplace_back(outs_[i].data, results[i], outs_[i].device);
      if (for_torch_) ask_for_huge_pages(outs_[i].data, static_cast<std::size_t>(results[i].dense_bytes()));
    }
    nb::object returned = outs_.empty() ? allocate_results(results, views) : nb::borrow(out_object_);
    {
      std::optional<WithoutGil> released;
      if (std::ranges::any_of(views, is_worth_releasing_gil, &TensorView::desc)) released.emplace();
      plan.run(std::span(views).first(inputs_.size()), std::span(views).last(results.size()), context);
    }
    // PyTorch reuses the memory of a tensor that is dropped as soon as its own stream is done with it.
    if (torch_stream_) order_streams(first_input().device, stream(), *torch_stream_);
    for (const Operand& out : outs_) {
      if (out.library == Library::torch && !for_torch_) mark_torch_tensor_written(out.owner);
    }
    if (first_input().device.kind != DeviceKind::cpu) {
      for (const Operand& input : inputs_) mark_gpu_memory_used(input.owner, Access::read, stream());
      for (const nb::handle result :
           PyTuple_Check(returned.ptr()) ? nb::tuple(returned) : nb::tuple(nb::make_tuple(returned)))
        mark_gpu_memory_used(result, Access::write, stream());
    }
    return returned;
  }

 private:
  /// From PyTorch's cache, which is quicker than the driver's, and safe on PyTorch's own stream.
  nb::object lend_workspace(const Plan& plan, RunContext& context) const {
    const Operand& input = first_input();
    if (input.device.kind == DeviceKind::cpu || input.library != Library::torch || input.stream != stream() ||
        plan.workspace_bytes() == 0 || context.workspace.data() != nullptr)
      return {};
    const Allocation memory = allocate_torch_tensor(
        {DType::u8, {static_cast<std::int64_t>(plan.workspace_bytes())}}, torch_dtype(DType::u8), input, op_.name);
    context.workspace = {static_cast<std::byte*>(memory.data), plan.workspace_bytes()};
    return memory.array;
  }

  Argument input_name(std::size_t index) const { return {op_.name, input_names_[index]}; }
  Argument out_name(std::size_t index) const { return {op_.name, index == 0 ? "out" : op_.outputs[index]}; }

  /// Appends a view of each to `views`.
  nb::object allocate_results(std::span<const TensorDesc> results, std::pmr::vector<TensorView>& views) const {
    const auto allocate_one = [&](const TensorDesc& desc) {
      Allocation result = allocate(desc, inputs_, op_.name, stream());
      views.emplace_back(result.data, desc, first_input().device);
      return std::move(result.array);
    };
    if (!returns_tuple(op_, results.size())) return allocate_one(results.front());
    nb::list arrays;
    for (const TensorDesc& desc : results) arrays.append(allocate_one(desc));
    return nb::tuple(arrays);
  }

  void check_out(const Operand& out, Argument name, const TensorDesc& result) const {
    const Operand& input = inputs_.front();
    const DType dtype = result_dtype(result, input);
    if (out.dtype != dtype || (dtype == DType::opaque && !same_native_dtype(out, input))) {
      const std::string wanted = dtype == DType::opaque ? dtype_name(input) : std::string(name_of(dtype));
      fail(PyExc_TypeError, name, "has dtype " + dtype_name(out) + "; it must be " + wanted);
    }
    if (out.desc.shape != result.shape) {
      fail(PyExc_ValueError, name,
           "has shape " + to_string(out.desc.shape) + "; it must be " + to_string(result.shape));
    }
    if (out.desc.dtype == DType::opaque && result.dtype != DType::opaque)
      fail(PyExc_TypeError, name, why_opaque(out));
  }

  /// The library joins opaque elements to any others of their size, so only here can their types be told apart.
  void check_moved_types() const {
    const Operand& first = first_input();
    for (std::size_t i = 1; i < inputs_.size(); ++i) {
      const Operand& input = inputs_[i];
      if (input.desc.dtype != DType::opaque && first.desc.dtype != DType::opaque) continue;
      if (input.dtype == first.dtype && (input.dtype != DType::opaque || same_native_dtype(input, first))) continue;
      fail(PyExc_TypeError, input_name(i), "has dtype " + dtype_name(input) + "; it must be " + dtype_name(first));
    }
  }

  static bool same_native_dtype(const Operand& a, const Operand& b) {
    if (!a.native_dtype || !b.native_dtype) return !a.native_dtype && !b.native_dtype;
    // NumPy raises when one of its dtypes is compared with PyTorch's.
    return (a.library == Library::torch) == (b.library == Library::torch) && a.native_dtype.equal(b.native_dtype);
  }

  /// Whether the call would do if all its inputs were float32, but for perhaps one, after the first, of indices; or
  /// if they had the types of a quantised convolution, or of its sums.
  bool plans_with_usual_types(std::span<TensorDesc> descs, std::span<OptionValue> options) const {
    std::vector<TensorDesc*> inputs;
    for (TensorDesc& desc : descs) inputs.push_back(&desc);
    for (OptionValue& option : options) {
      for (TensorDesc& desc : inputs_in(option)) inputs.push_back(&desc);
    }
    const auto plans_with = [&](const auto& dtype_of) {
      for (std::size_t i = 0; i < inputs.size(); ++i)
        *inputs[i] = TensorDesc(dtype_of(i), inputs[i]->shape, inputs[i]->strides);
      try {
        op_.infer(descs, options);
        return true;
      } catch (const Error&) {
        return false;
      }
    };
    for (std::size_t indices = 0; indices < inputs.size(); ++indices) {
      if (plans_with([&](std::size_t i) { return i > 0 && i == indices ? DType::i64 : DType::f32; })) return true;
    }
    // uint8 stays, lest a zero point that suits only int8 be blamed on the type.
    const DType data = first_input().dtype == DType::u8 ? DType::u8 : DType::i8;
    return plans_with([&](std::size_t i) { return i == kBias     ? DType::i32
                                                  : i == kWeight ? DType::i8
                                                                 : data; }) ||
           plans_with([](std::size_t) { return DType::i32; });
  }

  /// After planning has failed, raises a better exception if the cause is `out` or an input's type: the library
  /// sees only the strides of the one, and knows neither the other's name nor Python's TypeError.
  void blame_arrays(std::span<TensorDesc> descs, std::span<const OptionValue> options) const {
    // A fill value that does not suit the input's type is the value's fault, so these attempts go without it.
    std::vector<OptionValue> others(options.begin(), options.end());
    for (OptionValue& option : others) {
      if (std::holds_alternative<Scalar>(option)) option = std::monostate();
    }
    std::string message;
    try {
      check_outs(op_.infer(descs, others));
      return;
    } catch (const Error& error) {
      message = error.what();
    }
    if (!plans_with_usual_types(descs, others)) return;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].desc.dtype == DType::opaque) fail(PyExc_TypeError, input_name(i), why_opaque(inputs_[i]));
    }
    throw nb::type_error(message.c_str());
  }

  const Operator& op_;
  /// Its `out` is then fresh memory, of which autograd knows nothing yet.
  bool for_torch_;
  std::optional<void*> stream_;
  std::optional<void*> torch_stream_;  ///< If it is another.
  // A tiny call would notice malloc, so its lists live on the stack.
  std::array<std::byte, 20480> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<Operand> inputs_{&memory_};
  std::pmr::vector<std::string_view> input_names_{&memory_};
  nb::handle out_object_;
  std::pmr::vector<Operand> outs_{&memory_};
};

}  // namespace tilewright::python
