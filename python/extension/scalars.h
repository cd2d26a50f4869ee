#pragma once

#include "operand.h"
#include "tilewright/scalar.h"

namespace tilewright::python {

/// A value that is to become an element of `array`. Numbers lose nothing on the way: whether they fit is for the
/// library to judge. If it has no name for the elements' type, NumPy or PyTorch converts the value.
Scalar read_scalar(nb::handle value, Argument argument, const Operand& array);

}  // namespace tilewright::python
