#pragma once

#include "operand.h"

namespace tilewright::python {

/// tilewright.Array: another library's array with a type of our own choosing. It stands in for a result that the
/// caller's library cannot hold.
struct Array {
  nb::object carrier;  ///< Has elements of the right size. It is borrowed afresh by each call.
  DType dtype;         ///< Opaque: the carrier's own.
  Library library;     ///< Where results go when this is an input.
};

/// Adds the class and view_as.
void bind_array(nb::module_& module);

}  // namespace tilewright::python
