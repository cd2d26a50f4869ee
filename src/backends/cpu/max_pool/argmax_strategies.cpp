#include "backends/cpu/dispatch.h"
#include "backends/cpu/max_pool/box_sizes.h"
#include "backends/cpu/max_pool/summer.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/strategies.h"

namespace tilewright::cpu {
namespace {

/// A task is a chunk of the input's gradient, which looks at the indices of the windows over it.
class ArgmaxGrad final : public Kernel {
 public:
  ArgmaxGrad(const ArgmaxGradProblem& problem, const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        pooling_(problem),
        order_(order_of(problem.dx)),
        index_bytes_(size_of(*problem.index_dtype)),
        touched_(bytes_of(problem, &WindowAxis::length, size_of(problem.dtype)) +
                 bytes_of(problem, &WindowAxis::windows, size_of(problem.dtype) + index_bytes_)),
        chunk_(choose_chunk(problem, order_, order_, sum_bytes(problem), target)),
        indices_({each_axis(problem, &WindowAxis::windows), problem.indices, index_bytes_,
                  most_windows_over(problem, chunk_), order_},
                 target),
        summer_(problem, problem.grad, problem.dx, {index_bytes_, problem.steps, false}, chunk_, order_,
                should_stream(target, touched_), target),
        grid_(each_axis(problem, &WindowAxis::length), chunk_, order_),
        workers_(plan_workers(target, grid_.boxes(), 2 * touched_)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + worker * worker_bytes();
      BufferedWriter writer(copy_kernels_, summer_.streams());
      grid_.for_each(begin, end, [&](const Box& cells) {
        const Box windows = windows_over(pooling_, cells);
        const BoxView indices =
            cells_in(extent_of(windows)) > 0 ? indices_.read(launch.input(1), windows, scratch) : BoxView{};
        summer_.write(launch.input(0), windows, indices, launch.output(0), cells, scratch + indices_.buffer_bytes(),
                      writer);
      });
    });
  }

  int64_t workspace_bytes() const override { return workers_ * worker_bytes(); }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {figure("chunk", chunk_),
            {"chunks", {grid_.boxes()}},
            {"threads", {workers_}},
            {"streaming stores", {summer_.streams() ? 1 : 0}}};
  }

 private:
  int64_t worker_bytes() const { return indices_.buffer_bytes() + summer_.scratch_bytes(); }

  const CopyKernels& copy_kernels_;
  Pooling pooling_;
  Order order_;
  int64_t index_bytes_;
  int64_t touched_;
  PoolIndex chunk_;
  BoxReader indices_;
  Summer summer_;
  BoxGrid grid_;
  int workers_;
};

constexpr auto kStrategies = std::to_array<Strategy<ArgmaxGradProblem>>({
    {"scatter", takes_anything<ArgmaxGradProblem>, build_as<ArgmaxGrad, ArgmaxGradProblem>},
});

}  // namespace

template <>
Strategies<ArgmaxGradProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
