#include "cann/objects.h"

#include <algorithm>
#include <cstring>

#include "aclnn/aclnn_base.h"
#include "cann/status.h"
#include "cann/types.h"
#include "tilewright/cast.h"

namespace tilewright::cann {
namespace {

// A count that is garbage should be refused, not read.
constexpr uint64_t kLongestArray = uint64_t{1} << 24;

template <class T>
std::vector<T> copy_of(std::string_view name, const T* values, uint64_t count) {
  if (count > kLongestArray) invalid(name, " has ", count, " entries, but must have at most 2^24");
  return count == 0 ? std::vector<T>{} : std::vector<T>(not_null(values, name), values + count);
}

std::vector<int64_t> dense_strides(const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = 1;  // Unsigned, since the shape has not been checked.
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(shape[axis]);
  }
  return strides;
}

std::shared_ptr<Tensor> make_tensor(const int64_t* dims, uint64_t rank, int type, const int64_t* stride,
                                    int64_t offset, int format, const int64_t* storage_dims, uint64_t storage_rank,
                                    void* data) {
  auto tensor = std::make_shared<Tensor>();
  const std::vector<int64_t> shape = copy_of("viewDims", dims, rank);
  tensor->view = {shape, stride == nullptr ? dense_strides(shape) : copy_of("stride", stride, rank), offset, type,
                  format};
  tensor->storage_shape = copy_of("storageDims", storage_dims, storage_rank);
  tensor->data = data;
  return tensor;
}

template <class Handle, class Make>
Handle* create(const char* function, const Make& make) {
  void* handle = nullptr;
  guarded(function, [&] { handle = Handles<typename decltype(make())::element_type>::add(make()); });
  return static_cast<Handle*>(handle);
}

template <class Handle, class T>
Handle* create_array(const char* function, const T* values, uint64_t size) {
  return create<Handle>(function,
                        [&] { return std::make_shared<Array<T>>(Array<T>{copy_of("value", values, size)}); });
}

template <class Object>
aclnnStatus destroy(const char* function, const void* handle) {
  return guarded(function, [&] {
    if (handle != nullptr) Handles<Object>::remove(handle, "the argument", ACLNN_ERR_PARAM_INVALID);
  });
}

template <class T, class Get>
aclnnStatus query(const char* function, const aclTensor* tensor, T* answer, const Get& get) {
  return guarded(function, [&] {
    *not_null(answer, "the place for the answer") = static_cast<T>(get(*live<Tensor>(tensor, "tensor")));
  });
}

template <class Get>
aclnnStatus query_list(const char* function, const aclTensor* tensor, int64_t** values, uint64_t* count,
                       const Get& get) {
  return guarded(function, [&] {
    not_null(values, "values");
    not_null(count, "count");
    const std::vector<int64_t> list = get(*live<Tensor>(tensor, "tensor"));
    *values = new int64_t[list.size()];
    std::ranges::copy(list, *values);
    *count = list.size();
  });
}

}  // namespace

Dims read_ints(std::string_view name, const aclIntArray* array) {
  const auto held = live<Array<int64_t>>(array, name);
  if (held->values.size() > kMaxRank) invalid(name, " has ", held->values.size(), " entries, which is too many");
  return held->values;
}

Dims read_ints(std::string_view name, const aclIntArray* array, std::initializer_list<std::size_t> lengths) {
  Dims values = read_ints(name, array);
  if (std::ranges::count(lengths, values.size()) > 0) return values;
  std::string allowed;
  for (std::size_t length = 0; length <= std::max(lengths); ++length) {
    if (std::ranges::count(lengths, length) > 0) allowed += acl::text(allowed.empty() ? "" : " or ", length);
  }
  invalid(name, " is ", values, ", but its length must be ", allowed);
}

std::array<bool, 3> read_output_mask(const aclBoolArray* mask) {
  const std::vector<bool> wanted = live<Array<bool>>(mask, "outputMask")->values;
  if (wanted.size() != 3) invalid("outputMask has ", wanted.size(), " entries, but must have 3");
  return {wanted[0], wanted[1], wanted[2]};
}

std::vector<std::byte> read_element(std::string_view name, const aclScalar* scalar, DType dtype) {
  const auto number = live<Number>(scalar, name);
  check_type(name, number->type, kNumbers);
  std::vector<std::byte> element(static_cast<std::size_t>(size_of(dtype)));
  cast({number->bytes.data(), {dtype_of(static_cast<aclDataType>(number->type)), {}}},
       {element.data(), {dtype, {}}}, {dtype});
  return element;
}

double read_double(std::string_view name, const aclScalar* scalar) {
  double value = 0;
  std::memcpy(&value, read_element(name, scalar, DType::f64).data(), sizeof value);
  return value;
}

}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclnnInit(const char* /*configPath*/) { return OK; }
aclnnStatus aclnnFinalize() { return OK; }

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat format, const int64_t* storageDims,
                           uint64_t storageDimsNum, void* tensorData) {
  return create<aclTensor>(__func__, [&] {
    return make_tensor(viewDims, viewDimsNum, dataType, stride, offset, format, storageDims, storageDimsNum,
                       tensorData);
  });
}

aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                          const int64_t* stride, int64_t offset, aclFormat format, const int64_t* storageDims,
                          uint64_t storageDimsNum, void* tensorData) {
  return guarded(__func__, [&] {
    Handles<Tensor>::replace(not_null(tensor, "tensor"),
                             make_tensor(viewDims, viewDimsNum, dataType, stride, offset, format, storageDims,
                                         storageDimsNum, tensorData),
                             "tensor", ACLNN_ERR_PARAM_INVALID);
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar>(__func__, [&] {
    auto number = std::make_shared<Number>(Number{dataType, {}});
    std::memcpy(number->bytes.data(), not_null(value, "value"), aclDataTypeSize(dataType));
    return number;
  });
}

aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return create_array<aclIntArray>(__func__, value, size);
}
aclFloatArray* aclCreateFloatArray(const float* value, uint64_t size) {
  return create_array<aclFloatArray>(__func__, value, size);
}
aclBoolArray* aclCreateBoolArray(const bool* value, uint64_t size) {
  return create_array<aclBoolArray>(__func__, value, size);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return destroy<Tensor>(__func__, tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return destroy<Number>(__func__, scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return destroy<Array<int64_t>>(__func__, array); }
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) { return destroy<Array<float>>(__func__, array); }
aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) { return destroy<Array<bool>>(__func__, array); }

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return query_list(__func__, tensor, values, count, [](const Tensor& held) { return held.view.shape; });
}

aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return query_list(__func__, tensor, values, count, [](const Tensor& held) { return held.view.strides; });
}

aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return query_list(__func__, tensor, values, count, [](const Tensor& held) { return held.storage_shape; });
}

aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset) {
  return query(__func__, tensor, offset, [](const Tensor& held) { return held.view.offset; });
}

aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format) {
  return query(__func__, tensor, format, [](const Tensor& held) { return held.view.format; });
}

aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType) {
  return query(__func__, tensor, dataType, [](const Tensor& held) { return held.view.type; });
}

aclnnStatus aclGetRawTensorAddr(const aclTensor* tensor, void** addr) {
  return query(__func__, tensor, addr, [](const Tensor& held) { return held.data.load(); });
}

aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* addr) {
  return guarded(__func__, [&] { live<Tensor>(tensor, "tensor")->data = addr; });
}

aclnnStatus aclGetIntArraySize(const aclIntArray* array, uint64_t* size) {
  return guarded(__func__, [&] { *not_null(size, "size") = live<Array<int64_t>>(array, "array")->values.size(); });
}
