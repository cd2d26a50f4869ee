// Each result as the dot product of its filter and its window, where that lies in x, with adjacent terms in the
// lanes. It is for few output channels and windows that hardly overlap, as in a decimating filter or the last layer
// of a classifier: each cell is then used so seldom that staging it would take longer than multiplying it.
#include <numeric>

#include "backends/cpu/conv/dot_kernels.h"
#include "backends/cpu/conv/indirection.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/result_tiles.h"
#include "backends/cpu/conv/write_back.h"
#include "backends/cpu/gemm/k_blocks.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

/// A window's axes are the spatial ones, and then the input channels.
constexpr std::size_t kChannels = kSpatialAxes;
using PerAxis = std::array<int64_t, kSpatialAxes + 1>;

/// The part of a filter whose cells are inside x.
using Taps = std::array<Range, kSpatialAxes>;

struct Window {
  explicit Window(const ConvProblem& problem) : bytes(size_of(problem.dtype)) {
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      const WindowAxis& axis = problem.axes[i];
      lengths[i] = axis.kernel;
      cell_strides[i] = axis.most_taps() > 1 ? problem.x.cell[i] * axis.dilation : 0;
    }
    lengths[kChannels] = problem.in_channels;
    cell_strides[kChannels] = problem.x.channel;

    // A packed filter lies in the order of x, so that the two share their runs.
    std::array<std::size_t, kSpatialAxes + 1> order;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) {
      return std::tuple(cell_strides[i] != bytes, std::abs(cell_strides[i]), i);
    });
    int64_t stride = bytes;
    for (const std::size_t i : order) packed_strides[i] = std::exchange(stride, stride * lengths[i]);
  }

  /// Returns how many terms are adjacent in both x and the packed filter, and leaves the axes of those runs.
  int64_t cut_into_runs(const Taps& taps, BoxAxes& runs) const {
    runs.add(lengths[kChannels], packed_strides[kChannels], cell_strides[kChannels]);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) runs.add(taps[i].count, packed_strides[i], cell_strides[i]);
    const Axis* const inner = runs.find(kOut, bytes);
    return inner != nullptr && inner->stride[kIn] == bytes ? runs.take(inner).length : 1;
  }

  int64_t bytes;  ///< Of an element.
  PerAxis lengths{};
  PerAxis cell_strides{};
  PerAxis packed_strides{};
};

/// Enough results to share the listing of their runs, but few enough to give every core some tiles.
Extents dot_tile(const ConvProblem& problem, const Target& target) {
  constexpr int64_t kLeast = 4;  // The rows of the micro-kernel.
  constexpr int64_t kMostChannels = 64;
  constexpr int64_t kTilesPerCore = 4;
  const int64_t results =
      problem.images * problem.groups * problem.out_length(0) * problem.out_length(1) * problem.out_length(2);
  Extents tile{.channels = std::min(problem.out_channels, kMostChannels)};
  // Short sums need many results to share the cost of starting a tile. Their rows and sums stay in the first cache.
  const int64_t most = target.l1_bytes / (int64_t{sizeof(IndirectRow)} + tile.channels * size_of(problem.sums()));
  int64_t room = std::max(round_down(std::min(results / (kTilesPerCore * target.cores), most), kLeast), kLeast);
  for (std::size_t i = kSpatialAxes; i-- > 0; room /= tile.cells[i])
    tile.cells[i] = std::min(problem.out_length(i), room);
  tile.images = std::min(problem.images, room);
  return tile;
}

SumsLayout dense_layout(const Extents& tile, int64_t lanes) {
  SumsLayout layout{Lanes::channels, {.channel = 1}};
  int64_t size = tile.channels;
  for (std::size_t i = kSpatialAxes; i-- > 0;) layout.strides.cell[i] = std::exchange(size, size * tile.cells[i]);
  layout.strides.image = size;
  layout.elements = round_up(size * tile.images, lanes);
  return layout;
}

class DotProductConv final : public Kernel {
 public:
  DotProductConv(const ConvProblem& problem, const Target& target)
      : problem_(problem),
        window_(problem),
        sum_bytes_(size_of(problem.sums())),
        lanes_(target.vector_bytes() / sum_bytes_),
        filter_bytes_(problem.in_channels * problem.taps() * window_.bytes),
        tile_(dot_tile(problem, target)),
        grid_(grid_of_results(problem, tile_)),
        layout_(dense_layout(tile_, lanes_)),
        write_back_(problem, layout_, tile_, target, arena_),
        // At the edges of x, runs may be too short to fill more than one lane.
        long_sums_(problem.in_channels * problem.taps() * kMaxKc / kChunkVectors, problem.sums(),
                   layout_.elements * sum_bytes_, target, arena_),
        sums_at_(arena_.add(layout_.elements * sum_bytes_)),
        rows_at_(arena_.add(layout_.elements / tile_.channels * int64_t{sizeof(IndirectRow)})),
        multiply_(kernels_for<DotKernels>(target).find(problem.dtype)),
        mover_(window_.bytes, target),
        ahead_(exceeds_last_cache(problem, target) ? kBytesAhead : 0) {
    const double cost = static_cast<double>(grid_.tiles()) * static_cast<double>(layout_.elements) *
                        static_cast<double>(filter_bytes_);
    workers_ = plan_workers(target, grid_.tiles(), static_cast<int64_t>(std::min(cost, double{kMaxBytes})));
  }

  int64_t packed_bytes() const override {
    return memory_product(problem_.groups * problem_.out_channels, filter_bytes_);
  }
  std::string packed_form() const override { return concat("filters ", Dims(window_.packed_strides)); }

  void pack(const std::byte* weight, std::byte* packed, const Launch& /*launch*/) const override {
    BoxAxes axes;
    axes.add(problem_.groups, problem_.out_channels * filter_bytes_, problem_.weight.group)
        .add(problem_.out_channels, filter_bytes_, problem_.weight.out)
        .add(problem_.in_channels, window_.packed_strides[kChannels], problem_.weight.in);
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      axes.add(window_.lengths[i], window_.packed_strides[i], problem_.weight.tap[i]);
    mover_.move(axes, weight, packed);
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      for (TileGrid::Cursor tile(grid_, begin); begin++ < end; tile.advance())
        run_tile(results_at(tile), launch.workspace + worker * arena_.bytes(), launch);
    });
  }

  int64_t workspace_bytes() const override { return workers_ * arena_.bytes(); }
  int threads() const override { return workers_; }
  Tiling tiling() const override {
    return {{"tile images", {tile_.images}},
            {"tile channels", {tile_.channels}},
            {"tile cells", {tile_.cells.begin(), tile_.cells.end()}},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}}};
  }

 private:
  /// On Zen 5, prefetching this far ahead saves a sixth for an x in memory, and costs a tenth for one in cache.
  static constexpr int64_t kBytesAhead = 8192;
  /// A chunk holds this many vectors' worth of terms. Runs that end in part of a vector may double them.
  static constexpr int64_t kChunkVectors = kMaxKc / 2;

  /// The taps of a result that meet x, if there are any. The offset moves on to the cell that the first one reads.
  std::optional<Taps> find_window(const Box& box, const Spatial& at, int64_t& offset) const {
    Taps taps;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      const WindowAxis& axis = problem_.axes[i];
      const Range cells = axis.taps(box.cells[i].first + at[i]);
      if (cells.count == 0) return std::nullopt;
      taps[i] = {(cells.first - axis.start(box.cells[i].first + at[i])) / axis.dilation, cells.count};
      offset += cells.first * problem_.x.cell[i];
    }
    return taps;
  }

  /// Results whose windows are cut alike by the edges of x follow each other, and are multiplied together.
  void run_tile(const Box& box, std::byte* scratch, const Launch& launch) const {
    std::byte* const sums = scratch + sums_at_;
    auto* const rows = reinterpret_cast<IndirectRow*>(scratch + rows_at_);
    std::memset(sums, 0, layout_.elements * sum_bytes_);
    long_sums_.start(scratch);
    Taps taps{};
    int64_t row_count = 0;
    for (int64_t image = 0; image < box.images.count; ++image) {
      for_each_index({box.cells[0].count, box.cells[1].count, 1}, [&](Spatial at) {
        for (int64_t count = 0; at[2] < box.cells[2].count; at[2] += count) {
          IndirectRow row{(box.images.first + image) * problem_.x.image + box.groups.first * problem_.x.group,
                          (image * layout_.strides.image + dot(at, layout_.strides.cell)) * sum_bytes_};
          const std::optional<Taps> own = find_window(box, at, row.a);
          const WindowAxis& last = problem_.axes[2];
          const bool is_whole = own && own->back().count == last.kernel;
          count = is_whole ? last.end_of_whole(box.cells[2]) - box.cells[2].first - at[2] : 1;
          if (!own) continue;
          if (*own != taps) multiply(box, std::exchange(taps, *own), std::exchange(row_count, 0), scratch, launch);
          const IndirectRow step{count > 1 ? last.stride * problem_.x.cell[2] : 0,
                                 layout_.strides.cell[2] * sum_bytes_};
          list_evenly(row, step, count, rows + std::exchange(row_count, row_count + count));
        }
      });
    }
    multiply(box, taps, row_count, scratch, launch);
    long_sums_.finish(sums, scratch);
    write_back_.write(box, sums, scratch, launch);
  }

  void multiply(const Box& box, const Taps& taps, int64_t row_count, std::byte* scratch,
                const Launch& launch) const {
    if (row_count == 0) return;
    DotProducts product{
        .cells = launch.input(0),
        .filters = launch.packed + (box.groups.first * problem_.out_channels + box.channels.first) * filter_bytes_,
        .filter_pitch = filter_bytes_,
        .filter_count = box.channels.count,
        .sums = scratch + sums_at_,
        .rows = reinterpret_cast<const IndirectRow*>(scratch + rows_at_),
        .row_count = row_count,
        .runs = nullptr,
        .run_count = 0,
        .ahead = ahead_};
    int64_t terms = problem_.in_channels;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      product.filters += taps[i].first * window_.packed_strides[i];
      terms *= taps[i].count;
    }
    BoxAxes runs;
    const int64_t length = window_.cut_into_runs(taps, runs);
    int64_t chunk = 0;
    const auto multiply_chunk = [&](std::span<const KSegment> some) {
      product.runs = some.data();
      product.run_count = std::ssize(some);
      multiply_(product);
      long_sums_.after_block(chunk++, product.sums, scratch);
    };
    KBlockCutter cutter(terms, window_.bytes, multiply_chunk, kChunkVectors * std::min(length, lanes_));
    runs.for_each([&](const Offsets& at) { cutter.add({at[kIn], at[kOut] / window_.bytes, length}); });
  }

  ConvProblem problem_;
  Window window_;
  int64_t sum_bytes_;
  int64_t lanes_;
  int64_t filter_bytes_;
  Extents tile_;
  TileGrid grid_;
  SumsLayout layout_;
  Arena arena_;
  WriteBack write_back_;
  LongSums long_sums_;
  int64_t sums_at_;
  int64_t rows_at_;
  DotKernels::Multiply multiply_;
  BoxMover mover_;
  int64_t ahead_;
  int workers_ = 1;
};

}  // namespace

int64_t adjacent_terms(const ConvProblem& problem) {
  Taps taps;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) taps[i] = {0, problem.axes[i].most_taps()};
  BoxAxes runs;
  return Window(problem).cut_into_runs(taps, runs);
}

std::unique_ptr<Kernel> build_dot_products(const ConvProblem& problem, const Target& target) {
  return std::make_unique<DotProductConv>(problem, target);
}

}  // namespace tilewright::cpu
