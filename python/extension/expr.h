// tilewright.Expr, and the operators that it shares with a graph's values. A Python function becomes an Expr by
// being called on one Expr for each of its operands.
#pragma once

#include <span>
#include <string_view>

#include "errors.h"
#include "tilewright/expr.h"

namespace tilewright::python {

/// Takes a function of that many arguments, infix text, or an Expr.
Expr read_expr(nb::handle value, std::size_t operands, Argument argument);

/// An epilogue as Python spells it: a formula, or a tuple of one and its further operands.
struct EpilogueArgument {
  Expr expr;
  std::span<PyObject* const> operands;  ///< They live as long as the value.
};

EpilogueArgument read_epilogue(nb::handle value, Argument argument);

void bind_expr(nb::module_& module);

}  // namespace tilewright::python
