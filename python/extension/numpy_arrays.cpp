#include "numpy_arrays.h"

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "aligned_allocator.h"

#define TILEWRIGHT_OWNS_NUMPY_API
#include "numpy_api.h"

namespace tilewright::python {
namespace {

// Smaller results stay in cache, where alignment is not worth the cost of changing allocators.
constexpr std::int64_t kAlignedFromBytes = std::int64_t{64} * 1024;

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
PyArray_Descr* as_descr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

/// Types from ml_dtypes have no fixed number, but they have the names that Tilewright uses.
DType extension_dtype(const PyArray_Descr* descr) {
  std::string_view name = descr->typeobj->tp_name;
  name.remove_prefix(name.rfind('.') + 1);
  for (const DType dtype : {DType::bf16, DType::f8_e4m3fn, DType::f8_e5m2}) {
    if (name == name_of(dtype) && PyDataType_ELSIZE(descr) == size_of(dtype)) return dtype;
  }
  return DType::opaque;
}

DType dtype_of(const PyArray_Descr* descr) {
  if (!PyArray_ISNBO(descr->byteorder)) return DType::opaque;
  switch (descr->type_num) {
    case NPY_BOOL: return DType::boolean;
    case NPY_BYTE: return DType::i8;
    case NPY_UBYTE: return DType::u8;
    case NPY_SHORT: return DType::i16;
    case NPY_USHORT: return DType::u16;
    case NPY_INT: return DType::i32;
    case NPY_UINT: return DType::u32;
    case NPY_LONG: return NPY_SIZEOF_LONG == 8 ? DType::i64 : DType::i32;
    case NPY_ULONG: return NPY_SIZEOF_LONG == 8 ? DType::u64 : DType::u32;
    case NPY_LONGLONG: return DType::i64;
    case NPY_ULONGLONG: return DType::u64;
    case NPY_HALF: return DType::f16;
    case NPY_FLOAT: return DType::f32;
    case NPY_DOUBLE: return DType::f64;
    case NPY_CFLOAT: return DType::c64;
    case NPY_CDOUBLE: return DType::c128;
    default: return PyTypeNum_ISUSERDEF(descr->type_num) ? extension_dtype(descr) : DType::opaque;
  }
}

nb::object find_dtype(DType dtype) {
  const std::string name(name_of(dtype));
  const nb::object make_dtype = nb::module_::import_("numpy").attr("dtype");
  switch (dtype) {
    case DType::opaque:
    case DType::hif8: return {};
    case DType::bf16:
    case DType::f8_e4m3fn:
    case DType::f8_e5m2: try { return make_dtype(nb::module_::import_("ml_dtypes").attr(name.c_str()));
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_ImportError)) throw;
        return {};
      }
    default: return make_dtype(name.c_str());
  }
}

void refuse_masked_array(nb::handle array, Argument argument) {
  if (nb::isinstance(array, nb::module_::import_("numpy.ma").attr("MaskedArray"))) {
    fail(PyExc_TypeError, argument, "is a masked array, whose mask would be lost; pass its .filled() or .data");
  }
}

/// False if a stride is not a whole number of elements, as in one field of a structured array.
bool read_layout(PyArrayObject* array, TensorDesc& desc) {
  const npy_intp element_bytes = PyArray_ITEMSIZE(array);
  bool whole = true;
  bool empty = false;
  desc.shape = desc.strides = Dims();
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const npy_intp length = PyArray_DIM(array, axis);
    const npy_intp stride_bytes = PyArray_STRIDE(array, axis);
    desc.shape.push_back(length);
    desc.strides.push_back(stride_bytes / element_bytes);
    whole = whole && (length == 1 || stride_bytes % element_bytes == 0);
    empty = empty || length == 0;
  }
  desc.opaque_bytes = element_bytes;
  return whole || empty;
}

/// Allocates if `data` is null.
nb::object new_array(const TensorDesc& desc, nb::handle dtype, void* data, int flags) {
  std::array<npy_intp, kMaxRank> shape;
  std::array<npy_intp, kMaxRank> strides;
  const std::int64_t element_bytes = PyDataType_ELSIZE(as_descr(dtype));
  bool empty = false;
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) empty = empty || desc.shape[axis] == 0;
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
    shape[axis] = desc.shape[axis];
    strides[axis] = empty ? 0 : desc.strides[axis] * element_bytes;
  }
  return checked(PyArray_NewFromDescr(&PyArray_Type, as_descr(dtype.inc_ref()), static_cast<int>(desc.rank()),
                                      shape.data(), empty ? nullptr : strides.data(), data, flags, nullptr));
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_numpy_array(nb::handle object) { return PyArray_Check(object.ptr()); }

bool is_numpy_bool(nb::handle object) { return PyArray_IsScalar(object.ptr(), Bool); }

void read_numpy_array(nb::handle array, Argument argument, Access access, Operand& operand) {
  if (!PyArray_CheckExact(array.ptr())) refuse_masked_array(array, argument);
  PyArray_Descr* descr = PyArray_DESCR(as_array(array));
  operand.native_dtype = nb::borrow(reinterpret_cast<PyObject*>(descr));
  operand.dtype = dtype_of(descr);
  if (operand.dtype == DType::opaque && (PyDataType_REFCHK(descr) || PyDataType_ELSIZE(descr) == 0)) {
    fail(PyExc_TypeError, argument,
         "has dtype " + dtype_name(operand) + "; elements must be one or more plain bytes, without references");
  }
  if (const int rank = PyArray_NDIM(as_array(array)); std::cmp_greater(rank, kMaxRank)) {
    fail(PyExc_ValueError, argument,
         "has " + std::to_string(rank) + " axes; at most " + std::to_string(kMaxRank) + " are allowed");
  }
  operand.library = Library::numpy;
  operand.owner = nb::borrow(array);
  if (!read_layout(as_array(array), operand.desc)) {
    if (access == Access::write) {
      fail(
          PyExc_ValueError, argument,
          "has strides of " + quote(array.attr("strides")) + " bytes; each must be a multiple of its element size");
    }
    operand.owner = checked(PyArray_NewCopy(as_array(array), NPY_KEEPORDER));
    read_layout(as_array(operand.owner), operand.desc);
  }
  operand.data = PyArray_DATA(as_array(operand.owner));
  operand.writable = PyArray_ISWRITEABLE(as_array(array)) && operand.owner.is(array);
}

void read_buffer(nb::handle object, Argument argument, Access access, Operand& operand) {
  if (PyArray_IsScalar(object.ptr(), Generic)) {
    read_numpy_array(checked(PyArray_FromScalar(object.ptr(), nullptr)), argument, access, operand);
    operand.writable = false;
    return;
  }
  nb::object array;
  try {
    // Through a memoryview, because NumPy would take bytes for one string.
    array = checked(PyArray_FROM_O(checked(PyMemoryView_FromObject(object.ptr())).ptr()));
  } catch (const nb::python_error& error) {
    fail_because(error, PyExc_TypeError, argument, "has a buffer that cannot be read as an array");
  }
  read_numpy_array(array, argument, access, operand);
  operand.library = Library::other;
}

void* data_if_exactly(nb::handle object, const TensorDesc& desc, Access access) {
  if (!PyArray_CheckExact(object.ptr())) return nullptr;
  PyArrayObject* const array = as_array(object);
  if (!PyArray_CHKFLAGS(array, access == Access::write ? NPY_ARRAY_BEHAVED : NPY_ARRAY_ALIGNED) ||
      PyArray_DESCR(array) != as_descr(numpy_dtype(desc.dtype)) ||
      std::cmp_not_equal(PyArray_NDIM(array), desc.rank()))
    return nullptr;
  // Without a sign, since an empty tensor's strides may be large enough to overflow.
  const auto element_bytes = static_cast<std::uint64_t>(PyArray_ITEMSIZE(array));
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
    const npy_intp length = PyArray_DIMS(array)[axis];
    const auto stride_bytes = static_cast<npy_intp>(static_cast<std::uint64_t>(desc.strides[axis]) * element_bytes);
    if (length != desc.shape[axis] || (length != 1 && PyArray_STRIDES(array)[axis] != stride_bytes)) return nullptr;
  }
  return PyArray_DATA(array);
}

Allocation allocate_numpy_array(const TensorDesc& desc, nb::handle dtype) {
  std::optional<AlignedNumpyAllocations> aligned;
  if (desc.dense_bytes() >= kAlignedFromBytes) aligned.emplace();
  nb::object array = new_array(desc, dtype, nullptr, 0);
  void* data = PyArray_DATA(as_array(array));
  return {std::move(array), data};
}

nb::object numpy_view(const Operand& operand, nb::handle dtype, nb::object owner) {
  nb::object array = new_array(operand.desc, dtype, operand.data, operand.writable ? NPY_ARRAY_WRITEABLE : 0);
  if (operand.data != nullptr && PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

nb::handle numpy_dtype(DType dtype) {
  // Never released: a static object's destructor would run after the interpreter has gone.
  static std::array<std::optional<nb::handle>, 256> known;
  auto& entry = known[static_cast<std::size_t>(dtype)];
  if (!entry) entry = find_dtype(dtype).release();
  return *entry;
}

nb::handle numpy_carrier_dtype(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return numpy_dtype(DType::u8);
    case 2: return numpy_dtype(DType::u16);
    default: return numpy_dtype(dtype);
  }
}

std::optional<DType> from_numpy_dtype(nb::handle object) {
  if (PyArray_DescrCheck(object.ptr())) return dtype_of(as_descr(object));
  if (!PyType_Check(object.ptr())) return std::nullopt;
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(object.ptr(), &descr) == NPY_FAIL) {
    PyErr_Clear();
    return std::nullopt;
  }
  return dtype_of(as_descr(nb::steal(reinterpret_cast<PyObject*>(descr))));
}

}  // namespace tilewright::python
