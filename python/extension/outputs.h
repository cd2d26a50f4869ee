// tilewright.Output. Its numbers are read once, when it is made; the operators judge their values.
#pragma once

#include <vector>

#include "errors.h"
#include "tilewright/quantize.h"

namespace tilewright::python {

void bind_output(nb::module_& module);

/// Takes an Output, or a list or tuple of them.
std::vector<Output> read_outputs(nb::handle value, Argument argument);

}  // namespace tilewright::python
