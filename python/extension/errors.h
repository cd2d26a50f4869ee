// Failures as Python exceptions, in the library's form: the operator, the argument, its value, what is allowed.
#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string>
#include <string_view>

namespace tilewright::python {

namespace nb = nanobind;

/// Which argument of which call a message is about.
struct Argument {
  std::string_view op;
  std::string_view name;
};

/// Raises `exception("op: name complaint")`.
[[noreturn]] void fail(PyObject* exception, Argument argument, const std::string& complaint);

/// The same, in place of another library's exception, whose first line is quoted.
[[noreturn]] void fail_because(const nb::python_error& cause, PyObject* exception, Argument argument,
                               const std::string& complaint);

/// repr(value), cut short if it is long.
std::string quote(nb::handle value);

/// The name of the value's type.
std::string type_of(nb::handle value);

/// Gives each ErrorCode its Python exception.
void translate_library_errors();

/// The value of a C API call that returns a new reference, or null with an exception set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline std::span<PyObject* const> items_of(nb::handle tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple.ptr()))};
}

}  // namespace tilewright::python
