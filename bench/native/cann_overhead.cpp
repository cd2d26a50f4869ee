// Times aclnn calls on tiny tensors beside the C++ plans that they run. Prints a line per operator, with tabs
// between: its name, and the median seconds of the plan, of a repeatable executor, and of both phases.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <stdexcept>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_group_norm.h"
#include "aclnnop/aclnn_permute.h"
#include "aclnnop/aclnn_softmax.h"
#include "tilewright/tilewright.h"

namespace {

namespace tw = tilewright;

using PhaseOne = std::function<aclnnStatus(const std::vector<aclTensor*>&, uint64_t*, aclOpExecutor**)>;
using PhaseTwo = decltype(&aclnnSoftmax);

void check(int status) {
  if (status != 0) throw std::runtime_error(aclGetRecentErrMsg());
}

void* zeroed(std::size_t bytes) {
  void* block = nullptr;
  check(aclrtMalloc(&block, bytes + 1, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclrtMemset(block, bytes, 0, bytes));
  return block;
}

/// In turns, so that the machine's moods touch all alike.
std::array<double, 3> median_seconds(const std::array<std::function<void()>, 3>& calls) {
  constexpr int kRunsPerReading = 2'000;
  std::array<std::array<double, 51>, 3> readings{};
  for (std::size_t round = 0; round < readings[0].size(); ++round) {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      for (int run = 0; run < kRunsPerReading; ++run) calls[i]();
      readings[i][round] =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kRunsPerReading;
    }
  }
  std::array<double, 3> medians{};
  for (std::size_t i = 0; i < calls.size(); ++i) {
    std::ranges::sort(readings[i]);
    medians[i] = readings[i][readings[i].size() / 2];
  }
  return medians;
}

void measure(const char* name, const tw::Plan& plan, const PhaseOne& prepare, PhaseTwo run) {
  std::vector<tw::TensorView> views;
  std::vector<aclTensor*> tensors;
  for (const auto descs : {plan.inputs(), plan.outputs()}) {
    for (const tw::TensorDesc& desc : descs) {
      void* const data = zeroed(desc.dense_bytes());
      views.emplace_back(data, desc);
      tensors.push_back(aclCreateTensor(desc.shape.data(), desc.rank(), ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND,
                                        desc.shape.data(), desc.rank(), data));
    }
  }
  aclrtStream stream = nullptr;
  uint64_t size = 0;
  aclOpExecutor* repeatable = nullptr;
  check(aclrtCreateStream(&stream));
  check(prepare(tensors, &size, &repeatable));
  check(aclSetAclOpExecutorRepeatable(repeatable));
  void* const workspace = zeroed(size);

  const auto inputs = std::span(views).first(plan.inputs().size());
  const auto outputs = std::span(views).subspan(inputs.size());
  const tw::RunContext context{{static_cast<std::byte*>(workspace), size}};
  const auto both_phases = [&] {
    aclOpExecutor* executor = nullptr;
    check(prepare(tensors, &size, &executor));
    check(run(workspace, size, executor, stream));
  };
  const auto [planned, repeated, whole] =
      median_seconds({[&] { plan.run(inputs, outputs, context); },
                      [&] { check(run(workspace, size, repeatable, stream)); }, both_phases});
  std::printf("%s\t%g\t%g\t%g\n", name, planned, repeated, whole);
}

}  // namespace

int main() try {
  const tw::TensorDesc matrix(tw::DType::f32, {2, 2});
  const tw::TensorDesc row(tw::DType::f32, {2});
  const std::array<int64_t, 2> swapped{1, 0};
  const aclIntArray* const dims = aclCreateIntArray(swapped.data(), swapped.size());
  measure(
      "aclnnPermute", tw::plan_transpose(matrix),
      [&](const auto& t, auto... made) { return aclnnPermuteGetWorkspaceSize(t[0], dims, t[1], made...); },
      aclnnPermute);
  measure(
      "aclnnSoftmax", tw::plan_softmax(matrix),
      [](const auto& t, auto... made) { return aclnnSoftmaxGetWorkspaceSize(t[0], -1, t[1], made...); },
      aclnnSoftmax);
  measure(
      "aclnnGroupNorm", tw::plan_group_norm(matrix, row, row, {.groups = 1, .return_stats = true}),
      [](const auto& t, auto... made) {
        return aclnnGroupNormGetWorkspaceSize(t[0], t[1], t[2], 2, 2, 1, 1, 1e-5, t[3], t[4], t[5], made...);
      },
      aclnnGroupNorm);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
