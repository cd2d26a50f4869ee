#include <thread>

#include "aclnnop/acl_rfft1d.h"
#include "aclnnop/aclnn_group_norm.h"
#include "aclnnop/aclnn_permute.h"
#include "aclnnop/aclnn_softmax.h"
#include "compat/client.h"
#include "tilewright/fft.h"

namespace tilewright::testing {
namespace {

aclTensor* tensor_at(void* data, const Dims& shape, const Dims& strides = {}, int64_t offset = 0) {
  return aclCreateTensor(shape.data(), shape.size(), ACL_FLOAT, strides.empty() ? nullptr : strides.data(), offset,
                         ACL_FORMAT_ND, shape.data(), shape.size(), data);
}

Values list_of(decltype(aclGetViewShape) get, const aclTensor* tensor) {
  int64_t* entries = nullptr;
  uint64_t count = 0;
  EXPECT_EQ(get(tensor, &entries, &count), OK);
  Values values(entries, entries + count);
  delete[] entries;
  return values;
}

TEST(CannObjects, ATensorTellsWhatItWasGiven) {
  float data = 0;
  const Dims shape{2, 3};
  const Dims storage{20};
  aclTensor* const tensor =
      aclCreateTensor(shape.data(), 2, ACL_BF16, nullptr, 4, ACL_FORMAT_NC, storage.data(), 1, &data);
  EXPECT_EQ(list_of(aclGetViewShape, tensor), Values({2, 3}));
  EXPECT_EQ(list_of(aclGetViewStrides, tensor), Values({3, 1}));
  EXPECT_EQ(list_of(aclGetStorageShape, tensor), Values({20}));
  int64_t offset = 0;
  aclFormat format{};
  aclDataType type{};
  void* address = nullptr;
  ASSERT_EQ(aclGetViewOffset(tensor, &offset) | aclGetFormat(tensor, &format) | aclGetDataType(tensor, &type) |
                aclGetRawTensorAddr(tensor, &address),
            OK);
  EXPECT_EQ(std::tuple(offset, format, type, address), std::tuple(4, ACL_FORMAT_NC, ACL_BF16, &data));
  expect_failure(aclGetFormat(tensor, nullptr), ACLNN_ERR_PARAM_NULLPTR, "is null");
  ASSERT_EQ(aclDestroyTensor(tensor), OK);
  expect_failure(aclDestroyTensor(tensor), ACLNN_ERR_PARAM_INVALID, "not a live tensor");
  expect_failure(aclGetFormat(tensor, &format), ACLNN_ERR_PARAM_INVALID, "not a live tensor");
}

TEST(CannObjects, NullsAndEmptyArrays) {
  EXPECT_EQ(aclCreateTensor(nullptr, 2, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr), nullptr);
  EXPECT_EQ(aclCreateScalar(nullptr, ACL_FLOAT), nullptr);
  EXPECT_EQ(aclCreateIntArray(nullptr, 1), nullptr);
  EXPECT_EQ(aclDestroyTensor(nullptr) | aclDestroyScalar(nullptr) | aclDestroyIntArray(nullptr) |
                aclDestroyBoolArray(nullptr) | aclDestroyFloatArray(nullptr),
            OK);
  const float one = 1;
  aclIntArray* const empty = aclCreateIntArray(nullptr, 0);
  aclFloatArray* const floats = aclCreateFloatArray(&one, 1);
  uint64_t size = 1;
  ASSERT_EQ(aclGetIntArraySize(empty, &size), OK);
  EXPECT_EQ(size, 0U);
  expect_failure(aclDestroyIntArray(reinterpret_cast<aclIntArray*>(floats)), ACLNN_ERR_PARAM_INVALID,
                 "array of this type");
  EXPECT_EQ(aclDestroyIntArray(empty) | aclDestroyFloatArray(floats), OK);
}

TEST(CannObjects, ImpossibleViews) {
  for_random_clients(1, [](Client& client) {
    constexpr int64_t kHuge = INT64_MAX / 2;
    for (aclTensor* const bad : {tensor_at(nullptr, {-1}), tensor_at(nullptr, {2}, {-1}),
                                 tensor_at(nullptr, {2}, {1}, -1), tensor_at(nullptr, {4}, {kHuge}),
                                 tensor_at(nullptr, {1}, {1}, kHuge), tensor_at(nullptr, {kHuge, kHuge}, {0, 0})})
      Client::expect_refusal(ACLNN(aclnnSoftmax), {bad, 0, client.out(ACL_FLOAT, {2})}, "shape");
    Client::expect_refusal(ACLNN(aclnnSoftmax), {client.in(ACL_FLOAT, {2}), 0, tensor_at(nullptr, {2}, {0})},
                           "overlap");
  });
}

TEST(CannExecutor, PhaseTwoUsesItUp) {
  for_random_clients(1, [](Client& client) {
    DeviceTensor& x = client.dense(ACL_FLOAT, {2});
    DeviceTensor& y = client.dense(ACL_FLOAT16, {2}, {9, 9});
    const auto [status, size, executor] = Client::prepare(ACLNN(aclnnSoftmax), {x, 0, y});
    ASSERT_EQ(status, OK);
    x.assign({3, 3});
    void* const workspace = client.memory(size);
    aclrtStream stale = nullptr;
    ASSERT_EQ(aclrtCreateStream(&stale), ACL_SUCCESS);
    ASSERT_EQ(aclrtDestroyStream(stale), ACL_SUCCESS);
    expect_failure(aclnnSoftmax(workspace, size, nullptr, nullptr), ACLNN_ERR_PARAM_NULLPTR, "executor is null");
    expect_failure(aclnnSoftmax(nullptr, size, executor, nullptr), ACLNN_ERR_PARAM_NULLPTR, "workspace is null");
    expect_failure(aclnnSoftmax(workspace, size - 1, executor, nullptr), ACLNN_ERR_PARAM_INVALID,
                   "workspaceSize is");
    expect_failure(aclnnSoftmax(client.memory(size - 1), size, executor, nullptr), ACLNN_ERR_PARAM_INVALID,
                   "overruns");
    expect_failure(aclnnSoftmax(workspace, size, executor, stale), ACLNN_ERR_RUNTIME_ERROR, "not a live stream");
    expect_values(y, {9, 9});
    ASSERT_EQ(aclnnSoftmax(workspace, size, executor, nullptr), OK);
    expect_values(y, {0.5, 0.5});
    expect_failure(aclnnSoftmax(workspace, size, executor, nullptr), ACLNN_ERR_PARAM_INVALID, "uses one up");
    expect_failure(aclDestroyAclOpExecutor(executor), ACLNN_ERR_PARAM_INVALID, "uses one up");
    uint64_t unused = 0;
    expect_failure(aclnnSoftmaxGetWorkspaceSize(x.handle, 0, y.handle, &unused, nullptr), ACLNN_ERR_PARAM_NULLPTR,
                   "executor is null");
  });
}

TEST(CannExecutor, TheWorkspaceIsThePlans) {
  for_random_clients(1, [](Client& client) {
    const Prepared prepared = Client::prepare(
        ACLNN(aclRfft1D), {client.dense(ACL_FLOAT, {30, 200}), -1, 1, 1, client.dense(ACL_FLOAT, {30, 101, 2})});
    EXPECT_GT(prepared.workspace_size, 0U);
    EXPECT_EQ(prepared.workspace_size, plan_rfftn({DType::f32, {30, 200}}, {.axes = Dims{1}}).workspace_bytes());
    EXPECT_EQ(aclDestroyAclOpExecutor(prepared.executor), OK);
  });
}

TEST(CannExecutor, ARepeatableOneFollowsItsTensors) {
  for_random_clients(1, [](Client& client) {
    aclTensor* const x = tensor_at(nullptr, {1, 2});
    DeviceTensor& y = client.dense(ACL_FLOAT, {1, 2});
    DeviceTensor& mean = client.dense(ACL_FLOAT, {1, 1});
    const auto [status, size, executor] = Client::prepare(
        ACLNN(aclnnGroupNorm), {x, nullptr, nullptr, 1, 2, 1, 1, 1e-5, y, mean, client.dense(ACL_FLOAT, {1, 1})});
    ASSERT_EQ(aclSetAclOpExecutorRepeatable(executor), OK);
    const auto run = [bytes = size, held = executor, workspace = client.memory(size)] {
      return aclnnGroupNorm(workspace, bytes, held, nullptr);
    };
    expect_failure(run(), ACLNN_ERR_PARAM_NULLPTR, "self has a null address");
    double first = 0;
    for (const auto set : {aclSetInputTensorAddr, AclSetInputTensorAddr, aclSetTensorAddr, AclSetTensorAddr}) {
      first += 1;
      ASSERT_EQ(set(executor, 0, x, client.dense(ACL_FLOAT, {2}, {first, first + 2}).block), OK);
      ASSERT_EQ(run() | run(), OK);
      expect_values(mean, {first + 1});
    }
    for (const auto& [set, index] :
         {std::pair{&aclSetOutputTensorAddr, 1}, {&AclSetOutputTensorAddr, 1}, {&aclSetTensorAddr, 4}}) {
      const DeviceTensor& elsewhere = client.dense(ACL_FLOAT, {1});
      ASSERT_EQ(set(executor, index, mean.handle, elsewhere.block), OK);
      ASSERT_EQ(run(), OK);
      expect_values(elsewhere, {first + 1});
    }
    ASSERT_EQ(aclSetRawTensorAddr(mean.handle, y.block), OK);
    expect_failure(run(), ACLNN_ERR_PARAM_INVALID, "meanOut overlaps out");
    ASSERT_EQ(aclSetRawTensorAddr(mean.handle, mean.block), OK);

    expect_failure(aclSetInputTensorAddr(executor, 1, x, y.block), ACLNN_ERR_PARAM_INVALID, "gamma was null");
    expect_failure(aclSetInputTensorAddr(executor, 3, x, y.block), ACLNN_ERR_PARAM_INVALID, "less than 3");
    expect_failure(aclSetTensorAddr(executor, 4, x, y.block), ACLNN_ERR_PARAM_INVALID, "not described as meanOut");
    expect_failure(aclSetTensorAddr(executor, 0, nullptr, y.block), ACLNN_ERR_INNER_NULLPTR, "tensor is null");
    expect_failure(aclSetTensorAddr(nullptr, 0, x, y.block), ACLNN_ERR_INNER_NULLPTR, "executor is null");
    expect_failure(aclSetAclOpExecutorRepeatable(nullptr), ACLNN_ERR_INNER_NULLPTR, "executor is null");
    expect_failure(aclDestroyAclOpExecutor(nullptr), ACLNN_ERR_INNER_NULLPTR, "executor is null");
    ASSERT_EQ(aclDestroyTensor(x), OK);
    EXPECT_EQ(run(), OK);
    ASSERT_EQ(aclDestroyAclOpExecutor(executor), OK);
    expect_failure(run(), ACLNN_ERR_PARAM_INVALID, "not a live executor");
  });
}

TEST(CannExecutor, ABlockThatIsFreedBetweenRunsIsNoticed) {
  for_random_clients(1, [](Client& client) {
    void* block = nullptr;
    ASSERT_EQ(aclrtMalloc(&block, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
    const auto [status, size, executor] =
        Client::prepare(ACLNN(aclnnSoftmax), {client.in(ACL_FLOAT, {2}), 0, tensor_at(block, {2})});
    void* const workspace = client.memory(size);
    ASSERT_EQ(aclSetAclOpExecutorRepeatable(executor), OK);
    ASSERT_EQ(aclnnSoftmax(workspace, size, executor, nullptr), OK);
    ASSERT_EQ(aclrtFree(block), ACL_SUCCESS);
    expect_failure(aclnnSoftmax(workspace, size, executor, nullptr), ACLNN_ERR_PARAM_INVALID,
                   "out is in a block of aclrtMalloc that has been freed");
  });
}

TEST(CannExecutor, OnlyAnOverrunIntoThePaddingPasses) {
  for_random_clients(1, [](Client& client) {
    // Eight bytes are rounded up to 32, and get 32 more.
    void* const block = client.dense(ACL_FLOAT, {2}, {1, 2}).block;
    const auto copy = [&](int64_t length, int64_t offset) {
      DeviceTensor& y = client.dense(ACL_FLOAT, {length});
      ::testing::internal::CaptureStderr();
      const aclnnStatus status =
          client.call(ACLNN(aclnnPermute), {tensor_at(block, {length}, {1}, offset), client.ints({0}), y});
      return std::pair(status, ::testing::internal::GetCapturedStderr());
    };
    EXPECT_EQ(copy(2, 0), std::pair(OK, std::string()));
    for (const int64_t length : {3, 16}) {
      const auto [status, printed] = copy(length, 0);
      EXPECT_EQ(status, OK);
      EXPECT_TRUE(printed.starts_with("tilewright: warning: self takes")) << printed;
    }
    expect_failure(copy(17, 0).first, ACLNN_ERR_PARAM_INVALID, "self takes 68 bytes from byte 0");
    expect_failure(copy(1, 1000).first, ACLNN_ERR_PARAM_INVALID, "self takes 4 bytes from byte 4000");
  });
}

TEST(CannExecutor, AnOutputMayOverlapAnInput) {
  for_random_clients(1, [](Client& client) {
    DeviceTensor& x = client.dense(ACL_FLOAT, {2, 2}, {1, 2, 3, 4});
    ASSERT_EQ(client.call(ACLNN(aclnnPermute), {x, client.ints({1, 0}), x}), OK);
    expect_values(x, {1, 3, 2, 4});
    ASSERT_EQ(client.call(ACLNN(aclnnPermute),
                          {tensor_at(x.block, {2}, {2}), client.ints({0}), tensor_at(x.block, {2}, {2}, 1)}),
              OK);
    expect_values(x, {1, 1, 2, 2});
    ASSERT_EQ(client.call(ACLNN(aclnnSoftmax), {x, 1, x}), OK);
    expect_values(x, {0.5, 0.5, 0.5, 0.5});
  });
}

TEST(CannExecutor, ManyThreadsAtOnce) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      Random random(1);
      for (int round = 0; round < 100; ++round) {
        Client client(random);
        DeviceTensor& x = client.in(ACL_INT32, {5});
        DeviceTensor& y = client.out(ACL_INT32, {5});
        ASSERT_EQ(client.call(ACLNN(aclnnPermute), {x, client.ints({0}), y}), OK);
        expect_values(y, x.values());
      }
    });
  }
}

}  // namespace
}  // namespace tilewright::testing
