// Depthwise and narrowly grouped convolutions on planar tensors. The kernels read x where it lies: a mask gives the
// padding beside a row, and the rows above and below a plane are skipped.
#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/conv/result_tiles.h"
#include "backends/cpu/conv/sliding/lines.h"
#include "backends/cpu/conv/sliding/plane_kernels.h"
#include "backends/cpu/conv/sliding/sliding.h"
#include "backends/cpu/conv/sliding/tile_output.h"
#include "backends/cpu/conv/sliding/transposer.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

using Kernels = SlidingPlaneKernels;

constexpr int64_t kSumBytes = sizeof(float);

/// What a block's accumulators hold, and how many taps slide along them.
struct BlockForm {
  BlockForm(const ConvProblem& problem, const PhasedAxes& axes, const Target& target) {
    const Kernels& kernels = kernels_for<Kernels>(target);
    const PhasedAxis& rows = axes[1];
    const int64_t vectors = axes[2].out_length * kSumBytes / target.vector_bytes();
    is_along_row = 2 * rows.out_length < std::min(vectors, kernels.most_rows) || rows.out_length == 1;
    const bool can_share = !is_along_row && rows.out_step == 1 && AxisLines::can_share_cells(rows);
    for (taps = can_share ? std::min(rows.most_taps, Kernels::kMostTaps) : 1; taps > 1; --taps) {
      kernel = kernels.find(problem.dtype, taps, AxisLines::stride_if_shared(rows), axes[2].in_step);
      if (kernel != nullptr && rows.most_taps % taps == 0) return;
    }
    taps = 1;
    kernel = kernels.find(problem.dtype, 1, 1, axes[2].in_step);
  }

  /// With few rows, the accumulators are consecutive vectors of one row instead.
  bool is_along_row;
  int64_t taps;
  Kernels::Run kernel = nullptr;
};

/// The epilogue should find a tile in the first cache.
Extents tile_of(const ConvProblem& problem, int64_t row_unit, int64_t column_unit, const Target& target) {
  constexpr int64_t kTilesPerCore = 4;
  const auto share = [](int64_t length, int64_t unit, int64_t most) {
    return std::min(even_share(ceil_div(length, unit), most / unit) * unit, length);
  };
  const int64_t plane = problem.out_length(1) * problem.out_length(2);
  const int64_t slices = problem.images * problem.out_length(0);
  const int64_t wanted = target.cores > 1 ? ceil_div(kTilesPerCore * target.cores, slices) : 1;
  const int64_t cells =
      std::min(target.l1_bytes / 2 / kSumBytes / problem.out_channels, ceil_div(problem.groups * plane, wanted));
  const int64_t columns =
      share(problem.out_length(2), column_unit, cells / std::min(row_unit, problem.out_length(1)));
  const int64_t rows = share(problem.out_length(1), row_unit, cells / columns);
  return {1, even_share(problem.groups, cells / plane), problem.out_channels, {1, rows, columns}};
}

/// The hardware does not foresee a walk down the rows. On Zen 5, prefetching saves 40% for tensors in memory, and
/// costs 10% for those in the last cache.
bool needs_prefetching(const ConvProblem& problem, const Target& target) {
  const auto elements = [&](int64_t channels, auto length) {
    return problem.images * problem.groups * channels * (problem.*length)(0) * (problem.*length)(1) *
           (problem.*length)(2);
  };
  return elements(problem.in_channels, &ConvProblem::in_length) +
             elements(problem.out_channels, &ConvProblem::out_length) >
         target.l3_bytes / 3 / size_of(problem.dtype);
}

class SlidingPlanes final : public Kernel {
 public:
  SlidingPlanes(const ConvProblem& problem, const PhasedAxes& axes, const Target& target)
      : problem_(problem),
        form_(problem, axes, target),
        lanes_(target.vector_bytes() / kSumBytes),
        block_rows_(kernels_for<Kernels>(target).most_rows),
        filter_bytes_(problem.in_channels * problem.taps() * kSumBytes),
        depths_(axes[0], false, problem.transposed, problem.x.cell[0], tap_bytes(0)),
        rows_(axes[1], form_.taps > 1, problem.transposed, problem.x.cell[1], tap_bytes(1)),
        tile_(form_.is_along_row ? tile_of(problem, rows_.count(), block_rows_ * lanes_, target)
                                 : tile_of(problem, block_rows_ * rows_.count(), 4 * lanes_, target)),
        grid_(grid_of_results(problem, tile_)),
        output_(problem, tile_, {}, target, arena_),
        widen_(cast_between(problem.dtype, DType::f32, target)),
        mover_(size_of(problem.dtype), target),
        workers_(plan_workers(target, grid_.tiles(), sliding_cost_bytes(problem))),
        prefetches_(needs_prefetching(problem, target)) {
    const PhasedAxis& last = axes[2];
    const AxisLines columns(last, false, problem.transposed, size_of(problem.dtype), kSumBytes);
    for (int64_t channel = 0; channel < problem.in_channels; ++channel) {
      for (int64_t tap = 0; tap < columns.taps(0); ++tap) {
        const TapSegment segment = columns.segment(0, tap);
        row_taps_.push_back({segment.x + channel * problem.x.channel,
                             segment.weights + channel * problem.taps() * kSumBytes,
                             segment.x / size_of(problem.dtype), 0});
      }
    }
    for (int64_t line = 0; line < std::min(rows_.count(), problem.out_length(1)); ++line) {
      std::vector<TapSegment>& segments = segments_.emplace_back();
      for (int64_t tap = 0; tap < rows_.taps(line); tap += form_.taps) segments.push_back(rows_.segment(line, tap));
    }
    // With a stride, a vector also loads the cell after its last window's.
    const int64_t first_inner = std::max<int64_t>(ceil_div(-last.least_offset, last.in_step), 0);
    inner_columns_ = {first_inner, (last.in_length - last.least_offset - last.reach) / last.in_step - first_inner};
  }

  int64_t packed_bytes() const override {
    return memory_product(problem_.groups * problem_.out_channels, filter_bytes_);
  }
  std::string packed_form() const override {
    return concat("widened filters ", Dims{tap_bytes(0), tap_bytes(1), tap_bytes(2)});
  }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    const WeightStrides& from = problem_.weight;
    const auto stored = [&](int64_t bytes) { return bytes / kSumBytes * size_of(problem_.dtype); };
    BoxAxes axes;
    axes.add(problem_.groups, stored(problem_.out_channels * filter_bytes_), from.group)
        .add(problem_.out_channels, stored(filter_bytes_), from.out)
        .add(problem_.in_channels, stored(problem_.taps() * kSumBytes), from.in);
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      axes.add(problem_.axes[i].kernel, stored(tap_bytes(i)), from.tap[i]);
    mover_.move(axes, weight, widen_ != nullptr ? launch.workspace : packed);
    if (widen_ != nullptr)
      in_default_float_mode(launch, [&] { widen_(launch.workspace, packed, packed_bytes() / kSumBytes); });
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      for (TileGrid::Cursor tile(grid_, begin); begin < end; ++begin) {
        const Box box = results_at(tile);
        tile.advance();
        run_tile(box, results_at(tile), launch.workspace + worker * arena_.bytes(), launch);
      }
    });
  }

  int64_t workspace_bytes() const override {
    return std::max(workers_ * arena_.bytes(), widen_ != nullptr ? packed_bytes() / 2 : 0);
  }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"tile groups", {tile_.groups}},
            {"tile cells", {tile_.cells.begin(), tile_.cells.end()}},
            {form_.is_along_row ? "block vectors" : "block rows", {block_rows_}},
            {"sliding taps", {form_.taps}},
            {"packed bytes", {packed_bytes()}},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}}};
  }

 private:
  using TapList = std::array<TapColumn, kMaxKc>;

  /// From one tap of a packed filter to the next.
  int64_t tap_bytes(std::size_t axis) const {
    return axis + 1 < kSpatialAxes ? problem_.axes[axis + 1].kernel * tap_bytes(axis + 1) : kSumBytes;
  }

  /// Lists the taps that those steps of a line of rows meet x with, and returns the list's end.
  TapColumn* list_taps(int64_t depth, int64_t line, Range steps, TapColumn* end) const {
    const Range cells = rows_.cells_of(steps, form_.taps);
    depths_.for_each_tap(depth, [&](OuterTap outer) {
      for (const TapSegment& segment : segments_[line]) {
        const std::uint64_t mask = segment.mask_of(cells);
        if (mask == 0) continue;
        const int64_t x = outer.x + segment.x + cells.first * rows_.x_step();
        for (const TapColumn& tap : row_taps_)
          *end++ = {x + tap.x, outer.weights + segment.weights + tap.weights, tap.column, mask};
      }
    });
    return end;
  }

  /// Takes consecutive vectors of one row for a block's rows. They share the masks of the first, so each vector
  /// that reads any padding is a block of its own.
  void run_along_row(PlaneBlock block, std::span<TapColumn> taps) const {
    const Range all = block.columns;
    const int64_t out_offset = block.out_offset;
    block.row_step = lanes_ * problem_.x.cell[2] * (problem_.transposed ? 1 : problem_.axes[2].stride);
    block.out_row_step = lanes_ * block.to.element_bytes;
    const auto run_blocks = [&](int64_t first, int64_t end, int64_t vectors) {
      if (first >= end) return;
      for (TapColumn& tap : taps) tap.mask = (std::uint64_t{1} << vectors) - 1;
      block.rows = vectors;
      block.columns = {first, end - first};
      block.column_step = vectors * lanes_;
      block.out_offset = out_offset + (first - all.first) * block.to.element_bytes;
      form_.kernel(block);
    };
    const int64_t first =
        std::min(all.first + round_up(std::max<int64_t>(inner_columns_.first - all.first, 0), lanes_), all.end());
    const int64_t vectors = std::max<int64_t>(std::min(inner_columns_.end(), all.end()) - first, 0) / lanes_;
    const int64_t whole_end = first + round_down(vectors, block_rows_) * lanes_;
    run_blocks(all.first, first, 1);
    run_blocks(first, whole_end, block_rows_);
    run_blocks(whole_end, first + vectors * lanes_, vectors % block_rows_);
    run_blocks(first + vectors * lanes_, all.end(), 1);
  }

  /// In bytes: from the cells that a tile reads to those of the next, and the same for their results.
  std::pair<int64_t, int64_t> distances(const Box& tile, const Box& next) const {
    const DataStrides& to = output_.strides();
    int64_t x = next.offset(problem_.x) - tile.offset(problem_.x);
    int64_t out = next.offset(to) - tile.offset(to);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      const int64_t results = next.cells[i].first - tile.cells[i].first;
      x += (problem_.transposed ? results / problem_.axes[i].stride : results * problem_.axes[i].stride) *
           problem_.x.cell[i];
      out += results * to.cell[i];
    }
    return {x, out};
  }

  void run_tile(const Box& tile, const Box& next, std::byte* scratch, const Launch& launch) const {
    const DataStrides& to = output_.strides();
    TapList taps;
    const std::pair<int64_t, int64_t> ahead = prefetches_ ? distances(tile, next) : std::pair<int64_t, int64_t>{};
    PlaneBlock block{};
    block.columns = tile.cells[2];
    block.column_step = lanes_;
    block.x = launch.input(0) + tile.offset(problem_.x);
    block.width = problem_.in_length(2);
    block.row_step = rows_.x_step();
    block.group_step = problem_.x.group;
    block.tap_columns = taps.data();
    block.weights = launch.packed + tile.groups.first * problem_.out_channels * filter_bytes_;
    block.tap_step = rows_.weight_step();
    block.filter_bytes = filter_bytes_;
    block.groups = tile.groups.count;
    block.out_channels = problem_.out_channels;
    block.to = output_.begin(tile, scratch, launch);
    block.out_ahead = ahead.second;
    block.out_row_step = rows_.count() * to.cell[1];
    block.out_plane_step = problem_.out_channels > 1 ? to.channel : to.group;
    rows_.for_each_block(
        tile.cells[1], [&](int64_t) { return form_.is_along_row ? 1 : block_rows_; },
        [&](int64_t line, Range steps, int64_t index) {
          TapColumn* const end = list_taps(tile.cells[0].first, line, steps, taps.data());
          block.tap_columns_end = end;
          block.rows = steps.count;
          block.prefetches = prefetches_ && end != taps.data();
          // The last taps read the cells that no block before this one has.
          if (block.prefetches) block.x_ahead = ahead.first + end[-1].x;
          block.out_offset = index * to.cell[1];
          form_.is_along_row ? run_along_row(block, {taps.data(), end}) : form_.kernel(block);
        });
    output_.end(tile, block.to, launch);
  }

  ConvProblem problem_;
  BlockForm form_;
  int64_t lanes_;
  int64_t block_rows_;
  int64_t filter_bytes_;
  AxisLines depths_;
  AxisLines rows_;
  std::vector<std::vector<TapSegment>> segments_;  ///< For each line of rows.
  std::vector<TapColumn> row_taps_;                ///< One row of the filter, for all its input channels.
  Range inner_columns_;                            ///< The results that load no padding.
  Extents tile_;
  TileGrid grid_;
  Arena arena_;
  TileOutput output_;
  ConvertStep widen_;
  BoxMover mover_;
  int workers_;
  bool prefetches_;
};

}  // namespace

Verdict consider_sliding_planes(const ConvProblem& problem, const Target& target) {
  if (const std::string_view obstacle = obstacle_to_sliding(problem); !obstacle.empty())
    return Verdict::cannot(obstacle);
  if (problem.in_channels * problem.taps() > kMaxKc) return Verdict::cannot("the sums are long");
  const int64_t bytes = size_of(problem.dtype);
  const DataStrides& out = problem.results[0].strides;
  if (problem.in_length(2) < 2 || problem.out_length(2) < 2 || problem.x.cell[2] != bytes || out.cell[2] != bytes)
    return Verdict::cannot("a row is not a run of adjacent cells");
  const PhasedAxes axes = phases_of(problem);
  if (axes[2].out_step > 1 || axes[2].in_step > 2) return Verdict::cannot("there is no kernel for the last stride");
  if (!Kernels::has_masked_loads(target.isa, bytes))
    return Verdict::passes("the instruction set has no masked loads for this type");
  // Each load is unaligned, and serves one output channel. On Zen 5 it takes as long as four multiply-adds.
  if (problem.in_channels > 2) return Verdict::passes("staged cells would serve several output channels at once");
  if (problem.groups >= target.vector_bytes() / kSumBytes) {
    // `sliding_staged` is the stronger rival, since the others also multiply the padding.
    const bool can_stage = consider_sliding_staged(problem, target).reason.empty();
    const bool is_line = problem.out_length(1) == 1;
    const int64_t lanes = target.vector_bytes() / kSumBytes;
    const int64_t least_row = !can_stage ? axes[2].in_step * lanes / 4 + 1
                              : is_line  ? kFewestLineVectors * lanes
                                         : lanes / 2 + 1;
    if (problem.out_length(2) < least_row) return Verdict::passes("a row fills too few lanes");
    constexpr int64_t kManyLoads = 25;
    if (problem.taps() / BlockForm(problem, axes, target).taps >=
        (can_stage && is_line ? kFewestTapsToTranspose : kManyLoads))
      return Verdict::passes("the filter is long enough to pay for two transpositions");
  }
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_sliding_planes(const ConvProblem& problem, const Target& target) {
  return std::make_unique<SlidingPlanes>(problem, phases_of(problem), target);
}

}  // namespace tilewright::cpu
