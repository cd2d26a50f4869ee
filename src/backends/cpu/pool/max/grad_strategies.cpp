#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/pool/max/box_sizes.h"
#include "backends/cpu/pool/max/finder.h"
#include "backends/cpu/pool/max/pairs.h"
#include "backends/cpu/pool/max/sliding.h"
#include "backends/cpu/pool/max/split_finder.h"
#include "backends/cpu/pool/max/summer.h"
#include "backends/cpu/strategies.h"

namespace tilewright::cpu {
namespace {

GradientBoxes boxes_of(const Search& search, const Target& target) {
  return choose_gradient_boxes(search, sum_bytes(search.pooling()), target);
}

/// A task is a tile of the input's gradient: it finds the winners of the windows over the tile, and then sums its
/// chunks while those are in cache.
class MaxPoolGrad final : public Kernel {
 public:
  MaxPoolGrad(const MaxPoolGradProblem& problem, const Search& search, const GradientBoxes& boxes,
              const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        touched_(touched_bytes(problem)),
        chunk_(boxes.chunk),
        tile_(boxes.tile),
        finder_(search, most_windows_over(problem, tile_), target),
        summer_(problem, problem.grad, problem.dx,
                {search.index_bytes(), {}, std::ranges::none_of(problem.axes, &WindowAxis::may_miss)}, chunk_,
                search.order(), should_stream(target, touched_), target),
        grid_(each_axis(problem, &WindowAxis::length), tile_, search.memory_order()),
        workers_(affordable_workers(problem, plan_workers(target, grid_.boxes(), touched_ + search.cost_in_bytes()),
                                    worker_bytes(), target)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      BufferedWriter writer(copy_kernels_, summer_.streams());
      grid_.for_each(begin, end, [&](const Box& tile) {
        write_tile(launch, tile, launch.workspace + worker * worker_bytes(), writer);
      });
    });
  }

  int64_t workspace_bytes() const override { return workers_ * worker_bytes(); }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {figure("tile", tile_),
            figure("chunk", chunk_),
            {"tiles", {grid_.boxes()}},
            {"threads", {workers_}},
            {"an axis at a time", {finder_.search().is_separable() ? 1 : 0}},
            {"streaming stores", {summer_.streams() ? 1 : 0}}};
  }

 private:
  int64_t worker_bytes() const { return finder_.scratch_bytes() + summer_.scratch_bytes(); }

  void write_tile(const Launch& launch, const Box& tile, std::byte* scratch, BufferedWriter& writer) const {
    const Search& search = finder_.search();
    const Box searched = windows_over(search.pooling(), tile);
    const PoolIndex strides = dense_strides(extent_of(searched), search.order(), search.index_bytes());
    const std::byte* const winners =
        cells_in(extent_of(searched)) > 0 ? finder_.find(launch.input(0), searched, scratch).indices : nullptr;

    const auto indices_of = [&](const Box& windows) {
      return BoxView{winners + (offset_of(windows, strides) - offset_of(searched, strides)), strides};
    };
    for_each_part(tile, chunk_, [&](const Box& cells) {
      summer_.write(launch.input(1), std::cref(indices_of), launch.output(0), cells,
                    scratch + finder_.scratch_bytes(), writer);
    });
  }

  const CopyKernels& copy_kernels_;
  int64_t touched_;
  PoolIndex chunk_;
  PoolIndex tile_;
  Finder finder_;
  Summer summer_;
  BoxGrid grid_;
  int workers_;
};

/// Finds all the winners first, so that any thread can then take any chunk.
class SplitMaxPoolGrad final : public Kernel {
 public:
  SplitMaxPoolGrad(const MaxPoolGradProblem& problem, const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        pooling_(problem),
        finder_(problem, problem.x, target),
        chunk_(choose_chunk(problem, Order::planar, order_of(problem.dx), sum_bytes(problem), target)),
        summer_(problem, problem.grad, problem.dx, {sizeof(int64_t), {}, true}, chunk_, Order::planar,
                should_stream(target, touched_bytes(problem)), target),
        grid_(each_axis(problem, &WindowAxis::length), chunk_, Order::planar),
        workers_(plan_workers(target, grid_.boxes(), touched_bytes(problem))) {}

  void run(const Launch& launch) const override {
    const std::byte* const winners = finder_.find(launch.input(0), launch).indices;
    const PoolIndex all = each_axis(pooling_, &WindowAxis::windows);
    PoolIndex strides = dense_strides(all, Order::planar, sizeof(int64_t));
    strides[kImage] = all[kChannel] * strides[kChannel];
    const auto indices_of = [&](const Box& windows) {
      return BoxView{winners + offset_of(windows, strides), strides};
    };
    parallel_for(launch, workers_, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + finder_.workspace_bytes() + worker * summer_.scratch_bytes();
      BufferedWriter writer(copy_kernels_, summer_.streams());
      grid_.for_each(begin, end, [&](const Box& cells) {
        summer_.write(launch.input(1), std::cref(indices_of), launch.output(0), cells, scratch, writer);
      });
    });
  }

  int64_t workspace_bytes() const override {
    return finder_.workspace_bytes() + workers_ * summer_.scratch_bytes();
  }

  int threads() const override { return std::max(workers_, finder_.workers()); }

  Tiling tiling() const override {
    return {{"parts per window", {finder_.parts()}}, figure("chunk", chunk_), {"threads", {threads()}}};
  }

 private:
  const CopyKernels& copy_kernels_;
  Pooling pooling_;
  SplitFinder finder_;
  PoolIndex chunk_;
  Summer summer_;
  BoxGrid grid_;
  int workers_;
};

Search search_of(const MaxPoolGradProblem& problem, Method method, const Target& target) {
  return {problem, problem.x, problem.dx, true, method, target};
}

template <Method method>
Verdict consider(const MaxPoolGradProblem& problem, const Target& target) {
  return consider_search(search_of(problem, method, target), target,
                         [](const Search& search, const Target& machine) {
                           return most_windows_over(search.pooling(), boxes_of(search, machine).tile);
                         });
}

template <Method method>
std::unique_ptr<Kernel> build(const MaxPoolGradProblem& problem, const Target& target) {
  const Search search = search_of(problem, method, target);
  return std::make_unique<MaxPoolGrad>(problem, search, boxes_of(search, target), target);
}

constexpr auto kStrategies = std::to_array<Strategy<MaxPoolGradProblem>>({
    {"pairs", consider_pairs, build_pairs},
    {"channels", consider<Method::channels>, build<Method::channels>},
    {"small_windows", consider<Method::rows>, build<Method::rows>},
    {"split_windows", SplitFinder::consider<MaxPoolGradProblem>, build_as<SplitMaxPoolGrad, MaxPoolGradProblem>},
    {"sliding_windows", consider_sliding, build_sliding},
    {"big_windows", takes_anything<MaxPoolGradProblem>, build<Method::scan>},
});

}  // namespace

template <>
Strategies<MaxPoolGradProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
