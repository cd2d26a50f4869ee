#include <bit>
#include <cmath>
#include <thread>

#include "compat/client.h"
#include "core/number_formats.h"

namespace tilewright::testing {
namespace {

TEST(AclRuntime, StartsAndEnds) {
  ASSERT_EQ(aclInit(nullptr), ACL_SUCCESS);
  expect_failure(aclInit(nullptr), ACL_ERROR_REPEAT_INITIALIZE, "aclInit");
  EXPECT_EQ(aclnnInit(nullptr), OK);
  EXPECT_EQ(aclnnFinalize(), OK);
  ASSERT_EQ(aclFinalize(), ACL_SUCCESS);
  expect_failure(aclFinalize(), ACL_ERROR_REPEAT_FINALIZE, "aclFinalize");
  EXPECT_EQ(aclInit(""), ACL_SUCCESS);
  EXPECT_EQ(aclFinalize(), ACL_SUCCESS);
}

TEST(AclRuntime, TheLastResetReleasesTheStreams) {
  int32_t device = -1;
  uint32_t count = 0;
  aclrtRunMode mode = ACL_DEVICE;
  aclrtStream stream = nullptr;
  expect_failure(aclrtGetDevice(&device), ACL_ERROR_RT_CONTEXT_NULL, "aclrtSetDevice");
  expect_failure(aclrtSetDevice(1), ACL_ERROR_RT_INVALID_DEVICEID, "deviceId is 1");
  ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
  ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
  ASSERT_EQ(aclrtGetDevice(&device) | aclrtGetDeviceCount(&count) | aclrtGetRunMode(&mode), ACL_SUCCESS);
  EXPECT_EQ(std::tuple(device, count, mode), std::tuple(0, 1U, ACL_HOST));
  EXPECT_TRUE(std::string(aclrtGetSocName()).starts_with("Ascend"));
  ASSERT_EQ(aclrtCreateStream(&stream), ACL_SUCCESS);
  ASSERT_EQ(aclrtResetDevice(0), ACL_SUCCESS);
  EXPECT_EQ(
      aclrtSynchronizeStream(stream) | aclrtSynchronizeStreamWithTimeout(stream, -1) | aclrtSynchronizeDevice(),
      ACL_SUCCESS);
  ASSERT_EQ(aclrtResetDevice(0), ACL_SUCCESS);
  expect_failure(aclrtSynchronizeStream(stream), ACL_ERROR_RT_STREAM_CONTEXT, "not a live stream");
  EXPECT_EQ(aclrtSynchronizeStream(nullptr), ACL_SUCCESS);
}

TEST(AclRuntime, HandlesEndOnce) {
  aclrtContext context = nullptr;
  aclrtStream stream = nullptr;
  ASSERT_EQ(aclrtCreateContext(&context, 0) | aclrtCreateStream(&stream), ACL_SUCCESS);
  EXPECT_EQ(aclrtSetCurrentContext(context), ACL_SUCCESS);
  expect_failure(aclrtDestroyStream(context), ACL_ERROR_RT_STREAM_CONTEXT, "not a live stream");
  ASSERT_EQ(aclrtDestroyStream(stream) | aclrtDestroyContext(context), ACL_SUCCESS);
  expect_failure(aclrtDestroyStream(stream), ACL_ERROR_RT_STREAM_CONTEXT, "not a live stream");
  expect_failure(aclrtSetCurrentContext(context), ACL_ERROR_RT_CONTEXT_NULL, "not a live context");
  expect_failure(aclrtCreateStream(nullptr), ACL_ERROR_INVALID_PARAM, "stream is null");
}

TEST(AclRuntime, CopiesStayInsideTheirBlocks) {
  void* block = nullptr;
  std::array<char, 16> host{"fifteen letters"};
  ASSERT_EQ(aclrtMalloc(&block, 10, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
  char* const bytes = static_cast<char*>(block);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 64, 0U);
  ASSERT_EQ(aclrtMemsetAsync(block, 10, '-', 10, nullptr), ACL_SUCCESS);
  // The kind is wrong, which the pointers overrule.
  ASSERT_EQ(aclrtMemcpyAsync(bytes + 3, 7, host.data(), 7, ACL_MEMCPY_DEVICE_TO_HOST, nullptr), ACL_SUCCESS);
  const auto refused = [](aclError status, const std::string& words) {
    expect_failure(status, ACL_ERROR_RT_PARAM_INVALID, words);
  };
  refused(aclrtMemcpy(bytes + 3, 8, host.data(), 8, ACL_MEMCPY_HOST_TO_DEVICE), "dst takes 8 bytes from byte 3");
  refused(aclrtMemcpy(host.data(), 16, block, 11, ACL_MEMCPY_DEVICE_TO_HOST), "src takes 11 bytes");
  refused(aclrtMemcpy(block, 4, host.data(), 5, ACL_MEMCPY_HOST_TO_DEVICE), "room for 4");
  refused(aclrtMemset(block, SIZE_MAX, 0, SIZE_MAX), "overruns");
  expect_failure(aclrtMemcpy(host.data(), 16, nullptr, 8, ACL_MEMCPY_DEVICE_TO_HOST), ACL_ERROR_INVALID_PARAM,
                 "src is null");
  EXPECT_EQ(std::string(bytes, 10), "---fifteen");
  EXPECT_STREQ(host.data(), "fifteen letters");
  refused(aclrtFree(bytes + 1), "not the start");
  refused(aclrtFreeHost(block), "came from aclrtMalloc");
  EXPECT_EQ(aclrtFree(block), ACL_SUCCESS);
}

TEST(AclRuntime, AStalePointerIsNotTakenForTheNextBlock) {
  for (const size_t size : {size_t{100}, size_t{100} << 20}) {
    void* stale = nullptr;
    void* next = nullptr;
    ASSERT_EQ(aclrtMalloc(&stale, size, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
    ASSERT_EQ(aclrtMalloc(&next, 4, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
    ASSERT_EQ(aclrtFree(stale), ACL_SUCCESS);
    ASSERT_EQ(aclrtFree(next), ACL_SUCCESS);
    ASSERT_EQ(aclrtMallocHost(&next, size), ACL_SUCCESS);
    expect_failure(aclrtFree(stale), ACL_ERROR_RT_PARAM_INVALID, "freed already");
    expect_failure(aclrtMemset(stale, 1, 0, 1), ACL_ERROR_RT_PARAM_INVALID, "has been freed");
    EXPECT_EQ(aclrtFreeHost(next), ACL_SUCCESS);
  }
}

TEST(AclRuntime, ImpossibleBlocks) {
  void* block = nullptr;
  expect_failure(aclrtMalloc(&block, 0, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_INVALID_PARAM, "size is 0");
  expect_failure(aclrtMalloc(&block, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION,
                 "no memory");
  expect_failure(aclrtMalloc(nullptr, 1, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_INVALID_PARAM, "devPtr is null");
  expect_failure(aclrtFree(nullptr), ACL_ERROR_INVALID_PARAM, "devPtr is null");
}

TEST(AclRuntime, MessagesAreTheThreadsOwnAndNewestFirst) {
  aclGetRecentErrMsg();
  aclrtFree(nullptr);
  std::thread([] { EXPECT_EQ(aclGetRecentErrMsg(), nullptr); }).join();
  aclrtCreateStream(nullptr);
  const char* const message = aclGetRecentErrMsg();
  for (int i = 0; i < 1000; ++i) aclrtSetDevice(7);
  EXPECT_STREQ(message,
               "aclrtCreateStream: stream is null (status 100000)\naclrtFree: devPtr is null (status 100000)");
  EXPECT_TRUE(std::string(aclGetRecentErrMsg()).starts_with("aclrtSetDevice"));
  EXPECT_EQ(aclGetRecentErrMsg(), nullptr);
}

TEST(AclRuntime, Float16IsTheLibrarys) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto value = static_cast<float>(decode_narrow_float(DType::f16, bits));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(aclFloat16ToFloat(bits)) && std::isnan(aclFloat16ToFloat(aclFloatToFloat16(value))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<uint32_t>(aclFloat16ToFloat(bits)), std::bit_cast<uint32_t>(value));
    const float middle =
        std::copysign(bits % 0x8000 >= 0x7BFF ? 65520 : (value + aclFloat16ToFloat(bits + 1)) / 2, value);
    for (const float near : {value, middle, std::nextafter(middle, 0.0F), std::nextafter(middle, 2 * middle)})
      ASSERT_EQ(aclFloatToFloat16(near), encode_narrow_float(DType::f16, near)) << near;
  }
  EXPECT_EQ(std::tuple(aclDataTypeSize(ACL_BF16), aclDataTypeSize(ACL_COMPLEX128), aclDataTypeSize(ACL_STRING)),
            std::tuple(2U, 16U, 0U));
}

}  // namespace
}  // namespace tilewright::testing
