#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/pool/max/box_sizes.h"
#include "backends/cpu/pool/max/summer.h"
#include "backends/cpu/strategies.h"

namespace tilewright::cpu {
namespace {

/// The windows that are read at once: all those over a chunk, unless they would overfill the buffers that strided
/// tensors go through.
PoolIndex choose_piece(const ArgmaxGradProblem& problem, const PoolIndex& chunk, Order order,
                       const Target& target) {
  const PoolIndex windows = most_windows_over(problem, chunk);
  const int64_t size = size_of(problem.dtype);
  const int64_t index_bytes = size_of(problem.index_dtype.value_or(DType::i64));
  const bool are_adjacent = axes_in_a_run(windows, problem.grad, order, size) > 0 &&
                            axes_in_a_run(windows, problem.indices, order, index_bytes) > 0;
  return are_adjacent
             ? windows
             : leading_box(windows, ordinary_scratch(target) / 2 / (size + index_bytes) / windows[kChannel]);
}

/// A task is a chunk of the input's gradient, which looks at the indices of the windows over it.
class ArgmaxGrad final : public Kernel {
 public:
  ArgmaxGrad(const ArgmaxGradProblem& problem, const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        order_(order_of(problem.dx)),
        index_bytes_(size_of(*problem.index_dtype)),
        touched_(bytes_of(problem, &WindowAxis::length, size_of(problem.dtype)) +
                 bytes_of(problem, &WindowAxis::windows, size_of(problem.dtype) + index_bytes_)),
        chunk_(choose_chunk(problem, order_, order_, sum_bytes(problem), target)),
        piece_(choose_piece(problem, chunk_, order_, target)),
        indices_({each_axis(problem, &WindowAxis::windows), problem.indices, index_bytes_, piece_, order_}, target),
        summer_(problem, problem.grad, problem.dx, {index_bytes_, problem.steps, false, piece_}, chunk_, order_,
                should_stream(target, touched_), target),
        grid_(each_axis(problem, &WindowAxis::length), chunk_, order_),
        workers_(plan_workers(target, grid_.boxes(), 2 * touched_)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + worker * worker_bytes();
      BufferedWriter writer(copy_kernels_, summer_.streams());
      const auto indices_of = [&](const Box& windows) { return indices_.read(launch.input(1), windows, scratch); };
      grid_.for_each(begin, end, [&](const Box& cells) {
        summer_.write(launch.input(0), std::cref(indices_of), launch.output(0), cells,
                      scratch + indices_.buffer_bytes(), writer);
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
  Order order_;
  int64_t index_bytes_;
  int64_t touched_;
  PoolIndex chunk_;
  PoolIndex piece_;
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
