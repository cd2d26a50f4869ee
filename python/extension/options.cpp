#include "options.h"

#include <optional>
#include <string>

#include "numpy_arrays.h"
#include "torch_tensors.h"

namespace tilewright::python {
namespace {

/// Nothing if the value is not an integer.
std::optional<std::int64_t> try_integer(nb::handle value, Argument argument) {
  int overflow = 0;
  const long long integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) fail(PyExc_ValueError, argument, "holds " + quote(value) + "; it must fit in 64 bits");
  if (integer != -1 || PyErr_Occurred() == nullptr) return integer;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return std::nullopt;
}

[[noreturn]] void refuse_integers(nb::handle value, Argument argument) {
  fail(PyExc_TypeError, argument, "is " + quote(value) + "; it must be an integer or a sequence of integers");
}

/// A lone integer counts as a sequence of one, as in NumPy's shapes.
Dims read_integers(nb::handle value, Argument argument) {
  Dims integers;
  const auto append = [&](nb::handle entry) {
    const std::optional<std::int64_t> integer = try_integer(entry, argument);
    if (!integer) refuse_integers(value, argument);
    integers.push_back(*integer);
  };
  if (PyUnicode_Check(value.ptr())) refuse_integers(value, argument);
  const Py_ssize_t count = PyLong_Check(value.ptr()) ? -1 : PySequence_Size(value.ptr());
  if (count < 0) {
    PyErr_Clear();
    append(value);
  } else if (static_cast<std::size_t>(count) > kMaxRank) {
    fail(PyExc_ValueError, argument,
         "has " + std::to_string(count) + " entries; at most " + std::to_string(kMaxRank) + " are allowed");
  } else if (PySequence_Check(value.ptr()) == 0) {
    if (is_torch_tensor(value)) return read_integers(value.attr("tolist")(), argument);
    refuse_integers(value, argument);
  }
  for (Py_ssize_t i = 0; i < count; ++i) append(checked(PySequence_GetItem(value.ptr(), i)));
  return integers;
}

[[noreturn]] void refuse_dtype(PyObject* exception, nb::handle value, Argument argument) {
  std::string names;
  for (const DType dtype : numeric_dtypes()) names += (names.empty() ? "" : ", ") + std::string(name_of(dtype));
  fail(exception, argument, "is " + quote(value) + "; it must be one of " + names);
}

}  // namespace

std::int64_t read_integer(nb::handle value, Argument argument) {
  const std::optional<std::int64_t> integer = try_integer(value, argument);
  if (!integer) fail(PyExc_TypeError, argument, "is " + quote(value) + "; it must be an integer");
  return *integer;
}

std::string_view read_word(nb::handle value, Argument argument) {
  if (!PyUnicode_Check(value.ptr()))
    fail(PyExc_TypeError, argument, "is " + quote(value) + "; it must be a string");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

DType read_dtype(nb::handle value, Argument argument) {
  if (PyUnicode_Check(value.ptr())) {
    // Not parse_dtype: its short names mean other things to NumPy, where "i8" is int64.
    const std::string_view name = read_word(value, argument);
    for (const DType dtype : numeric_dtypes()) {
      if (name == name_of(dtype)) return dtype;
    }
    refuse_dtype(PyExc_ValueError, value, argument);
  }
  std::optional<DType> dtype = from_numpy_dtype(value);
  if (!dtype) dtype = from_torch_dtype(value);
  if (!dtype || *dtype == DType::opaque) refuse_dtype(PyExc_TypeError, value, argument);
  return *dtype;
}

OptionValue read_option(nb::handle value, OptionKind kind, Argument argument) {
  switch (kind) {
    case OptionKind::integer: return read_integer(value, argument);
    case OptionKind::integers: return read_integers(value, argument);
    case OptionKind::word: return std::string(read_word(value, argument));
    case OptionKind::dtype: return read_dtype(value, argument);
  }
  fail(PyExc_NotImplementedError, argument, "is of a kind that the Python package cannot read");
}

nb::object to_tuple(const Dims& dims) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(dims.size())));
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), static_cast<Py_ssize_t>(axis), nb::int_(dims[axis]).release().ptr());
  }
  return tuple;
}

}  // namespace tilewright::python
