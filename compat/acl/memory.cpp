#include <cstring>

#include "acl/acl_rt.h"
#include "acl/blocks.h"
#include "acl/device.h"
#include "acl/errors.h"

using namespace tilewright::acl;

namespace {

void check_destination(std::string_view name, void* address, size_t capacity, size_t count) {
  required(address, name);
  if (count > capacity)
    refuse(ACL_ERROR_RT_PARAM_INVALID, "count is ", count, ", but ", name, " is said to have room for ", capacity);
  check_range(name, {address, count}, ACL_ERROR_RT_PARAM_INVALID);
}

void copy(void* dst, size_t capacity, const void* src, size_t count, int kind, aclrtStream stream) {
  check_stream(stream, ACL_ERROR_RT_STREAM_CONTEXT);
  if (kind < ACL_MEMCPY_HOST_TO_HOST || kind > ACL_MEMCPY_INTER_DEVICE_TO_DEVICE)
    refuse(ACL_ERROR_INVALID_PARAM, "kind is ", kind, ", but must be an aclrtMemcpyKind");
  if (count == 0) return;
  check_range("src", {required(src, "src"), count}, ACL_ERROR_RT_PARAM_INVALID);
  check_destination("dst", dst, capacity, count);
  std::memmove(dst, src, count);
}

void fill(void* address, size_t capacity, int32_t value, size_t count, aclrtStream stream) {
  check_stream(stream, ACL_ERROR_RT_STREAM_CONTEXT);
  if (count == 0) return;
  check_destination("devPtr", address, capacity, count);
  std::memset(address, value, count);
}

}  // namespace

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy /*policy*/) {
  return guarded(__func__, [&] {
    required(devPtr, "devPtr");
    *devPtr = allocate_block(size, Side::device);
  });
}

aclError aclrtFree(void* devPtr) {
  return guarded(__func__, [&] { free_block(required(devPtr, "devPtr"), Side::device); });
}

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return guarded(__func__, [&] {
    required(hostPtr, "hostPtr");
    *hostPtr = allocate_block(size, Side::host);
  });
}

aclError aclrtFreeHost(void* hostPtr) {
  return guarded(__func__, [&] { free_block(required(hostPtr, "hostPtr"), Side::host); });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind) {
  return guarded(__func__, [&] { copy(dst, destMax, src, count, kind, nullptr); });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream) {
  return guarded(__func__, [&] { copy(dst, destMax, src, count, kind, stream); });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return guarded(__func__, [&] { fill(devPtr, maxCount, value, count, nullptr); });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count, aclrtStream stream) {
  return guarded(__func__, [&] { fill(devPtr, maxCount, value, count, stream); });
}
