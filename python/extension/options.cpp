#include "options.h"

#include <optional>
#include <string>
#include <utility>

#include "numpy_arrays.h"
#include "outputs.h"
#include "scalars.h"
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

/// An option that is made of integers, in sequences that may be nested.
struct Nested {
  nb::handle whole;
  Argument argument;
  const char* allowed;

  [[noreturn]] void refuse(PyObject* exception) const {
    fail(exception, argument, "is " + quote(whole) + "; it must be " + allowed);
  }

  /// Nothing if the part is no sequence. A tensor is replaced by a list.
  std::optional<Py_ssize_t> length(nb::object& part) const {
    if (PyLong_Check(part.ptr()) || PyUnicode_Check(part.ptr())) return std::nullopt;
    const Py_ssize_t count = PySequence_Size(part.ptr());
    if (count < 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    if (static_cast<std::size_t>(count) > kMaxRank) {
      fail(PyExc_ValueError, argument,
           "has " + std::to_string(count) + " entries; at most " + std::to_string(kMaxRank) + " are allowed");
    }
    if (PySequence_Check(part.ptr()) != 0) return count;
    if (!is_torch_tensor(part)) refuse(PyExc_TypeError);
    part = part.attr("tolist")();
    return length(part);
  }

  static nb::object entry(nb::handle sequence, Py_ssize_t index) {
    return checked(PySequence_GetItem(sequence.ptr(), index));
  }

  std::int64_t integer(nb::handle part) const {
    const std::optional<std::int64_t> value = try_integer(part, argument);
    if (!value) refuse(PyExc_TypeError);
    return *value;
  }

  Margin both_ends(nb::handle part) const {
    const std::int64_t cells = integer(part);
    return {cells, cells};
  }

  /// From (before, after) or (both,).
  Margin margin(nb::handle sequence, Py_ssize_t count) const {
    if (count != 1 && count != 2) refuse(PyExc_ValueError);
    return {integer(entry(sequence, 0)), integer(entry(sequence, count - 1))};
  }
};

/// A lone integer counts as a sequence of one, as in NumPy's shapes.
Dims read_integers(nb::handle value, Argument argument) {
  const Nested nested{value, argument, "an integer or a sequence of integers"};
  nb::object sequence = nb::borrow(value);
  const std::optional<Py_ssize_t> count = nested.length(sequence);
  Dims integers;
  if (!count) integers.push_back(nested.integer(sequence));
  for (Py_ssize_t i = 0; i < count.value_or(0); ++i) integers.push_back(nested.integer(Nested::entry(sequence, i)));
  return integers;
}

/// A lone number counts as a sequence of one.
std::vector<double> read_reals(nb::handle value, Argument argument) {
  const Nested nested{value, argument, "a number or a sequence of numbers"};
  const auto real = [&](nb::handle part) {
    const double number = PyFloat_AsDouble(part.ptr());
    if (PyErr_Occurred() == nullptr) return number;
    PyErr_Clear();
    nested.refuse(PyExc_TypeError);
  };
  nb::object sequence = nb::borrow(value);
  const std::optional<Py_ssize_t> count = nested.length(sequence);
  std::vector<double> reals;
  if (!count) reals.push_back(real(sequence));
  for (Py_ssize_t i = 0; i < count.value_or(0); ++i) reals.push_back(real(Nested::entry(sequence, i)));
  return reals;
}

/// As numpy.pad reads pad_width: whatever broadcasts to one (before, after) per axis.
Margins read_margins(nb::handle value, Argument argument) {
  const Nested nested{value, argument,
                      "an integer, one (before, after) for all axes, or such a pair for each axis"};
  nb::object rows = nb::borrow(value);
  const std::optional<Py_ssize_t> count = nested.length(rows);
  if (!count) return {nested.both_ends(rows)};
  Margins margins;
  margins.reserve(static_cast<std::size_t>(*count));
  std::optional<Py_ssize_t> first_width;
  for (Py_ssize_t i = 0; i < *count; ++i) {
    nb::object row = Nested::entry(rows, i);
    const std::optional<Py_ssize_t> width = nested.length(row);
    if (i == 0) first_width = width;
    if (width != first_width) nested.refuse(PyExc_ValueError);
    if (width) margins.push_back(nested.margin(row, *width));
  }
  if (*count > 0 && !first_width) margins.push_back(nested.margin(rows, *count));
  return margins;
}

Padding read_padding(nb::handle value, Argument argument) {
  const Nested nested{value, argument,
                      "'same', 'valid', an integer, or for each spatial axis an integer or a (before, after) pair"};
  if (PyUnicode_Check(value.ptr())) {
    const std::string_view word = read_word(value, argument);
    if (word != "same" && word != "valid") nested.refuse(PyExc_ValueError);
    return word == "same" ? Padding::same() : Padding();
  }
  nb::object axes = nb::borrow(value);
  const std::optional<Py_ssize_t> count = nested.length(axes);
  if (!count) return nested.integer(axes);
  Margins margins;
  margins.reserve(static_cast<std::size_t>(*count));
  for (Py_ssize_t i = 0; i < *count; ++i) {
    nb::object axis = Nested::entry(axes, i);
    const std::optional<Py_ssize_t> width = nested.length(axis);
    if (width && *width != 2) nested.refuse(PyExc_ValueError);
    margins.push_back(width ? nested.margin(axis, 2) : nested.both_ends(axis));
  }
  return Padding(std::move(margins));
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

bool read_flag(nb::handle value, Argument argument) {
  if (PyBool_Check(value.ptr()) || is_numpy_bool(value)) return PyObject_IsTrue(value.ptr()) == 1;
  const std::optional<std::int64_t> integer = try_integer(value, argument);
  if (integer != 0 && integer != 1) {
    fail(integer ? PyExc_ValueError : PyExc_TypeError, argument,
         "is " + quote(value) + "; it must be True or False");
  }
  return integer == 1;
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
    case OptionKind::flag: return read_flag(value, argument);
    case OptionKind::scalar: return read_real(value, argument);
    case OptionKind::margins: return read_margins(value, argument);
    case OptionKind::padding: return read_padding(value, argument);
    case OptionKind::outputs: return read_outputs(value, argument);
    case OptionKind::reals: return read_reals(value, argument);
    case OptionKind::tensor:
    case OptionKind::expr:
    case OptionKind::epilogue: break;
  }
  fail(PyExc_NotImplementedError, argument, "is of a kind that the Python package cannot read");
}

Margins read_margins_by_axis(nb::handle dictionary, std::size_t rank, Argument argument) {
  const Nested nested{dictionary, argument, "a dictionary from axes to an integer or a (before, after) pair"};
  const auto axes = static_cast<std::int64_t>(rank);
  Margins margins(rank);
  // A list of the items, since reading one may run Python code that changes the dictionary.
  for (const nb::handle item : checked(PyMapping_Items(dictionary.ptr()))) {
    const std::int64_t axis = nested.integer(Nested::entry(item, 0));
    if (axis < -axes || axis >= axes) {
      fail(PyExc_ValueError, argument,
           "names axis " + std::to_string(axis) + ", but the array has " + std::to_string(rank) + " axes");
    }
    nb::object ends = Nested::entry(item, 1);
    const std::optional<Py_ssize_t> count = nested.length(ends);
    margins[static_cast<std::size_t>(axis < 0 ? axis + axes : axis)] =
        count ? nested.margin(ends, *count) : nested.both_ends(ends);
  }
  return margins;
}

nb::object to_tuple(const Dims& dims) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(dims.size())));
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), static_cast<Py_ssize_t>(axis), nb::int_(dims[axis]).release().ptr());
  }
  return tuple;
}

}  // namespace tilewright::python
