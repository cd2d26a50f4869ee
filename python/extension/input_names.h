// Which of an operator's optional inputs a plan has, and which of a call's arguments is which input.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "errors.h"
#include "tilewright/catalog.h"

namespace tilewright::python {

/// "(x, weight)".
std::string list_of(std::span<const std::string_view> names);

/// The arguments of a call of a plan, which its caller keeps alive.
struct PlanArguments {
  std::span<PyObject* const> inputs;
  std::vector<std::pair<nb::handle, nb::handle>> named_inputs;  ///< Each keyword and its value.
  nb::handle out = Py_None;
  nb::handle workspace = Py_None;
  nb::handle stream = Py_None;
  StepObserver* observer = nullptr;
  nb::object arranged;  ///< The tuple that holds `inputs`, once they have been rearranged.

  void add_keyword(nb::handle keyword, nb::handle value);
};

class InputNames {
 public:
  /// `options` are the values that the plan was made with.
  InputNames(const Operator& op, std::size_t required_inputs, std::span<const OptionValue> options,
             bool has_constant_weight);

  std::span<const std::string_view> planned() const { return planned_; }
  /// With a constant weight, the first input and an epilogue's operands, which are enough for a call. Else none.
  std::span<const std::string_view> varying() const { return varying_; }

  /// Makes a call's `inputs` one array for each planned input, or else for each varying one. They may come by name,
  /// and with None in the places of the optional inputs that the plan lacks, as they would for the operator's
  /// function. A variadic operator's may also come as one list.
  void arrange(PlanArguments& arguments) const;

 private:
  [[noreturn]] void refuse(const std::string& given) const;

  std::string_view op_;
  bool is_variadic_;
  std::vector<std::string_view> possible_;
  std::vector<std::string_view> planned_;
  std::vector<std::string_view> varying_;
};

}  // namespace tilewright::python
