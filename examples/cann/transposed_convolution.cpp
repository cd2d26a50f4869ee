// Doubles the size of two images with a transposed convolution, which is planned once.

#include "aclnnop/aclnn_convolution.h"
#include "device.h"

int main() {
  Device device;
  std::vector<float> result(8);
  aclTensor* x = device.tensor(std::vector<float>(2), {1, 1, 1, 2}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclTensor* weight = device.tensor(std::vector<float>{1, 2, 3, 4}, {1, 1, 2, 2}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclTensor* y = device.tensor(result, {1, 1, 2, 4}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclIntArray* stride = device.ints({2, 2});
  aclIntArray* no_padding = device.ints({0, 0});
  aclIntArray* dilation = device.ints({1, 1});

  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  check(aclnnConvolutionGetWorkspaceSize(x, weight, /*bias=*/nullptr, stride, no_padding, dilation,
                                         /*transposed=*/true, no_padding, /*groups=*/1, y, /*cubeMathType=*/0,
                                         &size, &executor));
  check(aclSetAclOpExecutorRepeatable(executor));
  void* workspace = device.memory(size);

  for (const std::vector<float>& image : {std::vector<float>{1, 0}, std::vector<float>{1, 10}}) {
    const size_t bytes = image.size() * sizeof(float);
    void* data = device.memory(bytes);
    check(aclrtMemcpy(data, bytes, image.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    check(aclSetInputTensorAddr(executor, 0, x, data));
    check(aclnnConvolution(workspace, size, executor, device.stream()));
    device.read(y, result);
    print_rows(result, 4);
  }
  check(aclDestroyAclOpExecutor(executor));
  return result == std::vector<float>{1, 2, 10, 20, 3, 4, 30, 40} ? EXIT_SUCCESS : EXIT_FAILURE;
}
