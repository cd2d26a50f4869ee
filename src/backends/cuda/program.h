// A plan for the GPU is a list of steps, each of which puts work on the run's stream.
#pragma once

#include <functional>
#include <string>

#include "backends/cuda/gpu.h"
#include "backends/cuda/params/common.h"
#include "plan/strategy.h"

namespace tilewright::cuda {

/// One run's pointers, as the kernels take them.
struct Run {
  const Launch& launch;
  char* workspace;
  char* packed;
  const char* weight;  ///< Only while it is packed.

  const char* input(std::size_t index) const { return reinterpret_cast<const char*>(launch.input(index)); }
  const char* last_input() const { return input(launch.inputs.size() - 1); }
  char* output(std::size_t index) const { return reinterpret_cast<char*>(launch.output(index)); }
};

class Function {
 public:
  explicit Function(CUfunc_st* function = nullptr) : function_(function) {}

  /// It does nothing without blocks.
  template <class Params>
  void operator()(const Run& run, const Params& params, int64_t blocks, int threads = kBlockThreads) const {
    static_assert(sizeof params <= 4096, "the most that every driver passes to a kernel");
    launch(run, &params, blocks, threads);
  }

 private:
  void launch(const Run& run, const void* params, int64_t blocks, int threads) const;

  CUfunc_st* function_;
};

/// With a thread for each.
constexpr int64_t blocks_for(int64_t items) { return ceil_div(items, kBlockThreads); }

class Program final : public Kernel {
 public:
  using Step = std::function<void(const Run&)>;

  explicit Program(const Target& target) : gpu_(Gpu::of(target)), l2_bytes_(target.cuda->l2_bytes) {}

  /// Null if there is none. The plan then only explains itself.
  const Gpu* gpu() const { return gpu_; }
  int64_t l2_bytes() const { return l2_bytes_; }

  /// The kernel of that name in kernels/FAMILY.cu.
  Function function(std::string_view family, const std::string& name) const;

  /// A copy on the GPU that lives as long as the plan.
  template <class T>
  const T* constant(const std::vector<T>& table) {
    return static_cast<const T*>(upload(std::as_bytes(std::span(table))));
  }

  // These return an offset, which is aligned as cuBLASLt wants it.
  int64_t reserve(int64_t bytes) { return grow(workspace_bytes_, bytes); }
  int64_t reserve_packed(int64_t bytes) { return grow(packed_bytes_, bytes); }

  void add(Step step) { steps_.push_back(std::move(step)); }
  void add_packing(Step step) { packing_.push_back(std::move(step)); }
  void note(std::string name, std::vector<int64_t> values) {
    tiling_.push_back({std::move(name), std::move(values)});
  }

  void run(const Launch& launch) const override;
  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override;
  int64_t workspace_bytes() const override;
  int64_t packed_bytes() const override;
  Tiling tiling() const override { return tiling_; }
  int64_t table_bytes() const override { return table_bytes_; }
  /// For what a library holds on the plan's behalf.
  void count_table(int64_t bytes) { table_bytes_ += bytes; }

 private:
  static int64_t grow(int64_t& total, int64_t bytes);
  const void* upload(std::span<const std::byte> bytes);

  const Gpu* gpu_;
  int64_t l2_bytes_;
  int64_t workspace_bytes_ = 0;
  int64_t packed_bytes_ = 0;
  int64_t table_bytes_ = 0;
  std::vector<DeviceBytes> constants_;
  std::vector<Step> steps_;
  std::vector<Step> packing_;
  Tiling tiling_;
};

/// The strategy that `kPlan(problem, program)` builds.
template <class Problem, auto kPlan>
constexpr Strategy<Problem> strategy(std::string_view name,
                                     Verdict (*consider)(const Problem&, const Target&) = takes_anything<Problem>) {
  return {name, consider, [](const Problem& problem, const Target& target) -> std::unique_ptr<Kernel> {
            if constexpr (requires { problem.epilogue; }) require_basic("cuda", problem.epilogue);
            if constexpr (requires { problem.prologue; }) require_unfused("cuda", problem);
            auto program = std::make_unique<Program>(target);
            kPlan(problem, *program);
            return program;
          }};
}

}  // namespace tilewright::cuda
