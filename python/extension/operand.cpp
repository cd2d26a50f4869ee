#include "operand.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "array.h"
#include "dlpack.h"
#include "gpu_memory.h"
#include "numpy_arrays.h"
#include "torch_tensors.h"

namespace tilewright::python {
namespace {

bool is_aligned(const void* data, DType dtype) {
  const bool complex = dtype == DType::c64 || dtype == DType::c128;
  const auto alignment = static_cast<std::uintptr_t>(complex ? size_of(dtype) / 2 : size_of(dtype));
  return (reinterpret_cast<std::uintptr_t>(data) & (alignment - 1)) == 0;
}

/// PyTorch computes with tensors at any address, and a checkpoint that is mapped into memory may have them at odd
/// ones. Its strides are never negative, so the data starts with the first element.
void use_aligned_copy(Operand& operand) {
  if (operand.device.kind != DeviceKind::cpu) return;
  std::int64_t elements = std::min<std::int64_t>(operand.desc.elements(), 1);
  for (std::size_t axis = 0; axis < operand.desc.rank() && elements > 0; ++axis)
    elements += (operand.desc.shape[axis] - 1) * operand.desc.strides[axis];
  const auto bytes = static_cast<std::size_t>(elements * size_of(operand.dtype));
  operand.aligned_copy = std::make_unique_for_overwrite<std::byte[]>(bytes);
  operand.data = std::memcpy(operand.aligned_copy.get(), operand.data, bytes);
}

// These fill in everything but the type in `desc`, and leave the element size in desc.opaque_bytes.
void read_producer(nb::handle array, Argument argument, Access access, Operand& operand) {
  if (is_numpy_array(array)) {
    read_numpy_array(array, argument, access, operand);
  } else if (is_torch_tensor(array)) {
    read_torch_tensor(array, argument, access, operand);
  } else if (nb::isinstance<GpuMemory>(array)) {
    read_gpu_memory(array, operand);
  } else if (nb::hasattr(array, "__dlpack__")) {
    read_dlpack_producer(array, argument, access, operand);
  } else if (PyObject_CheckBuffer(array.ptr()) != 0) {
    read_buffer(array, argument, access, operand);
  } else {
    fail(PyExc_TypeError, argument,
         "has type " + type_of(array) +
             "; it must be a NumPy array, a PyTorch tensor, or an object with DLPack or the buffer protocol");
  }
}

void read_array(const Array& array, Argument argument, Access access, Operand& operand) {
  read_producer(array.carrier, argument, access, operand);
  operand.library = array.library;
  if (array.dtype == DType::opaque) return;
  if (size_of(array.dtype) != operand.desc.opaque_bytes) {
    fail(PyExc_ValueError, argument, "is a view of an array whose element size has changed since");
  }
  operand.dtype = array.dtype;
  operand.native_dtype.reset();
}

}  // namespace

Operand borrow(nb::handle array, Argument argument, Access access) {
  Operand operand = borrow_anywhere(array, argument, access);
  if (operand.device.kind != DeviceKind::cpu)
    fail(PyExc_NotImplementedError, argument, "is on a GPU; it must be in the CPU's memory");
  return operand;
}

Operand borrow_anywhere(nb::handle array, Argument argument, Access access, void* stream) {
  Operand operand;
  operand.stream = stream;
  if (!is_numpy_array(array) && nb::isinstance<Array>(array)) {
    read_array(nb::cast<const Array&>(array), argument, access, operand);
  } else {
    read_producer(array, argument, access, operand);
  }
  if (access == Access::write && !operand.writable) {
    fail(PyExc_ValueError, argument, "is read-only; it must be writable");
  }
  if (access == Access::read_for_torch && operand.dtype != DType::opaque &&
      !is_aligned(operand.data, operand.dtype))
    use_aligned_copy(operand);
  operand.desc.dtype = DType::opaque;
  if (operand.dtype != DType::opaque && is_aligned(operand.data, operand.dtype)) {
    operand.desc.dtype = operand.dtype;
    operand.desc.opaque_bytes = 0;
  }
  return operand;
}

Allocation allocate(const TensorDesc& desc, std::span<const Operand> inputs, std::string_view op, void* stream) {
  const Operand& input = inputs.front();
  const DType dtype = result_dtype(desc, input);
  const bool torch = input.library == Library::torch;
  if (!torch && input.device.kind != DeviceKind::cpu) {
    Allocation result = allocate_gpu_memory(desc, inputs, stream);
    return {nb::cast(Array{std::move(result.array), dtype, Library::other}), result.data};
  }
  nb::handle native_dtype;
  if (dtype == input.dtype) native_dtype = input.native_dtype;
  if (!native_dtype && input.library != Library::other) {
    native_dtype = torch ? torch_dtype(dtype) : numpy_dtype(dtype);
  }
  const bool wrapped = !native_dtype || input.library == Library::other;
  if (!native_dtype) native_dtype = torch ? torch_carrier_dtype(dtype) : numpy_carrier_dtype(dtype);

  Allocation result =
      torch ? allocate_torch_tensor(desc, native_dtype, input, op) : allocate_numpy_array(desc, native_dtype);
  if (wrapped) result.array = nb::cast(Array{std::move(result.array), dtype, input.library});
  return result;
}

bool is_dense(const TensorDesc& desc) {
  if (desc.elements() == 0) return true;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
    if (desc.shape[axis] > 1) axes.emplace_back(desc.strides[axis], desc.shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  std::int64_t expected = 1;
  for (const auto& [stride, length] : axes) {
    if (stride != expected) return false;
    expected *= length;
  }
  return true;
}

std::string dtype_name(const Operand& operand) {
  if (operand.dtype != DType::opaque) return std::string(name_of(operand.dtype));
  return nb::str(operand.native_dtype).c_str();
}

std::string why_opaque(const Operand& operand) {
  if (operand.dtype != DType::opaque) {
    return "is misaligned: its address does not suit " + dtype_name(operand) + "; make an aligned copy first";
  }
  if (nb::getattr(operand.native_dtype, "isnative", nb::none()).is(Py_False)) {
    return "has dtype " + dtype_name(operand) +
           ", in swapped byte order; convert it first with a.astype(a.dtype.newbyteorder('='))";
  }
  return "has dtype " + dtype_name(operand) + ", which Tilewright can move but not compute with";
}

}  // namespace tilewright::python
