// Plain values between Python and the library. Only their form is checked here: the operators judge the rest.
#pragma once

#include <cstdint>
#include <string_view>

#include "errors.h"
#include "operand.h"
#include "tilewright/catalog.h"

namespace tilewright::python {

std::int64_t read_integer(nb::handle value, Argument argument);

/// Not any object's truth: a misplaced argument or the string "false" would pass for True.
bool read_flag(nb::handle value, Argument argument);

/// The text lives as long as `value`.
std::string_view read_word(nb::handle value, Argument argument);

/// Takes a name, or NumPy's or PyTorch's dtype.
DType read_dtype(nb::handle value, Argument argument);

/// For the kinds that involve no arrays. A scalar is read as a real number.
OptionValue read_option(nb::handle value, OptionKind kind, Argument argument);

/// numpy.pad's dictionary from axes to a number or a (before, after). The axes that it leaves out get none.
Margins read_margins_by_axis(nb::handle dictionary, std::size_t rank, Argument argument);

nb::object to_tuple(const Dims& dims);

inline nb::str to_str(std::string_view text) { return nb::str(text.data(), text.size()); }

}  // namespace tilewright::python
