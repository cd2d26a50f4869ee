// Arrays of any library as the tensors that plans run on, and results in the library that the input came from.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "errors.h"
#include "tilewright/tensor.h"

namespace tilewright::python {

/// Whose array type the results have. Those of `other` producers are tilewright.Array.
enum class Library : std::uint8_t { numpy, torch, other };

enum class Access : std::uint8_t {
  read,
  read_for_torch,  ///< Gradients are seen to elsewhere, so the tensor may require them.
  write,
};

/// An array, borrowed for the length of a call.
struct Operand {
  void* data = nullptr;
  /// What the library is told. Its type is opaque unless the elements are aligned numbers in native byte order.
  TensorDesc desc;
  /// The elements' type, aligned or not; opaque if Tilewright has no name for it.
  DType dtype = DType::opaque;
  /// The same as NumPy's or PyTorch's dtype object; null if the array came without one.
  nb::object native_dtype;
  Library library = Library::other;
  bool writable = false;
  Device device;
  void* stream = nullptr;        ///< On a GPU, the one on which the data is ready.
  nb::object owner;              ///< The NumPy array or PyTorch tensor that holds the data, if one does.
  nb::ndarray<nb::ro> exported;  ///< Keeps data that came through DLPack alive.
  std::shared_ptr<std::byte[]> aligned_copy;  ///< Holds the data of a misaligned tensor that is read for PyTorch.
};

/// Only from the CPU's memory.
Operand borrow(nb::handle array, Argument argument, Access access);

/// Also from a GPU's. A DLPack producer is asked to have it ready on `stream`.
Operand borrow_anywhere(nb::handle array, Argument argument, Access access, void* stream = nullptr);

/// The type of a result that a plan describes as `desc`: data that was only moved keeps the input's.
inline DType result_dtype(const TensorDesc& desc, const Operand& input) {
  return desc.dtype == DType::opaque ? input.dtype : desc.dtype;
}

struct Allocation {
  nb::object array;
  void* data = nullptr;
};

/// An uninitialised result in the first input's library and on its device, for `stream` to write. `desc` is dense,
/// in any order of axes.
Allocation allocate(const TensorDesc& desc, std::span<const Operand> inputs, std::string_view op, void* stream);

/// Whether the elements fill a block of memory that starts at the first one, in any order of axes.
bool is_dense(const TensorDesc& desc);

/// "float32", ">f4", "torch.complex32": the caller's name for the elements' type.
std::string dtype_name(const Operand& operand);

/// Why an operand's elements are opaque, and what to do about it, to follow the argument's name.
std::string why_opaque(const Operand& operand);

}  // namespace tilewright::python
