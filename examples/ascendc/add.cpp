// z = x + y on 48 vector cores, double-buffered, launched as the vendor's CPU tests launch kernels.
// The optional argument is the number of elements.

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "kernel_operator.h"
#include "tikicpulib.h"

using namespace AscendC;

constexpr uint32_t kTile = 2048;

extern "C" __global__ __aicore__ void add(GM_ADDR x, GM_ADDR y, GM_ADDR z, uint32_t length) {
  GlobalTensor<float> xs;
  GlobalTensor<float> ys;
  GlobalTensor<float> zs;
  xs.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(x), length);
  ys.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(y), length);
  zs.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(z), length);

  TPipe pipe;
  TQue<TPosition::VECIN, 1> inputs;
  TQue<TPosition::VECOUT, 1> outputs;
  pipe.InitBuffer(inputs, 2, 2 * kTile * sizeof(float));
  pipe.InitBuffer(outputs, 2, kTile * sizeof(float));

  for (int64_t start = GetBlockIdx() * kTile; start < length; start += GetBlockNum() * kTile) {
    const auto count = static_cast<int32_t>(min(kTile, length - start));
    const DataCopyExtParams burst{1, count * sizeof(float), 0, 0, 0};

    LocalTensor<float> in = inputs.AllocTensor<float>();
    DataCopyPad(in, xs[start], burst, {});
    DataCopyPad(in[kTile], ys[start], burst, {});
    inputs.EnQue(in);

    in = inputs.DeQue<float>();
    LocalTensor<float> out = outputs.AllocTensor<float>();
    Add(out, in, in[kTile], count);
    inputs.FreeTensor(in);
    outputs.EnQue(out);

    out = outputs.DeQue<float>();
    DataCopyPad(zs[start], out, burst);
    outputs.FreeTensor(out);
  }
}

int main(int count, char** arguments) {
  const auto length = static_cast<uint32_t>(count > 1 ? std::strtoul(arguments[1], nullptr, 10) : 1'000'003);
  const auto allocate = [&] { return static_cast<float*>(GmAlloc(length * sizeof(float))); };
  const auto as_address = [](float* data) { return reinterpret_cast<GM_ADDR>(data); };
  float* const x = allocate();
  float* const y = allocate();
  float* const z = allocate();
  for (uint32_t i = 0; i < length; ++i) {
    x[i] = static_cast<float>(i % 1000);
    y[i] = 1.0F / static_cast<float>(i + 1);
  }

  const auto start = std::chrono::steady_clock::now();
  SetKernelMode(KernelMode::AIV_MODE);
  ICPU_RUN_KF(add, 48, as_address(x), as_address(y), as_address(z), length);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  uint32_t wrong = 0;
  for (uint32_t i = 0; i < length; ++i) wrong += z[i] == x[i] + y[i] ? 0 : 1;
  std::printf("%u of %u are wrong; simulating and checking took %.2f s\n", wrong, length, taken.count());
  for (float* const data : {x, y, z}) GmFree(data);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
