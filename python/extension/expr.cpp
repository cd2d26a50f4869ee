#include "expr.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "call.h"
#include "graph.h"
#include "numpy_api.h"
#include "options.h"

namespace tilewright::python {
namespace {

/// Nothing for an array, since that would have to be an operand.
std::optional<Expr> try_term(nb::handle value) {
  if (nb::isinstance<Expr>(value)) return nb::cast<const Expr&>(value);
  const bool is_integer =
      PyLong_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Integer) || PyArray_IsScalar(value.ptr(), Bool);
  if (!is_integer && !PyFloat_Check(value.ptr()) && !PyArray_IsScalar(value.ptr(), Floating)) return std::nullopt;
  const double nearest = PyFloat_AsDouble(checked(PyNumber_Float(value.ptr())).ptr());
  if (!is_integer) return Expr::constant(nearest);
  // A double and what it rounded away hold any integer of 64 bits.
  const nb::object rest = checked(PyNumber_Long(value.ptr())) - checked(PyLong_FromDouble(nearest));
  return Expr::integer(static_cast<long double>(nearest) + PyLong_AsDouble(rest.ptr()));
}

/// A function of Exprs and numbers is an Expr. One of a graph's values, arrays and numbers is a new node.
nb::object apply(std::string_view function, const nb::args& arguments) {
  const std::span<PyObject* const> items = items_of(arguments);
  const GraphValue* const of_graph = find_graph_value(items);
  std::vector<Expr> terms;
  std::vector<Graph::Value> operands;
  for (const nb::handle item : items) {
    const Argument argument{function, "an argument"};
    if (of_graph != nullptr && nb::isinstance<Expr>(item))
      fail(PyExc_TypeError, argument, "is a graph's value, which a formula cannot capture; pass it as an operand");
    // It would most likely be the answer to `x == 1`, and the graph would be silently wrong.
    if (of_graph != nullptr && PyBool_Check(item.ptr()))
      fail(PyExc_TypeError, argument,
           "is a bool; to compare a graph's values, use x.eq(y) and x.ne(y), not == and !=");
    if (const std::optional<Expr> term = try_term(item)) {
      terms.push_back(*term);
    } else if (of_graph != nullptr) {
      terms.push_back(Expr::operand(operands.size()));
      operands.push_back(read_value(*of_graph->graph, item, argument));
    } else {
      fail(PyExc_TypeError, argument,
           "has type " + type_of(item) + "; it must be an Expr or a real number, so pass an array as an operand");
    }
  }
  const Expr expr = Expr::call(function, terms);
  if (of_graph == nullptr) return nb::cast(expr);
  return nb::cast(GraphValue{of_graph->graph, of_graph->graph->add("elementwise", operands, {{"expr", expr}})});
}

}  // namespace

Expr read_expr(nb::handle value, std::size_t operands, Argument argument) {
  if (nb::isinstance<Expr>(value)) return nb::cast<const Expr&>(value);
  if (PyUnicode_Check(value.ptr())) return parse_expr(read_word(value, argument));
  if (PyCallable_Check(value.ptr()) == 0)
    fail(PyExc_TypeError, argument,
         "is " + quote(value) + "; it must be a function, a formula as text, or an Expr");
  if (operands > Expr::kMaxOperands) {
    fail(PyExc_ValueError, argument,
         "has " + std::to_string(operands) + " operands; it may have up to " + std::to_string(Expr::kMaxOperands));
  }
  nb::list symbols;
  for (std::size_t i = 0; i < operands; ++i) symbols.append(Expr::operand(i));
  const nb::object result = value(*symbols);
  if (const std::optional<Expr> expr = try_term(result)) return *expr;
  fail(PyExc_TypeError, argument, "returned " + quote(result) + "; it must return a formula of its arguments");
}

EpilogueArgument read_epilogue(nb::handle value, Argument argument) {
  if (!PyTuple_Check(value.ptr()) || items_of(value).empty()) return {read_expr(value, 1, argument), {}};
  const std::span<PyObject* const> items = items_of(value);
  return {read_expr(items.front(), items.size(), argument), items.subspan(1)};
}

void bind_expr(nb::module_& module) {
  nb::class_<Expr>(
      module, "Expr",
      "A formula in one element of each of some operands: what the function given to `elementwise`\n"
      "receives and returns. It has arithmetic, comparisons, `&`, `|`, `~`, and methods such as `tanh`.")
      .def(
          "__init__",
          [](Expr* self, nb::handle text) { new (self) Expr(parse_expr(read_word(text, {"Expr", "text"}))); },
          nb::arg("text"), "Read infix text, in which the operands are a, b, c and so on.")
      .def("__str__", [](const Expr& self) { return to_str(to_string(self)); })
      .def("__repr__", [](const Expr& self) { return to_str("Expr('" + to_string(self) + "')"); })
      .attr("__module__") = "tilewright";
  module.def("apply",
             [](const nb::str& function, const nb::args& arguments) { return apply(function.c_str(), arguments); });
  module.def(
      "dtype_name", [](nb::handle dtype) { return to_str(name_of(read_dtype(dtype, {"cast", "dtype"}))); },
      nb::arg().none());
  module.def("expr_functions", [] {
    nb::list names;
    for (const Expr::Function& function : Expr::functions()) names.append(to_str(function.name));
    return names;
  });
}

}  // namespace tilewright::python
