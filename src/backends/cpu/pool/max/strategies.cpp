#include "backends/cpu/strategies.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/pool/max/box_sizes.h"
#include "backends/cpu/pool/max/finder.h"
#include "backends/cpu/pool/max/sliding.h"
#include "backends/cpu/pool/max/split_finder.h"

namespace tilewright::cpu {
namespace {

/// Finds the winners of a box of windows in cache, and writes them out.
class MaxPool final : public Kernel {
 public:
  MaxPool(const MaxPoolProblem& problem, const Search& search, const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        extent_(choose_windows(search, target)),
        finder_(search, extent_, target),
        grid_(each_axis(problem, &WindowAxis::windows), extent_, search.memory_order()) {
    const PoolIndex windows = each_axis(problem, &WindowAxis::windows);
    index_bytes_ = problem.index_dtype ? size_of(*problem.index_dtype) : 0;
    const int64_t touched = bytes_of(problem, &WindowAxis::length, size_of(problem.dtype)) +
                            bytes_of(problem, &WindowAxis::windows, size_of(problem.dtype) + index_bytes_);
    stream_ = should_stream(target, touched);
    values_.emplace(BoxedTensor{windows, problem.y, size_of(problem.dtype), extent_, search.order()}, stream_,
                    target);
    if (problem.index_dtype) {
      indices_.emplace(BoxedTensor{windows, problem.indices, index_bytes_, extent_, search.order()}, stream_,
                       target);
      map_indices_ = kernels_for<IndexKernelTable>(target).map_indices(search.index_bytes(), index_bytes_);
    }
    const bool counts_cells = problem.steps.image == 0 && problem.steps.channel == 0 && problem.steps.cell == 1;
    direct_ = search.kernels().key_bytes == size_of(problem.dtype) && values_->is_dense() &&
              (!indices_ || (indices_->is_dense() && counts_cells && index_bytes_ >= search.index_bytes()));
    worker_bytes_ =
        finder_.scratch_bytes() + std::max(values_->buffer_bytes(), indices_ ? indices_->buffer_bytes() : 0);
    workers_ = plan_workers(target, grid_.boxes(), std::max(touched, search.cost_in_bytes()));
    workers_ = affordable_workers(problem, workers_, worker_bytes_, target);
  }

  void run(const Launch& launch) const override {
    const FindKernels& kernels = finder_.search().kernels();
    parallel_for(launch, workers_, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + worker * worker_bytes_;
      std::byte* const buffer = scratch + finder_.scratch_bytes();
      BufferedWriter value_writer(copy_kernels_, stream_);
      BufferedWriter index_writer(copy_kernels_, stream_);
      grid_.for_each(begin, end, [&](const Box& windows) {
        const std::optional<Sink> sink = direct_sink(launch, windows);
        const Winners winners = finder_.find(launch.input(0), windows, scratch, sink);
        if (sink) return;
        if (kernels.key_bytes == size_of(finder_.search().pooling().dtype)) {
          values_->copy(launch.output(0), windows, winners.keys, value_writer);
        } else {
          values_->write(launch.output(0), windows, buffer, value_writer,
                         [&](int64_t first, int64_t count, std::byte* to) {
                           kernels.keys_to_values(winners.keys + first * kernels.key_bytes, to, count);
                         });
        }
        if (!indices_) return;
        indices_->write(launch.output(1), windows, buffer, index_writer,
                        [&](int64_t first, int64_t count, std::byte* to) {
                          write_indices(winners, windows, {first, count}, to);
                        });
      });
    });
  }

  int64_t workspace_bytes() const override { return workers_ * worker_bytes_; }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {figure("windows per tile", extent_),
            {"tiles", {grid_.boxes()}},
            {"threads", {workers_}},
            {"an axis at a time", {finder_.search().is_separable() ? 1 : 0}},
            {"streaming stores", {values_->streams() ? 1 : 0}}};
  }

 private:
  /// The outputs themselves, if the last pass can write them: its stores then overlap its arithmetic.
  std::optional<Sink> direct_sink(const Launch& launch, const Box& windows) const {
    const int64_t run = direct_ ? finder_.exact_run(extent_of(windows)) : 0;
    if (run == 0) return std::nullopt;
    const Search& search = finder_.search();
    const Sink sink{{values_->corner(launch.output(0), windows),
                     indices_ ? indices_->corner(launch.output(1), windows) : nullptr},
                    index_bytes_ > search.index_bytes(),
                    values_->streams()};
    const auto is_aligned = [&](const std::byte* address) {
      return bytes_to_line_start(address) % (search.lanes() * search.kernels().key_bytes) == 0;
    };
    if (sink.streams && !(run % search.lanes() == 0 && is_aligned(sink.keys) && is_aligned(sink.indices)))
      return std::nullopt;
    return sink;
  }

  /// Counts some of a box's winners from the caller's base.
  void write_indices(Winners winners, const Box& windows, Range some, std::byte* to) const {
    const Search& search = finder_.search();
    const IndexSteps steps = search.pooling().steps;
    const bool planar = search.order() == Order::planar;
    const int64_t first = windows[kImage].first * steps.image + windows[kChannel].first * steps.channel;
    const int64_t channels = windows[kChannel].count;
    // The winners of one plane, or of one pixel, follow one rule.
    const int64_t period = steps.channel == 0 ? some.end()
                           : planar           ? cells_in(extent_of(windows)) / channels
                                              : channels;
    for (int64_t at = some.first, count = 0; at < some.end(); at += count) {
      count = std::min(period - at % period, some.end() - at);
      const IndexMap map{first + (planar ? at / period : at % period) * steps.channel, planar ? 0 : steps.channel,
                         steps.cell};
      map_indices_(winners.indices + at * search.index_bytes(), to + (at - some.first) * index_bytes_, count, map);
    }
  }

  const CopyKernels& copy_kernels_;
  PoolIndex extent_;
  Finder finder_;
  BoxGrid grid_;
  std::optional<BoxWriter> values_;
  std::optional<BoxWriter> indices_;
  IndexKernelTable::MapIndices map_indices_ = nullptr;
  int64_t index_bytes_;
  int64_t worker_bytes_;
  int workers_;
  bool stream_;
  bool direct_;  ///< The outputs hold winners as the kernels make them.
};

class SplitMaxPool final : public Kernel {
 public:
  SplitMaxPool(const MaxPoolProblem& problem, const Target& target)
      : problem_(problem), finder_(problem, problem.x, target) {
    if (problem.index_dtype)
      map_indices_ =
          kernels_for<IndexKernelTable>(target).map_indices(sizeof(int64_t), size_of(*problem.index_dtype));
  }

  void run(const Launch& launch) const override {
    const auto [values, indices] = finder_.find(launch.input(0), launch);
    const int64_t size = size_of(problem_.dtype);
    const IndexSteps steps = problem_.steps;
    for (int64_t i = 0; i < bytes_of(problem_, &WindowAxis::windows, 1); ++i) {
      const PoolIndex window = unravel(i, each_axis(problem_, &WindowAxis::windows));
      std::memcpy(launch.output(0) + dot(window, problem_.y), values + i * size, size);
      if (map_indices_ == nullptr) continue;
      map_indices_(indices + i * sizeof(int64_t), launch.output(1) + dot(window, problem_.indices), 1,
                   {dot(window, {steps.image, steps.channel}), 0, steps.cell});
    }
  }

  int64_t workspace_bytes() const override { return finder_.workspace_bytes(); }

  int threads() const override { return finder_.workers(); }

  Tiling tiling() const override { return {{"parts per window", {finder_.parts()}}, {"threads", {threads()}}}; }

 private:
  MaxPoolProblem problem_;
  SplitFinder finder_;
  IndexKernelTable::MapIndices map_indices_ = nullptr;
};

Search search_of(const MaxPoolProblem& problem, Method method, const Target& target) {
  return {problem, problem.x, problem.y, problem.index_dtype.has_value(), method, target};
}

template <Method method>
Verdict consider(const MaxPoolProblem& problem, const Target& target) {
  return consider_search(search_of(problem, method, target), target, choose_windows);
}

template <Method method>
std::unique_ptr<Kernel> build(const MaxPoolProblem& problem, const Target& target) {
  return std::make_unique<MaxPool>(problem, search_of(problem, method, target), target);
}

constexpr auto kStrategies = std::to_array<Strategy<MaxPoolProblem>>({
    {"channels", consider<Method::channels>, build<Method::channels>},
    {"small_windows", consider<Method::rows>, build<Method::rows>},
    {"split_windows", SplitFinder::consider<MaxPoolProblem>, build_as<SplitMaxPool, MaxPoolProblem>},
    {"sliding_windows", consider_sliding, build_sliding},
    {"big_windows", takes_anything<MaxPoolProblem>, build<Method::scan>},
});

}  // namespace

template <>
Strategies<MaxPoolProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
