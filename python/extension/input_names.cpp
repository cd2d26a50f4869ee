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

InputNames::InputNames(const Operator& op, std::size_t required_inputs, std::span<const OptionValue> options)
    : op_(op.name), is_variadic_(op.variadic) {
  for (std::size_t i = 0; i < required_inputs; ++i) planned_.push_back(op.input_name(i));
  possible_ = planned_;
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (op.options[i].kind == OptionKind::tensor) possible_.push_back(op.options[i].name);
    if (std::holds_alternative<TensorDesc>(options[i])) planned_.push_back(op.options[i].name);
    if (op.options[i].kind != OptionKind::epilogue) continue;
    operands_ = inputs_in(options[i]).size();
    for (std::size_t operand = 1; operand <= operands_; ++operand) {
      possible_.push_back(listed_input_name(operand));
      planned_.push_back(possible_.back());
    }
  }
}

nb::object InputNames::varying_inputs(const nb::tuple& positional, const nb::dict& named) const {
  if (positional.size() + nb::len(named) != 1 + operands_) return {};
  if (nb::len(named) == 0) return positional;
  nb::list arrays;
  for (std::size_t i = 0; i <= operands_; ++i) {
    const nb::str name = to_str(i == 0 ? planned_.front() : listed_input_name(i));
    if (i >= positional.size() && !named.contains(name)) return {};
    arrays.append(i < positional.size() ? nb::object(positional[i]) : nb::object(named[name]));
  }
  return nb::tuple(arrays);
}

nb::tuple InputNames::arrange(const nb::tuple& positional, const nb::dict& named) const {
  if (is_variadic_ && positional.size() == 1 &&
      (PyList_Check(positional[0].ptr()) || PyTuple_Check(positional[0].ptr()))) {
    auto arrays = nb::steal<nb::tuple>(checked(PySequence_Tuple(positional[0].ptr())).release());
    if (arrays.size() != planned_.size() || nb::len(named) > 0) {
      fail(
          PyExc_TypeError, {op_, "the plan"},
          "was given " + std::to_string(arrays.size() + nb::len(named)) + " inputs; it takes " + list_of(planned_));
    }
    return arrays;
  }
  bool has_gaps = false;
  for (const nb::handle value : positional) has_gaps = has_gaps || value.is_none();
  if (!has_gaps && positional.size() == planned_.size() && nb::len(named) == 0) return positional;

  const auto refuse = [this](const std::string& given) {
    fail(PyExc_TypeError, {op_, "the plan"}, "was given " + given + "; it takes " + list_of(planned_));
  };
  const std::vector<std::string_view>& places = has_gaps ? possible_ : planned_;
  if (positional.size() > places.size()) refuse(std::to_string(positional.size()) + " inputs");
  std::vector<std::string_view> names;
  std::vector<nb::handle> values;
  const auto add = [&](std::string_view name, nb::handle value) {
    if (value.is_none() && std::ranges::count(possible_, name) > 0) return;
    names.push_back(name);
    values.push_back(value);
  };
  for (std::size_t i = 0; i < positional.size(); ++i) add(places[i], positional[i]);
  for (const auto& [name, value] : named) add(read_word(name, {op_, "a keyword"}), value);
  if (!std::ranges::is_permutation(names, planned_)) refuse(list_of(names));

  nb::list arranged;
  for (const std::string_view name : planned_) {
    arranged.append(values[static_cast<std::size_t>(std::ranges::find(names, name) - names.begin())]);
  }
  return nb::tuple(arranged);
}

}  // namespace tilewright::python
