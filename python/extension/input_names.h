// Which of an operator's optional inputs a plan has, and which of a call's arguments is which input.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "errors.h"
#include "tilewright/catalog.h"

namespace tilewright::python {

/// "(x, weight)".
std::string list_of(std::span<const std::string_view> names);

class InputNames {
 public:
  /// `options` are the values that the plan was made with.
  InputNames(const Operator& op, std::size_t required_inputs, std::span<const OptionValue> options);

  std::span<const std::string_view> planned() const { return planned_; }

  /// A tuple of the first input and an epilogue's operands, if the call has no other arguments; else null.
  nb::object varying_inputs(const nb::tuple& positional, const nb::dict& named) const;

  /// A call's arguments as one array per planned input. They may come by name, and with None in the places of the
  /// optional inputs that the plan lacks, as they would for the operator's function. A variadic operator's
  /// may also come as one list.
  nb::tuple arrange(const nb::tuple& positional, const nb::dict& named) const;

 private:
  std::string_view op_;
  bool is_variadic_;
  std::size_t operands_ = 0;  ///< Of an epilogue.
  std::vector<std::string_view> possible_;
  std::vector<std::string_view> planned_;
};

}  // namespace tilewright::python
