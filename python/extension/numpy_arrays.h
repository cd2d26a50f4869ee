// NumPy arrays through NumPy's C API, which is several times quicker than either protocol and, unlike them,
// carries every dtype. Other objects with the buffer protocol become NumPy arrays first.
#pragma once

#include <optional>

#include "operand.h"

namespace tilewright::python {

void import_numpy();

bool is_numpy_array(nb::handle object);
bool is_numpy_bool(nb::handle object);
void read_numpy_array(nb::handle array, Argument argument, Access access, Operand& operand);
void read_buffer(nb::handle object, Argument argument, Access access, Operand& operand);

/// The address of a plain ndarray, with the usual dtype object, that is aligned and just what `desc` describes.
/// Null for any other object.
void* data_if_exactly(nb::handle object, const TensorDesc& desc, Access access);

Allocation allocate_numpy_array(const TensorDesc& desc, nb::handle dtype);

/// An array on the operand's memory, which `owner` keeps alive.
nb::object numpy_view(const Operand& operand, nb::handle dtype, nb::object owner);

/// NumPy's dtype object, or that of ml_dtypes if it is installed; null if neither has one.
nb::handle numpy_dtype(DType dtype);

/// A dtype of the same size, for the array inside a tilewright.Array.
nb::handle numpy_carrier_dtype(DType dtype);

/// What a dtype object or a scalar type such as numpy.float32 stands for; nothing for any other object.
std::optional<DType> from_numpy_dtype(nb::handle object);

}  // namespace tilewright::python
