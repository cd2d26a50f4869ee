// Max pooling, and then its gradient from the indices of the winners.

#include "aclnnop/aclnn_max_pool2d_with_indices.h"
#include "aclnnop/aclnn_max_pool2d_with_indices_backward.h"
#include "device.h"

int main() {
  Device device;
  const std::vector<float> image = {1, 9, 2, 3,  //
                                    4, 5, 8, 6};
  std::vector<float> gradient(image.size());
  aclTensor* x = device.tensor(image, {1, 1, 2, 4}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclTensor* dx = device.tensor(gradient, {1, 1, 2, 4}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclTensor* y = device.tensor(std::vector<float>(2), {1, 1, 1, 2}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclTensor* dy = device.tensor(std::vector<float>{10, 20}, {1, 1, 1, 2}, ACL_FLOAT, ACL_FORMAT_NCHW);
  aclTensor* indices = device.tensor(std::vector<int32_t>(2), {1, 1, 1, 2}, ACL_INT32, ACL_FORMAT_NCHW);
  aclIntArray* kernel = device.ints({2, 2});
  aclIntArray* stride = device.ints({2, 2});
  aclIntArray* padding = device.ints({0, 0});
  aclIntArray* dilation = device.ints({1, 1});

  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  check(aclnnMaxPool2dWithIndicesGetWorkspaceSize(x, kernel, stride, padding, dilation, false, y, indices, &size,
                                                  &executor));
  check(aclnnMaxPool2dWithIndices(device.memory(size), size, executor, device.stream()));
  check(aclnnMaxPool2dWithIndicesBackwardGetWorkspaceSize(dy, x, indices, kernel, stride, padding, dilation, false,
                                                          dx, &size, &executor));
  check(aclnnMaxPool2dWithIndicesBackward(device.memory(size), size, executor, device.stream()));

  device.read(dx, gradient);
  print_rows(gradient, 4);
  return gradient == std::vector<float>{0, 10, 0, 0, 0, 0, 20, 0} ? EXIT_SUCCESS : EXIT_FAILURE;
}
