#include "backends/cpu/strategies.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "backends/cpu/buffered_writer.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/take/kernels.h"

namespace tilewright::cpu {
namespace {

/// Tiles that take up to `count` of the innermost axes, and have at most `cells` cells. Axes of length 1 make up a
/// lack of axes.
TileGrid innermost_grid(Axes axes, std::size_t count, int64_t cells) {
  if (axes.size() < count) axes.insert(axes.begin(), count - axes.size(), Axis{});
  Lengths tile = innermost_tile(axes, cells);
  std::fill_n(tile.begin(), tile.size() - count, 1);
  return {std::move(axes), std::move(tile), {}};
}

/// The problem's axes, and the run as an axis of bytes, so that a long one can be cut like any other.
Axes with_bytes(const TakeProblem& problem) {
  Axes axes = problem.axes;
  axes.push_back({problem.run_bytes, {1, 1, 0}});
  return axes;
}

/// Checks all the indices, and then gathers the result a tile at a time, in its memory order.
class GatheredRuns final : public Kernel {
 public:
  GatheredRuns(const TakeProblem& problem, const Target& target)
      : problem_(problem),
        loops_(problem.index_type == DType::i32 ? kernels_for<TakeKernels>(target).for_i32
                                                : kernels_for<TakeKernels>(target).for_i64),
        copy_kernels_(kernels_for<CopyKernels>(target)),
        stream_(should_stream(target, bytes_touched(problem)) && even_stride(with_bytes(problem), kOut) == 1),
        grid_(
            innermost_grid(with_bytes(problem), kTileAxes, stream_ ? BufferedWriter::kCapacity : target.l1_bytes)),
        index_grid_(innermost_grid(simplified(problem.index_axes), 1, target.l1_bytes / 8)),
        index_stride_(index_grid_.shape(0).back().stride[0]),
        // Long runs move three times as fast as most kernels' bytes.
        workers_(plan_workers(target, grid_.tiles(), bytes_touched(problem) / 3 + cost_of_finding(problem))),
        // In a short call, whose parts stay in their workers' own caches, a worker that takes over a tile from
        // another slows them both: by up to a third on Zen 5.
        tiles_per_task_((bytes_touched(problem) + cost_of_finding(problem)) / workers_ <= target.l2_bytes
                            ? ceil_div(grid_.tiles(), workers_)
                            : 1),
        checkers_(
            plan_workers(target, index_grid_.tiles(), volume(problem.index_axes) * size_of(problem.index_type))) {
    for (std::size_t shape = 0; shape < grid_.shapes(); ++shape)
      tiles_.push_back(describe(grid_.shape(shape), target));
  }

  void run(const Launch& launch) const override {
    const std::byte* const x = launch.input(0);
    const std::byte* const indices = launch.input(1);
    std::byte* const y = launch.output(0);
    if (!indices_are_in_range(launch)) problem_.check_indices(indices);
    if (grid_.tiles() == 1 && !stream_) return loops_.gather(tiles_[0], x, indices, y);
    const int64_t tasks = ceil_div(grid_.tiles(), tiles_per_task_);
    // The workers get the addresses by value, as the launch lies in another core's cache.
    parallel_for(launch, workers_, tasks, [=, this](int /*worker*/, int64_t first_task, int64_t end_task) {
      const int64_t begin = first_task * tiles_per_task_;
      const int64_t end = std::min(end_task * tiles_per_task_, grid_.tiles());
      BufferedWriter writer(copy_kernels_, stream_);
      TileGrid::Cursor cursor(grid_, begin);
      for (int64_t number = begin; number < end; ++number, cursor.advance()) {
        const Offsets& at = cursor.origin();
        const Gather& tile = tiles_[cursor.shape()];
        std::byte* const out = y + at[kOut];
        loops_.gather(tile, x + at[kIn], indices + at[kIndices], stream_ ? writer.open(out) : out);
        const auto& [outer, middle, inner] = tile.cells;
        if (stream_) writer.close(outer.length * middle.length * inner.length * tile.run_bytes);
      }
    });
  }

  int threads() const override { return std::max(workers_, checkers_); }

  Tiling tiling() const override {
    return {{"tile", grid_.tile()},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}},
            {"streaming stores", {stream_ ? 1 : 0}}};
  }

 private:
  /// A Slab's three, and the bytes of a run.
  static constexpr std::size_t kTileAxes = 4;

  /// The result, and as much of x as it can come from.
  static int64_t bytes_touched(const TakeProblem& problem) {
    const int64_t written = volume(problem.axes) * problem.run_bytes;
    const int64_t indices = volume(problem.index_axes);
    return written + written / indices * std::min(indices, problem.length);
  }

  /// Finding a run takes about as long as moving 32 bytes.
  static int64_t cost_of_finding(const TakeProblem& problem) {
    return std::min(volume(problem.axes), kMaxBytes / 32) * 32;
  }

  Gather describe(const Axes& tile, const Target& target) const {
    const std::span<const Axis> last = std::span(tile).last(kTileAxes);
    Slab cells{last[0], last[1], last[2]};
    // A loop of a few steps costs more to start than to run, so a longer one goes inside it.
    constexpr int64_t kShortLoop = 8;
    for (Axis* other : {&cells.middle, &cells.outer}) {
      if (cells.inner.length < kShortLoop && other->length > cells.inner.length) std::swap(cells.inner, *other);
    }
    Gather gather{cells, last[3].length, problem_.length, problem_.step, {}};
    // Indices that are dense along a short axis read most of its cache lines, in an order that no prefetcher
    // follows. Fetching them ahead halved the time on Zen 5 for an x that does not stay in cache, and added to it
    // otherwise.
    const int64_t row_bytes = problem_.length * problem_.step;
    const bool reads_most = row_bytes > 0 && row_bytes / kLineBytes <= cells.inner.length;
    if (reads_most && problem_.step < kLineBytes && cells.middle.stride[kIn] != 0 && row_bytes < target.l1_bytes &&
        volume(problem_.axes) / cells.inner.length > target.l3_bytes / 2 / row_bytes)
      gather.ahead = {2 * cells.middle.stride[kIn], row_bytes};
    return gather;
  }

  bool indices_are_in_range(const Launch& launch) const {
    if (index_grid_.tiles() == 1)
      return loops_.in_range(launch.input(1), index_grid_.tile().back(), index_stride_, problem_.length);
    std::atomic<bool> in_range = true;
    parallel_for(launch, checkers_, index_grid_.tiles(), [&](int /*worker*/, int64_t begin, int64_t end) {
      TileGrid::Cursor cursor(index_grid_, begin);
      for (int64_t number = begin; number < end; ++number, cursor.advance()) {
        const int64_t count = cursor.along(index_grid_.tile().size() - 1).count;
        if (!loops_.in_range(launch.input(1) + cursor.origin()[0], count, index_stride_, problem_.length))
          in_range = false;
      }
    });
    return in_range;
  }

  TakeProblem problem_;
  const TakeKernels::Loops& loops_;
  const CopyKernels& copy_kernels_;
  bool stream_;
  TileGrid grid_;
  TileGrid index_grid_;
  int64_t index_stride_;
  int workers_;
  int64_t tiles_per_task_;
  int checkers_;
  std::vector<Gather> tiles_;  ///< One for each shape of tile.
};

constexpr auto kStrategies = std::to_array<Strategy<TakeProblem>>({
    {"runs", takes_anything<TakeProblem>, build_as<GatheredRuns, TakeProblem>},
});

}  // namespace

template <>
Strategies<TakeProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
