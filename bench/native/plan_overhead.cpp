// Times Plan::run on tensors so small that nearly all of the time is overhead. Prints a line per operator: its
// name, a tab, and the median seconds of a run.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <vector>

#include "tilewright/tilewright.h"

namespace {

namespace tw = tilewright;

double seconds_per_run(const tw::Plan& plan) {
  alignas(64) const std::array<float, 16> input{1, 2, 3, 4};
  alignas(64) std::array<float, 16> output{};
  std::vector<std::byte> workspace(plan.workspace_bytes());
  const tw::TensorView x(input.data(), plan.inputs()[0]);
  const tw::TensorView y(output.data(), plan.outputs()[0]);

  constexpr int kRunsPerReading = 10'000;
  std::array<double, 51> readings{};
  for (double& reading : readings) {
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < kRunsPerReading; ++run) plan.run({x}, {y}, {.workspace = workspace});
    reading = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kRunsPerReading;
  }
  std::ranges::sort(readings);
  return readings[readings.size() / 2];
}

}  // namespace

int main() try {
  const tw::TensorDesc matrix(tw::DType::f32, {2, 2});
  for (const tw::Plan& plan :
       {tw::plan_transpose(matrix), tw::plan_broadcast_to(matrix, {.shape = {2, 2, 2}}),
        tw::plan_cast(matrix, {.dtype = tw::DType::f16}), tw::plan_softmax(matrix),
        tw::plan_group_norm(matrix, {}, {}, {.groups = 1}), tw::plan_lp_norm(matrix), tw::plan_sum(matrix),
        tw::plan_activate(matrix, {.activation = tw::Activation::silu()})}) {
    std::printf("%.*s\t%g\n", static_cast<int>(plan.op().size()), plan.op().data(), seconds_per_run(plan));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
