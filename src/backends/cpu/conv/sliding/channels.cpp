// Depthwise and grouped convolutions with channels in the lanes. They have too few products for each cell to pay
// for staging, so where the channels are adjacent the kernels read x as it lies. They always skip the padding.
#include <new>

#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/result_tiles.h"
#include "backends/cpu/conv/sliding/channel_design.h"
#include "backends/cpu/conv/sliding/channel_packer.h"
#include "backends/cpu/conv/sliding/sliding.h"
#include "backends/cpu/conv/sliding/tile_output.h"
#include "backends/cpu/conv/sliding/transposer.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "plan/kernel.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kSumBytes = sizeof(float);

ChannelDesign design_of(const ConvProblem& problem, bool transposes, const Target& target) {
  if (!transposes) return {problem, target};
  ChannelDesign design(with_transposed_x(problem, target), target);
  design.tile = transposed_tile(problem, design, target);
  return design;
}

class SlidingChannels final : public Kernel {
 public:
  SlidingChannels(const ConvProblem& problem, bool transposes, const Target& target)
      : problem_(problem),
        design_(design_of(problem, transposes, target)),
        grid_(grid_of_results(problem, design_.tile, ceil_div(design_.lanes, problem.out_channels))),
        output_(problem, largest_tile(), {design_.lines[0].passes[0].kernel.has_silu, !transposes}, target, arena_),
        packer_(problem, target),
        outer_taps_at_(arena_.add(problem.taps() * int64_t{sizeof(OuterTap)})),
        tap_rows_at_(arena_.add(problem.taps() * int64_t{sizeof(TapRow)})),
        partial_sums_at_(arena_.add(
            kernels_for<SlidingChannelKernels>(target).row_kernel(problem.dtype, design_.feed, 1, 1, 1).results *
            most_panels() * target.vector_bytes())),
        packed_panels_at_(arena_.add(sizeof(Range))),
        panels_at_(arena_.add(memory_product(most_panels(), design_.panel_bytes))),
        packer_scratch_at_(arena_.add(packer_.scratch_bytes())),
        workers_(plan_workers(target, grid_.tiles(), sliding_cost_bytes(problem))),
        pack_workers_(plan_workers(target, packer_.panels(), 4 * packed_bytes())) {
    if (transposes) transposer_.emplace(problem, largest_tile(), output_.element_bytes(), target, arena_);
    for (int64_t i = 0; design_.feed == LaneFeed::permute && i < problem.out_channels + design_.lanes; ++i)
      group_starts_.push_back(static_cast<std::int32_t>(i / problem.out_channels * problem.in_channels));
    for (int64_t i = 0; design_.has_bands() && i < std::min(design_.axes[2].count(), problem.out_length(2)); ++i)
      band_segments_.push_back(design_.axes[2].segment(i, 0));
  }

  int64_t packed_bytes() const override { return packer_.bytes(); }
  std::string packed_form() const override { return "a panel for each vector of channels"; }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    parallel_for(launch, pack_workers_, packer_.panels(), [&](int worker, int64_t begin, int64_t end) {
      packer_.pack(weight, {begin, end - begin}, packed + begin * design_.panel_bytes,
                   launch.workspace + worker * packer_.scratch_bytes());
    });
  }

  void run(const Launch& launch) const override {
    const auto scratch = [&](int worker) { return launch.workspace + worker * arena_.bytes(); };
    for (int worker = 0; worker < workers_; ++worker) new (scratch(worker) + packed_panels_at_) Range;
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      TileGrid::Cursor tile(grid_, begin);
      for (int64_t index = begin; index < end; ++index, tile.advance())
        run_tile(results_at(tile), index == begin && begin > 0, scratch(worker), launch);
    });
  }

  int64_t workspace_bytes() const override {
    return std::max(workers_ * arena_.bytes(), pack_workers_ * packer_.scratch_bytes());
  }

  int64_t table_bytes() const override {
    int64_t bytes = bytes_held(group_starts_);
    for (const ChannelDesign::Line& line : design_.lines) {
      for (const ChannelDesign::Pass& pass : line.passes) bytes += bytes_held(pass.segments);
    }
    return bytes;
  }

  bool reads_unpacked_weight() const override { return true; }
  int threads() const override { return std::max(workers_, pack_workers_); }

  Tiling tiling() const override {
    return {{"tile groups", {design_.tile.groups}},
            {"tile cells", {design_.tile.cells.begin(), design_.tile.cells.end()}},
            {design_.has_bands() ? "band rows" : "block columns", {design_.lines[0].block_results}},
            {"interleaved lines", {design_.axes[2].count()}},
            {"packed bytes", {packed_bytes()}},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}}};
  }

 private:
  /// The last tile takes any groups that would not fill a vector.
  Extents largest_tile() const {
    Extents most = design_.tile;
    most.groups = std::min(most.groups + design_.group_unit, problem_.groups);
    return most;
  }

  const DataStrides& stored_strides() const {
    return transposer_ ? transposer_->result_strides() : output_.strides();
  }

  int64_t most_panels() const { return ceil_div(largest_tile().groups * problem_.out_channels, design_.lanes); }

  /// Unless the plan holds them, each worker packs the panels for itself. That saves a parallel step, and no core
  /// waits for lines that another has just written.
  const std::byte* panels_of(Range channels, std::byte* scratch, const Launch& launch) const {
    const Range panels{channels.first / design_.lanes, ceil_div(channels.count, design_.lanes)};
    if (launch.packed != nullptr) return launch.packed + panels.first * design_.panel_bytes;
    Range& packed = *std::launder(reinterpret_cast<Range*>(scratch + packed_panels_at_));
    if (std::exchange(packed, panels) != panels)
      packer_.pack(launch.input(1), panels, scratch + panels_at_, scratch + packer_scratch_at_);
    return scratch + panels_at_;
  }

  /// Computes those steps of a line, in as many calls as its sums need.
  void run_block(ChannelBlock& block, const ChannelDesign::Line& line, Range steps,
                 std::span<const OuterTap> outer_taps, TapRow* list) const {
    block.results = steps.count;
    block.resumes = false;
    for (const ChannelDesign::Pass& pass : line.passes) {
      const Range cells = design_.axes[design_.block_axis].cells_of(steps, pass.taps);
      TapRow* end = list;
      for (const TapSegment& segment : pass.segments) {
        const std::uint64_t mask = segment.mask_of(cells);
        const int64_t x = segment.x + cells.first * block.cell_step;
        for (const OuterTap& outer : outer_taps) *end++ = {x + outer.x, segment.weights + outer.weights, mask};
      }
      block.tap_rows_end = list;
      do {
        block.tap_rows = block.tap_rows_end;
        block.tap_rows_end += std::min<int64_t>(pass.most_tap_rows, end - block.tap_rows);
        block.suspends = block.tap_rows_end != end || &pass != &line.passes.back();
        pass.kernel.run(block);
        block.resumes = true;
      } while (block.tap_rows_end != end);
    }
  }

  /// Computes all the tile's blocks that start at that offset on the other axes.
  void run_blocks(ChannelBlock& block, const Box& tile, int64_t offset, std::span<const OuterTap> outer_taps,
                  std::byte* scratch) const {
    const std::size_t axis = design_.block_axis;
    design_.axes[axis].for_each_block(
        tile.cells[axis], [&](int64_t line) { return design_.lines[line].block_results; },
        [&](int64_t line, Range steps, int64_t index) {
          block.out_offset = offset + index * stored_strides().cell[axis];
          run_block(block, design_.lines[line], steps, outer_taps,
                    reinterpret_cast<TapRow*>(scratch + tap_rows_at_));
          block.follows_other_core = false;
        });
  }

  void run_rows(ChannelBlock& block, const Box& tile, std::byte* scratch) const {
    auto* const outer_taps = reinterpret_cast<OuterTap*>(scratch + outer_taps_at_);
    for (int64_t row = 0; row < tile.cells[1].count; ++row) {
      OuterTap* end = outer_taps;
      design_.axes[0].for_each_tap(tile.cells[0].first, [&](OuterTap outer) {
        design_.axes[1].for_each_tap(tile.cells[1].first + row, [&](OuterTap inner) {
          *end++ = {outer.x + inner.x, outer.weights + inner.weights};
        });
      });
      run_blocks(block, tile, row * stored_strides().cell[1], {outer_taps, end}, scratch);
    }
  }

  void run_bands(ChannelBlock& block, const Box& tile, std::byte* scratch) const {
    auto* const outer_taps = reinterpret_cast<OuterTap*>(scratch + outer_taps_at_);
    const AxisLines& columns = design_.axes[2];
    block.x_advance = columns.x_step();
    block.out_advance = columns.count() * stored_strides().cell[2];
    columns.for_each_block(
        tile.cells[2], [&](int64_t) { return tile.cells[2].count; },
        [&](int64_t line, Range steps, int64_t index) {
          const TapSegment& segment = band_segments_[line];
          const Range cells = columns.cells_of(steps, problem_.axes[2].kernel);
          OuterTap* end = outer_taps;
          design_.axes[0].for_each_tap(tile.cells[0].first, [&](OuterTap tap) {
            *end++ = {tap.x + segment.x + cells.first * block.x_advance, tap.weights + segment.weights};
          });
          block.steps = steps.count;
          block.cells_inside = end != outer_taps ? segment.inside_of(cells) : Range{};
          run_blocks(block, tile, index * stored_strides().cell[2], {outer_taps, end}, scratch);
        });
  }

  void run_tile(const Box& tile, bool follows_other_core, std::byte* scratch, const Launch& launch) const {
    const AxisLines& axis = design_.axes[design_.block_axis];
    ChannelBlock block{};
    block.x = transposer_ ? transposer_->read(tile, launch.input(0), scratch)
                          : launch.input(0) + tile.images.first * problem_.x.image;
    block.cell_step = axis.x_step();
    block.tap_step = axis.weight_step();
    block.channels = {tile.groups.first * problem_.out_channels, tile.groups.count * problem_.out_channels};
    block.weights = panels_of(block.channels, scratch, launch);
    block.panel_bytes = design_.panel_bytes;
    block.channel_step = problem_.taps() * design_.lanes * kSumBytes;
    block.in_channels = problem_.in_channels;
    block.out_channels = problem_.out_channels;
    block.groups = problem_.groups;
    block.group_starts = group_starts_.data();
    const Destination destination = output_.begin(tile, scratch, launch);
    block.to = destination;
    if (transposer_) block.to.out = transposer_->results(scratch);
    block.out_step = axis.count() * stored_strides().cell[design_.block_axis];
    block.partial_sums = reinterpret_cast<float*>(scratch + partial_sums_at_);
    block.follows_other_core = follows_other_core && !transposer_;
    design_.has_bands() ? run_bands(block, tile, scratch) : run_rows(block, tile, scratch);
    if (transposer_) transposer_->write(tile, scratch, destination.out, output_.strides());
    output_.end(tile, destination, launch);
  }

  ConvProblem problem_;
  ChannelDesign design_;
  TileGrid grid_;
  Arena arena_;
  TileOutput output_;
  ChannelPacker packer_;
  std::optional<Transposer> transposer_;
  // In the scratch memory.
  int64_t outer_taps_at_;
  int64_t tap_rows_at_;
  int64_t partial_sums_at_;
  int64_t packed_panels_at_;  ///< The Range of those that lie at panels_at_.
  int64_t panels_at_;
  int64_t packer_scratch_at_;
  int workers_;
  int pack_workers_;
  std::vector<std::int32_t> group_starts_;
  std::vector<TapSegment> band_segments_;  ///< For each line of the last axis.
};

/// Whatever the layout.
Verdict consider_channel_kernels(const ConvProblem& problem, const Target& target) {
  // The parts of a sum are added up without compensation, so there must be few.
  constexpr int64_t kMostTerms = 16 * kMaxKc;
  // A row of three taps must fit one part.
  constexpr int64_t kMostChannels = kMaxKc / 3;
  if (const std::string_view obstacle = obstacle_to_sliding(problem); !obstacle.empty())
    return Verdict::cannot(obstacle);
  if (problem.in_channels > kMostChannels || problem.in_channels * problem.taps() > kMostTerms)
    return Verdict::cannot("the sums are long");
  const int64_t lanes = target.vector_bytes() / kSumBytes;
  if (problem.groups * problem.out_channels < lanes) return Verdict::cannot("the channels do not fill a vector");
  if (!feed_for(problem, lanes)) return Verdict::cannot("no kernel gathers such groups into a vector");
  // Wide groups multiply as fast here as in a GEMM, but Winograd's method saves more, unless the planes are tiny.
  constexpr int64_t kLeastPlane = 100;
  if (problem.out_channels >= 2 * lanes && problem.out_length(1) * problem.out_length(2) >= kLeastPlane &&
      consider_winograd(problem, target).reason.empty())
    return Verdict::passes("the groups are wide enough for Winograd's method");
  return Verdict::takes();
}

}  // namespace

Verdict consider_sliding_channels(const ConvProblem& problem, const Target& target) {
  const Verdict verdict = consider_channel_kernels(problem, target);
  if (!verdict.applies) return verdict;
  const auto is_one_run = [bytes = size_of(problem.dtype)](const DataStrides& strides, int64_t channels) {
    return strides.group == channels * bytes && (channels == 1 || strides.channel == bytes);
  };
  if (!is_one_run(problem.x, problem.in_channels) || !is_one_run(problem.results[0].strides, problem.out_channels))
    return Verdict::cannot("the channels are not adjacent");
  return verdict;
}

std::unique_ptr<Kernel> build_sliding_channels(const ConvProblem& problem, const Target& target) {
  return std::make_unique<SlidingChannels>(problem, false, target);
}

Verdict consider_sliding_staged(const ConvProblem& problem, const Target& target) {
  const Verdict verdict = consider_channel_kernels(problem, target);
  return verdict.applies ? consider_transposing(problem, target) : verdict;
}

std::unique_ptr<Kernel> build_sliding_staged(const ConvProblem& problem, const Target& target) {
  return std::make_unique<SlidingChannels>(problem, true, target);
}

}  // namespace tilewright::cpu
