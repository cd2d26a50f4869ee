#pragma once

#include "operand.h"
#include "tilewright/scalar.h"

namespace tilewright::python {

/// A value that is to become an element of `array`. Numbers lose nothing on the way: whether they fit is for the
/// library to judge. If it has no name for the elements' type, NumPy or PyTorch converts the value.
Scalar read_element(nb::handle value, Argument argument, const Operand& array);

/// A number that has nothing to do with any array's type.
Scalar read_real(nb::handle value, Argument argument);

}  // namespace tilewright::python
