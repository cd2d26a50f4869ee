#include "input_names.h"

#include <algorithm>
#include <variant>

#include "options.h"

namespace tilewright::python {

std::string list_of(std::span<const std::string_view> names) {
  std::string text;
  for (const std::string_view name : names) text += (text.empty() ? "" : ", ") + std::string(name);
  return "(" + text + ")";
}

void PlanArguments::add_keyword(nb::handle keyword, nb::handle value) {
  // Python interns the keywords that a program spells out, so their address usually tells them apart.
  static PyObject* const interned_out = PyUnicode_InternFromString("out");
  const auto is = [&](const char* name) { return PyUnicode_CompareWithASCIIString(keyword.ptr(), name) == 0; };
  if (keyword.is(interned_out) || is("out")) {
    out = value;
  } else if (is("workspace")) {
    workspace = value;
  } else if (is("stream")) {
    stream = value;
  } else {
    named_inputs.emplace_back(keyword, value);
  }
}

InputNames::InputNames(const Operator& op, std::size_t required_inputs, std::span<const OptionValue> options,
                       bool has_constant_weight)
    : op_(op.name), is_variadic_(op.variadic) {
  for (std::size_t i = 0; i < required_inputs; ++i) planned_.push_back(op.input_name(i));
  possible_ = planned_;
  if (has_constant_weight) varying_.push_back(planned_.front());
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (op.options[i].kind == OptionKind::tensor) possible_.push_back(op.options[i].name);
    if (std::holds_alternative<TensorDesc>(options[i])) planned_.push_back(op.options[i].name);
    if (op.options[i].kind != OptionKind::epilogue) continue;
    for (std::size_t operand = 1; operand <= inputs_in(options[i]).size(); ++operand) {
      possible_.push_back(listed_input_name(operand));
      planned_.push_back(possible_.back());
      if (has_constant_weight) varying_.push_back(possible_.back());
    }
  }
}

void InputNames::refuse(const std::string& given) const {
  const std::string shorter = varying_.empty() ? "" : list_of(varying_) + ", as its weight is constant, or else ";
  fail(PyExc_TypeError, {op_, "the plan"}, "was given " + given + "; it takes " + shorter + list_of(planned_));
}

void InputNames::arrange(PlanArguments& arguments) const {
  const std::span<PyObject* const> positional = arguments.inputs;
  const std::size_t named = arguments.named_inputs.size();
  const auto replace_by = [&](nb::handle sequence) {
    arguments.arranged = checked(PySequence_Tuple(sequence.ptr()));
    arguments.inputs = items_of(arguments.arranged);
  };
  if (is_variadic_ && positional.size() == 1 && (PyList_Check(positional[0]) || PyTuple_Check(positional[0]))) {
    replace_by(positional[0]);
    if (named > 0) refuse("both a list and inputs by name");
    if (arguments.inputs.size() != planned_.size()) refuse(std::to_string(arguments.inputs.size()) + " inputs");
    return;
  }
  const bool has_gaps = std::ranges::count(positional, Py_None) > 0;
  const bool only_varying = !varying_.empty() && positional.size() + named == varying_.size();
  const std::vector<std::string_view>& wanted = only_varying ? varying_ : planned_;
  if (!has_gaps && positional.size() == wanted.size() && named == 0) return;

  const std::vector<std::string_view>& places = has_gaps && !only_varying ? possible_ : wanted;
  if (positional.size() > places.size()) refuse(std::to_string(positional.size()) + " inputs");
  std::vector<std::string_view> names;
  std::vector<nb::handle> values;
  const auto add = [&](std::string_view name, nb::handle value) {
    if (value.is_none() && std::ranges::count(possible_, name) > 0) return;
    names.push_back(name);
    values.push_back(value);
  };
  for (std::size_t i = 0; i < positional.size(); ++i) add(places[i], positional[i]);
  for (const auto& [name, value] : arguments.named_inputs) add(read_word(name, {op_, "a keyword"}), value);
  if (!std::ranges::is_permutation(names, wanted)) refuse(list_of(names));

  nb::list arranged;
  for (const std::string_view name : wanted)
    arranged.append(values[static_cast<std::size_t>(std::ranges::find(names, name) - names.begin())]);
  replace_by(arranged);
}

}  // namespace tilewright::python
