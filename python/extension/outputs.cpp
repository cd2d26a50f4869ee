#include "outputs.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "options.h"

namespace tilewright::python {
namespace {

bool is_list_or_tuple(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

/// From a number, a sequence or a 1-D array. `convert` gives nothing for an entry of a wrong type.
template <class Number>
std::vector<Number> read_numbers(nb::handle value, Argument argument, const std::string& kind,
                                 std::optional<Number> (*convert)(nb::handle, Argument)) {
  const nb::object plain = nb::hasattr(value, "tolist") ? value.attr("tolist")() : nb::borrow(value);
  const bool is_text = PyUnicode_Check(plain.ptr()) || PyBytes_Check(plain.ptr());
  const bool is_sequence = !is_text && PySequence_Check(plain.ptr()) != 0;
  std::vector<Number> numbers;
  for (const nb::handle entry : is_sequence ? nb::tuple(plain) : nb::tuple(nb::make_tuple(plain))) {
    const std::optional<Number> number = convert(entry, argument);
    if (!number) {
      fail(PyExc_TypeError, argument,
           "is " + quote(value) + "; it must be " + kind + ", or a sequence or 1-D array of them");
    }
    numbers.push_back(*number);
  }
  return numbers;
}

/// Whether a conversion has just failed for its argument's type. Any other failure is raised.
bool refused_type() {
  if (PyErr_Occurred() == nullptr) return false;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return true;
}

std::optional<float> to_scale(nb::handle value, Argument) {
  const double scale = PyFloat_AsDouble(value.ptr());
  if (refused_type()) return std::nullopt;
  return static_cast<float>(scale);
}

std::optional<std::int32_t> to_zero_point(nb::handle value, Argument argument) {
  int overflow = 0;
  const long long zero_point = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (refused_type()) return std::nullopt;
  if (overflow != 0 || !std::in_range<std::int32_t>(zero_point)) {
    fail(PyExc_ValueError, argument, "holds " + quote(value) + "; it must be -256 to 255");
  }
  return static_cast<std::int32_t>(zero_point);
}

/// A negative number stands for its bits, as PyTorch keeps the words in int64.
std::optional<std::uint64_t> to_word(nb::handle value, Argument argument) {
  const nb::object word = nb::steal(PyNumber_Index(value.ptr()));
  if (refused_type()) return std::nullopt;
  if (word < nb::int_(INT64_MIN) || word > nb::int_(UINT64_MAX)) {
    fail(PyExc_ValueError, argument, "holds " + quote(value) + "; it must fit in 64 bits");
  }
  return PyLong_AsUnsignedLongLongMask(word.ptr());
}

void initialize(Output* self, nb::handle dtype, nb::handle scale, nb::handle zero_point, nb::handle relu) {
  constexpr std::string_view kOp = "Output";
  new (self) Output{
      read_dtype(dtype, {kOp, "dtype"}), read_numbers(scale, {kOp, "scale"}, "a real number", to_scale),
      read_numbers(zero_point, {kOp, "zero_point"}, "an integer", to_zero_point), read_flag(relu, {kOp, "relu"})};
}

Output from_scale_words(nb::handle dtype, nb::handle words, nb::handle relu) {
  constexpr std::string_view kOp = "from_scale_words";
  const DType type = read_dtype(dtype, {kOp, "dtype"});
  const std::vector<std::uint64_t> bits = read_numbers(words, {kOp, "words"}, "an integer", to_word);
  return Output::from_scale_words(type, bits, read_flag(relu, {kOp, "relu"}));
}

template <class Number>
nb::object number_or_tuple(const std::vector<Number>& numbers) {
  if (numbers.size() == 1) return nb::cast(numbers.front());
  nb::list entries;
  for (const Number number : numbers) entries.append(number);
  return nb::tuple(entries);
}

/// The arguments that would make it again.
nb::object fields_of(const Output& self) {
  return nb::make_tuple(to_str(name_of(self.dtype)), number_or_tuple(self.scale), number_or_tuple(self.zero_point),
                        self.relu);
}

}  // namespace

void bind_output(nb::module_& module) {
  nb::class_<Output>(module, "Output", nb::is_final(),
                     "How int32 sums are written back: relu if asked for, the scale, rounding, the zero point.\n\n"
                     "`dtype` is int8, uint8, float16, float32 or int32. `scale` multiplies the sum in float32.\n"
                     "`zero_point` is -256 to 255, for the 8-bit types only. Each is a number, or a sequence or\n"
                     "1-D array with one per channel, which is copied. int32 is the sum itself and takes neither.")
      .def("__init__", &initialize, nb::arg("dtype").none(), nb::arg("scale").none() = 1.0,
           nb::arg("zero_point").none() = 0, nb::arg("relu").none() = false)
      .def_static("from_scale_words", &from_scale_words, nb::arg("dtype").none(), nb::arg("words").none(),
                  nb::arg("relu").none() = false,
                  "Reads CANN's packed 64-bit scales: an integer, or a sequence or array with one per channel.\n\n"
                  "Bits 31..13 are the top of a float32 scale, and bits 45..37 a signed zero point, which only\n"
                  "the 8-bit types use. Bit 46 is not read, as `dtype` tells the sign.")
      .def_prop_ro(
          "dtype", [](const Output& self) { return to_str(name_of(self.dtype)); }, "The name of the result's type.")
      .def_prop_ro(
          "scale", [](const Output& self) { return number_or_tuple(self.scale); },
          "A number, or a tuple with one per channel, rounded to float32.")
      .def_prop_ro(
          "zero_point", [](const Output& self) { return number_or_tuple(self.zero_point); },
          "An integer, or a tuple with one per channel.")
      .def_ro("relu", &Output::relu, "Whether negative sums become 0 first.")
      .def(
          "__eq__", [](const Output& self, const Output& other) { return self == other; }, nb::is_operator())
      .def("__hash__", [](const Output& self) { return nb::hash(fields_of(self)); })
      .def("__reduce__", [](const Output& self) { return nb::make_tuple(nb::type<Output>(), fields_of(self)); })
      .def("__repr__",
           [](const Output& self) {
             return nb::str("Output({!r}, scale={}, zero_point={}, relu={})").attr("format")(*fields_of(self));
           })
      .attr("__module__") = "tilewright";
}

std::vector<Output> read_outputs(nb::handle value, Argument argument) {
  std::vector<Output> outputs;
  for (const nb::handle entry : is_list_or_tuple(value) ? nb::tuple(value) : nb::tuple(nb::make_tuple(value))) {
    if (!nb::isinstance<Output>(entry)) {
      fail(PyExc_TypeError, argument, "holds " + quote(entry) + "; it must be a tilewright.Output");
    }
    outputs.push_back(nb::cast<const Output&>(entry));
  }
  return outputs;
}

}  // namespace tilewright::python
