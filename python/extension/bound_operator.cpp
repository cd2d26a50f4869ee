#include "bound_operator.h"

#include "call.h"
#include "expr.h"
#include "plan_type.h"
#include "torch_threads.h"

namespace tilewright::python {
namespace {

/// The arrays among a call's arguments that are not options.
class RequiredInputs {
 public:
  RequiredInputs(const Operator& op, std::span<PyObject* const> items) : arrays_(items.first(op.inputs.size())) {
    if (!op.variadic) return;
    const Argument argument{op.name, op.inputs.front()};
    if (!PyList_Check(items[0]) && !PyTuple_Check(items[0]))
      fail(PyExc_TypeError, argument, "is " + quote(items[0]) + "; it must be a list or a tuple of arrays");
    // A tuple of its own, since borrowing an array may run Python code that changes a list.
    list_ = checked(PySequence_Tuple(items[0]));
    arrays_ = items_of(list_);
    if (arrays_.empty()) fail(PyExc_ValueError, argument, "is empty; it must have an array");
  }

  std::span<PyObject* const> arrays() const { return arrays_; }

 private:
  nb::object list_;
  std::span<PyObject* const> arrays_;
};

bool wants_constant_weight(const PlanRequest& request, const Operator& op) {
  const Argument argument{"plan", "constant_weight"};
  const bool wanted = read_flag(request.constant_weight, argument);
  if (!wanted || op.packs_weight) return wanted;
  std::vector<std::string_view> names;
  for (const Operator& other : operators()) {
    if (other.packs_weight) names.push_back(other.name);
  }
  fail(PyExc_TypeError, argument, "is given for " + std::string(op.name) + "; it is only for " + list_of(names));
}

}  // namespace

Backend read_backend(nb::handle value, Argument argument) {
  const std::string_view name = read_word(value, argument);
  try {
    return parse_backend(name);
  } catch (const Error& error) {
    throw Error(error.code(), std::string(argument.op) + ": " + error.what());
  }
}

BoundOperator::BoundOperator(std::string_view name, const nb::args& may_be_none, std::string_view element)
    : op_(&find_operator(name)) {
  for (const OptionInfo& option : op_->options) {
    const bool is_input = option.kind == OptionKind::tensor || option.kind == OptionKind::epilogue;
    const bool named = PySequence_Contains(may_be_none.ptr(), to_str(option.name).ptr()) == 1;
    readings_.push_back({.may_be_none = is_input || named, .is_element = option.name == element});
    if (is_input) ++optional_inputs_;
  }
}

OptionValue BoundOperator::read_plain_option(std::size_t index, nb::handle value, const Operand& first_input,
                                             std::size_t inputs) const {
  const Argument argument{op_->name, op_->options[index].name};
  if (value.is_none() && readings_[index].may_be_none) return {};
  if (readings_[index].is_element) return read_element(value, argument, first_input);
  const OptionKind kind = op_->options[index].kind;
  if (kind == OptionKind::expr) return read_expr(value, inputs, argument);
  if (kind == OptionKind::margins && PyDict_Check(value.ptr()))
    return read_margins_by_axis(value, first_input.desc.rank(), argument);
  return read_option(value, kind, argument);
}

nb::object BoundOperator::add_node(const std::shared_ptr<Graph>& graph, std::span<PyObject* const> arrays,
                                   std::span<PyObject* const> items) const {
  for (const nb::handle keyword : items.last(3)) {
    if (!keyword.is_none())
      fail(PyExc_TypeError, {op_->name, "a graph's node"}, "takes no out, strategy or backend");
  }
  std::vector<Graph::Value> inputs;
  inputs.reserve(arrays.size());
  for (const nb::handle array : arrays)
    inputs.push_back(read_value(*graph, array, {op_->name, op_->input_name(inputs.size())}));
  Operand first;
  first.desc = graph->desc(inputs.front());
  first.dtype = first.desc.dtype;
  std::vector<Graph::Option> options;
  for (std::size_t i = 0; i < op_->options.size(); ++i) {
    const nb::handle value = items[op_->inputs.size() + i];
    const OptionInfo& option = op_->options[i];
    if (option.kind == OptionKind::tensor && !value.is_none()) {
      options.emplace_back(option.name, read_value(*graph, value, {op_->name, option.name}));
    } else if (option.kind == OptionKind::epilogue && !value.is_none()) {
      const EpilogueArgument epilogue = read_epilogue(value, {op_->name, option.name});
      std::vector<Graph::Value> operands;
      operands.reserve(epilogue.operands.size());
      for (const nb::handle operand : epilogue.operands)
        operands.push_back(read_value(*graph, operand, {op_->name, listed_input_name(operands.size() + 1)}));
      options.emplace_back(option.name, epilogue.expr, std::move(operands));
    } else {
      options.emplace_back(option.name, read_plain_option(i, value, first, arrays.size()));
    }
  }
  nb::list results;
  for (const Graph::Value result : graph->add_all(op_->name, inputs, options))
    results.append(GraphValue{graph, result});
  return returns_tuple(*op_, results.size()) ? nb::tuple(results) : nb::object(results[0]);
}

nb::object BoundOperator::operator()(const nb::args& arguments) const {
  const std::span<PyObject* const> items = items_of(arguments);
  const std::size_t input_count = op_->inputs.size();
  const std::size_t option_count = op_->options.size();
  if (items.size() != input_count + option_count + 3) {
    fail(PyExc_TypeError, {op_->name, "the extension"}, "takes the inputs, the options, out, strategy and backend");
  }
  const RequiredInputs required(*op_, items);
  const std::span<PyObject* const> arrays = required.arrays();
  const GraphValue* of_graph = find_graph_value(op_->variadic ? arrays : items);
  if (const nb::handle last = items[input_count + option_count - 1];
      of_graph == nullptr && option_count > 0 && op_->options.back().kind == OptionKind::epilogue &&
      PyTuple_Check(last.ptr()))
    of_graph = find_graph_value(items_of(last));
  if (of_graph != nullptr) return add_node(of_graph->graph, arrays, items);
  const nb::handle out = items[items.size() - 3];
  const nb::handle strategy = items[items.size() - 2];
  nb::handle backend = items[items.size() - 1];
  const bool only_plan = !backend.is_none() && nb::isinstance<PlanRequest>(backend);
  const bool constant_weight = only_plan && wants_constant_weight(nb::cast<const PlanRequest&>(backend), *op_);
  const nb::handle progress = only_plan ? nb::cast<const PlanRequest&>(backend).progress.ptr() : Py_None;
  if (only_plan) backend = nb::cast<const PlanRequest&>(backend).backend;

  PlanOptions how;
  if (!strategy.is_none()) how.strategy = read_word(strategy, {op_->name, "strategy"});
  auto team = team_of(backend);
  if (team) {
    team->plan_for(how);
  } else if (!backend.is_none()) {
    how.backend = read_backend(backend, {op_->name, "backend"});
  }

  Call call(*op_, arrays.size() + optional_inputs_, team.has_value());
  for (std::size_t i = 0; i < arrays.size(); ++i) call.add_input(op_->input_name(i), arrays[i]);
  call.set_out(out);
  std::pmr::vector<OptionValue> options(call.memory());
  options.reserve(option_count);
  for (std::size_t i = 0; i < option_count; ++i) {
    const nb::handle value = items[input_count + i];
    const OptionInfo& option = op_->options[i];
    if (option.kind == OptionKind::tensor && !value.is_none()) {
      options.emplace_back(call.add_input(option.name, value));
    } else if (option.kind == OptionKind::epilogue && !value.is_none()) {
      const EpilogueArgument given = read_epilogue(value, {op_->name, option.name});
      Epilogue epilogue{given.expr};
      for (const nb::handle operand : given.operands)
        epilogue.operands.push_back(call.add_input(listed_input_name(epilogue.operands.size() + 1), operand));
      options.emplace_back(std::move(epilogue));
    } else {
      options.push_back(read_plain_option(i, value, call.first_input(), arrays.size()));
    }
  }
  Plan plan = call.plan(arrays.size(), options, how);
  call.check_outs(plan.outputs());
  if (!only_plan) return call.run(plan, team ? team->context() : RunContext{});
  if (!progress.is_none()) plan = call.tuned(plan, progress);
  if (!constant_weight) return to_python(BoundPlan(*op_, arrays.size(), options, plan));
  const Plan packed = call.with_constant_weight(plan);
  BoundPlan::Constants constants{{call.weight(), call.stream()}, {}};
  if (std::holds_alternative<TensorDesc>(options.front())) constants.bias = nb::borrow(items[kBias]);
  return to_python(BoundPlan(*op_, arrays.size(), options, packed, std::move(constants)));
}

}  // namespace tilewright::python
