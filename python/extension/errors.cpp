#include "errors.h"

#include <exception>

#include "tilewright/error.h"

namespace tilewright::python {
namespace {

PyObject* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return PyExc_ValueError;
    case ErrorCode::unsupported: return PyExc_NotImplementedError;
    case ErrorCode::out_of_memory: return PyExc_MemoryError;
    case ErrorCode::device: break;
  }
  return PyExc_RuntimeError;
}

// Unlike PyErr_SetString, this survives a message that was cut in the middle of a character.
void set_error(PyObject* exception, const std::string& message) { PyErr_Format(exception, "%s", message.c_str()); }

}  // namespace

void fail(PyObject* exception, Argument argument, const std::string& complaint) {
  set_error(exception, std::string(argument.op) + ": " + std::string(argument.name) + " " + complaint);
  throw nb::python_error();
}

void fail_because(const nb::python_error& cause, PyObject* exception, Argument argument,
                  const std::string& complaint) {
  const std::string reason = nb::str(cause.value()).c_str();
  fail(exception, argument, complaint + " (" + reason.substr(0, reason.find('\n')) + ")");
}

std::string quote(nb::handle value) {
  constexpr std::size_t kLongest = 120;
  const std::string text = nb::repr(value).c_str();
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::string type_of(nb::handle value) { return Py_TYPE(value.ptr())->tp_name; }

void translate_library_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_error(exception_for(error.code()), error.what());
    }
  });
}

}  // namespace tilewright::python
