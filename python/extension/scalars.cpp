#include "scalars.h"

#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <string>
#include <variant>

#include "tilewright/cast.h"
#include "tilewright/pad.h"
#include "torch_tensors.h"

namespace tilewright::python {
namespace {

/// Aligned room for a number of any type.
struct alignas(16) Element : std::array<std::byte, 16> {};

Scalar bytes_at(const void* data, std::int64_t bytes) {
  return Scalar::from_bytes({static_cast<const std::byte*>(data), static_cast<std::size_t>(bytes)});
}

[[noreturn]] void refuse(nb::handle value, Argument argument) {
  fail(PyExc_TypeError, argument, "is " + quote(value) + "; it must be one number");
}

Scalar from_int(nb::handle value, Argument argument, DType target) {
  int overflow = 0;
  const long long small = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return small;
  const unsigned long long large = PyLong_AsUnsignedLongLong(value.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  const double rounded = PyLong_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    fail(PyExc_ValueError, argument, "is an integer of over 1024 bits; it must be within the range of float64");
  }
  // Just below int64's range, rounding would bring it back in.
  if (target == DType::i64) fail(PyExc_ValueError, argument, "is " + quote(value) + "; it must fit in int64");
  return rounded;
}

/// Python's numbers, and whatever converts to them: a Fraction, a long double.
Scalar from_number(nb::handle value, Argument argument, DType target) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (PyIndex_Check(value.ptr()) != 0) return from_int(checked(PyNumber_Index(value.ptr())), argument, target);
  const Py_complex number = PyComplex_AsCComplex(value.ptr());
  if (PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    refuse(value, argument);
  }
  if (PyComplex_Check(value.ptr()) || number.imag != 0) return std::complex(number.real, number.imag);
  if (std::isfinite(number.real) && std::abs(number.real) >= 0x1p53) {
    const nb::object whole = checked(PyNumber_Long(nb::getattr(value, "real", value).ptr()));
    if (whole.equal(value)) return from_int(whole, argument, target);
  }
  return number.real;
}

template <class Wide>
Scalar widen(const Operand& number, DType wide_dtype) {
  Element aligned{};
  std::memcpy(aligned.data(), number.data, static_cast<std::size_t>(size_of(number.dtype)));
  Wide wide{};
  cast({aligned.data(), {number.dtype, {}}}, {&wide, {wide_dtype, {}}}, {wide_dtype});
  return wide;
}

/// NumPy's and ml_dtypes' scalars, and arrays without axes.
Scalar from_array(nb::handle value, Argument argument, DType target) {
  const Operand number = borrow(value, argument, Access::read);
  if (number.desc.rank() != 0) refuse(value, argument);
  // So that a NaN keeps its payload.
  if (number.dtype == target && target != DType::opaque) return bytes_at(number.data, size_of(target));
  switch (number.dtype) {
    case DType::opaque: {
      // A time's item may be a count of its units.
      const nb::object kind = nb::getattr(number.native_dtype, "kind", nb::none());
      if (kind.equal(nb::str("M")) || kind.equal(nb::str("m"))) refuse(value, argument);
      return from_number(number.owner.attr("item")(), argument, target);
    }
    case DType::i64: return widen<std::int64_t>(number, DType::i64);
    case DType::u64: return widen<std::uint64_t>(number, DType::u64);
    case DType::c64:
    case DType::c128: return widen<std::complex<double>>(number, DType::c128);
    default: return widen<double>(number, DType::f64);  // Which holds every value of the others.
  }
}

/// `target` is the type that the number is to become, or opaque if there is none.
Scalar read_number(nb::handle value, Argument argument, DType target) {
  const bool plain = PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr());
  const bool array = !plain && (PyObject_CheckBuffer(value.ptr()) != 0 || nb::hasattr(value, "__dlpack__"));
  return array ? from_array(value, argument, target) : from_number(value, argument, target);
}

/// The library sees misaligned numbers as opaque, yet its rules for a fill value must not depend on an address.
Scalar as_element(const Scalar& number, DType dtype) {
  Element element{};
  pad({nullptr, {dtype, {0}}}, {element.data(), {dtype, {1}}}, {.pads = {{1, 0}}, .value = number});
  return bytes_at(element.data(), size_of(dtype));
}

Scalar converted_by_owner(nb::handle value, Argument argument, const Operand& array) {
  // NumPy would make the default the string "0".
  if (PyLong_CheckExact(value.ptr()) && PyObject_Not(value.ptr()) == 1) return {};
  nb::object element;
  try {
    if (is_torch_tensor(array.owner)) {
      element = array.owner.attr("new_full")(nb::tuple(), value);
    } else {
      element = nb::module_::import_("numpy").attr("zeros")(nb::tuple(), array.native_dtype);
      element[nb::tuple()] = value;
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail_because(error, error.matches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError, argument,
                 "is " + quote(value) + "; it must convert to one element of dtype " + dtype_name(array));
  }
  return bytes_at(borrow(element, argument, Access::read).data, array.desc.opaque_bytes);
}

}  // namespace

Scalar read_element(nb::handle value, Argument argument, const Operand& array) {
  if (value.is_none()) refuse(value, argument);
  if (array.dtype == DType::opaque) return converted_by_owner(value, argument, array);
  Scalar number = read_number(value, argument, array.dtype);
  if (array.desc.dtype == DType::opaque) return as_element(number, array.dtype);
  return number;
}

Scalar read_real(nb::handle value, Argument argument) {
  Scalar number = read_number(value, argument, DType::opaque);
  if (std::holds_alternative<std::complex<double>>(number.value())) {
    fail(PyExc_TypeError, argument, "is " + quote(value) + "; it must be a real number");
  }
  return number;
}

}  // namespace tilewright::python
