// The set-up that every CANN program has, shared by these examples.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"

inline void check(int status) {
  if (status == 0) return;
  const char* why = aclGetRecentErrMsg();
  std::fprintf(stderr, "failed with %d: %s\n", status, why == nullptr ? "" : why);
  std::exit(EXIT_FAILURE);
}

/// Device 0 and a stream on it, with all that was made there.
class Device {
 public:
  Device() {
    check(aclInit(nullptr));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream_));
  }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() {
    for (aclTensor* tensor : tensors_) aclDestroyTensor(tensor);
    for (aclIntArray* array : arrays_) aclDestroyIntArray(array);
    for (void* block : blocks_) aclrtFree(block);
    aclrtDestroyStream(stream_);
    aclrtResetDevice(0);
    aclFinalize();
  }

  aclrtStream stream() const { return stream_; }

  /// Null for 0 bytes, as a workspace may be.
  void* memory(size_t bytes) {
    if (bytes == 0) return nullptr;
    blocks_.emplace_back();
    check(aclrtMalloc(&blocks_.back(), bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return blocks_.back();
  }

  template <class T>
  aclTensor* tensor(const std::vector<T>& values, const std::vector<int64_t>& shape, aclDataType type,
                    aclFormat format) {
    const size_t bytes = values.size() * sizeof(T);
    void* data = memory(bytes);
    check(aclrtMemcpy(data, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    tensors_.push_back(
        aclCreateTensor(shape.data(), shape.size(), type, nullptr, 0, format, shape.data(), shape.size(), data));
    return tensors_.back();
  }

  aclIntArray* ints(const std::vector<int64_t>& values) {
    arrays_.push_back(aclCreateIntArray(values.data(), values.size()));
    return arrays_.back();
  }

  /// Waits for the stream, and fills `values` from the tensor.
  template <class T>
  void read(const aclTensor* tensor, std::vector<T>& values) const {
    const size_t bytes = values.size() * sizeof(T);
    void* data = nullptr;
    check(aclrtSynchronizeStream(stream_));
    check(aclGetRawTensorAddr(tensor, &data));
    check(aclrtMemcpy(values.data(), bytes, data, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  }

 private:
  aclrtStream stream_ = nullptr;
  std::vector<void*> blocks_;
  std::vector<aclTensor*> tensors_;
  std::vector<aclIntArray*> arrays_;
};

inline void print_rows(const std::vector<float>& values, size_t width) {
  for (size_t i = 0; i < values.size(); ++i) std::printf("%5g%s", values[i], (i + 1) % width == 0 ? "\n" : " ");
}
