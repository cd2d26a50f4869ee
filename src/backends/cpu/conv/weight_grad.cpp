// The weight's gradient on the forward micro-kernels: a row is a tap of an input channel, the terms are positions,
// and a staged tile of the gradient is the panel. Here the tiles do decide the order of sums, so none depends on
// the cores.
#include <bit>

#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/panels.h"
#include "backends/cpu/conv/stager.h"
#include "backends/cpu/gemm/k_blocks.h"
#include "backends/cpu/parallel.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

/// The part of the weight that a task sums.
struct Block {
  int64_t groups;
  int64_t out_channels;
  int64_t in_channels;
};

/// The size of each of the parts, once there is at least one more of them.
int64_t cut_finer(int64_t length, int64_t size, int64_t unit = 1) {
  const int64_t units = ceil_div(length, unit);
  return ceil_div(units, ceil_div(units, std::max<int64_t>(ceil_div(size, unit) * 2 / 3, 1))) * unit;
}

/// x is staged once for each block of output channels, and the gradient for each of input channels: both should be
/// many.
Block choose_block(const Convolution& problem, Lanes order, const Panels& panels, const Target& target) {
  const bool by_group = order == Lanes::groups;
  // Enough to read whole runs of channels-last memory.
  const int64_t groups = by_group ? std::min(round_up(problem.groups, panels.width), 256 / panels.lane_bytes) : 1;
  const int64_t unit = by_group ? 1 : panels.width;
  Block block{groups, round_up(problem.out_channels, unit), problem.in_channels};
  const auto taps = static_cast<double>(problem.taps());
  while (block.out_channels > unit || block.in_channels > 1) {
    const double sums =
        static_cast<double>(block.out_channels * groups) * static_cast<double>(block.in_channels) * taps;
    if (sums * static_cast<double>(panels.lane_bytes) <= static_cast<double>(target.l2_bytes) * 0.45) break;
    if (block.out_channels > unit && block.out_channels >= block.in_channels) {
      block.out_channels = cut_finer(problem.out_channels, block.out_channels, unit);
    } else {
      block.in_channels = cut_finer(problem.in_channels, block.in_channels);
    }
  }
  return block;
}

Extents choose_positions(const Convolution& problem, const PhasedAxes& axes, Lanes order, const Block& block,
                         const Panels& panels, const Target& target) {
  Extents tile{std::max<int64_t>(problem.images, 1),
               block.groups,
               block.in_channels,
               {problem.out_length(0), problem.out_length(1), problem.out_length(2)}};
  const int64_t grad_lanes = order == Lanes::groups ? block.groups * block.out_channels : panels.width;
  const auto fits = [&] {
    const StagedAxes staged = staged_axes(axes, tile.cells, order == Lanes::groups ? order : Lanes::positions);
    auto cells = static_cast<double>(tile.groups * tile.channels);
    auto grads = static_cast<double>(grad_lanes);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      cells *= static_cast<double>(staged[i].strands) * static_cast<double>(staged[i].slots(tile.cells[i]));
      grads *= static_cast<double>(tile.cells[i]);
    }
    return (cells + grads) * static_cast<double>(tile.images * panels.lane_bytes) <=
           static_cast<double>(target.l2_bytes) * 0.35;
  };
  while (tile.images > 1 && !fits()) tile.images = cut_finer(problem.images, tile.images);
  // Rows stay whole while they can.
  while (tile.cells != Spatial{1, 1, 1} && !fits()) {
    const std::size_t axis = tile.cells[0] > tile.cells[1] ? 0 : tile.cells[1] > 1 ? 1 : 2;
    tile.cells[axis] = cut_finer(problem.out_length(axis), tile.cells[axis]);
  }
  return tile;
}

class WeightGrad final : public Kernel {
 public:
  WeightGrad(const WeightGradProblem& problem, Lanes order, const Target& target)
      : problem_(problem),
        by_group_(order == Lanes::groups),
        arithmetic_(problem, 0, false, target),
        panels_(panels_of(problem, order, arithmetic_, target)),
        axes_{as_one_phase(problem.axes[0]), as_one_phase(problem.axes[1]), as_one_phase(problem.axes[2])},
        block_(choose_block(problem, order, panels_, target)),
        tile_(choose_positions(problem, axes_, order, block_, panels_, target)),
        blocks_({{problem.groups}, {problem.out_channels}, {problem.in_channels}},
                {block_.groups, block_.out_channels, block_.in_channels}, {}),
        tiles_({{std::max<int64_t>(problem.images, 1)},
                {problem.out_length(0)},
                {problem.out_length(1)},
                {problem.out_length(2)}},
               {tile_.images, tile_.cells[0], tile_.cells[1], tile_.cells[2]}, {}),
        x_(problem.x, axes_, tile_, by_group_ ? order : Lanes::positions, block_.groups, arithmetic_, target,
           arena_),
        grad_(problem.grad, {pointwise(0), pointwise(1), pointwise(2)},
              {tile_.images, block_.groups, block_.out_channels, tile_.cells}, order,
              by_group_ ? block_.groups : panels_.width, arithmetic_, target, arena_),
        lookahead_room_(2 * arena_.bytes(), target, arena_),
        row_bytes_(spread_pitch(block_.groups * block_.out_channels * panels_.lane_bytes)),
        block_bytes_(
            round_up(memory_product(block_.in_channels * problem.taps(), row_bytes_), kWorkspaceAlignment)),
        parts_(choose_parts(target)),
        long_sums_(most_chunks() * kMaxKc, arithmetic_.sums, block_bytes_, target, arena_),
        sums_at_(arena_.add(parts_ > 1 ? 0 : block_bytes_)),
        narrow_(cast_between(arithmetic_.sums, problem.dtype, target)),
        narrowed_at_(arena_.add(narrow_ != nullptr ? block_bytes_ / 2 : 0)),
        workers_(plan_workers(target, blocks_.tiles() * parts_, cost_bytes())),
        multiply_(by_group_
                      ? kernels_for<MicroKernels>(target).lane_wise(arithmetic_.type)
                      : kernels_for<MicroKernels>(target).gemm(arithmetic_.type, panels_.width / panels_.unit)),
        add_(kernels_for<MicroKernels>(target).add(arithmetic_.sums)),
        mover_(arithmetic_.stored_bytes, target) {
    for_each_phase(x_.axes(), [&](const Phases& phases) {
      for (int64_t channel = 0; channel < block_.in_channels; ++channel) {
        for_each_index(taps_of(phases), [&](const Spatial& tap) {
          rows_.push_back(
              {x_.offset(phases, tap) + channel * x_.strides().channel, std::ssize(rows_) * row_bytes_});
        });
      }
    });
  }

  void run(const Launch& launch) const override {
    const auto scratch = [&](int worker) { return launch.workspace + worker * arena_.bytes(); };
    const auto part_sums = [&](int64_t block, int64_t part) {
      return scratch(workers_) + (block * parts_ + part) * block_bytes_;
    };
    parallel_for(launch, workers_, blocks_.tiles() * parts_, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / blocks_.tiles();
        const TileGrid::Cursor block(blocks_, task % blocks_.tiles());
        std::byte* const sums = parts_ > 1 ? part_sums(task % blocks_.tiles(), part) : scratch(worker) + sums_at_;
        sum_part(block, part, sums, scratch(worker), launch);
        if (parts_ == 1) write(block, sums, scratch(worker), launch);
      }
    });
    if (parts_ == 1) return;
    parallel_for(launch, workers_, blocks_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        for (int64_t part = 1; part < parts_; ++part)
          add_(part_sums(block, 0), part_sums(block, part), block_bytes_);
        write({blocks_, block}, part_sums(block, 0), scratch(worker), launch);
      }
    });
  }

  int64_t workspace_bytes() const override {
    return memory_product(workers_, arena_.bytes()) + (parts_ > 1 ? blocks_.tiles() * parts_ * block_bytes_ : 0);
  }
  int64_t table_bytes() const override { return bytes_held(rows_); }
  int threads() const override { return workers_; }
  Tiling tiling() const override {
    return {{"weight block", blocks_.tile()}, {"blocks", {blocks_.tiles()}}, {"position tile", tiles_.tile()},
            {"tiles", {tiles_.tiles()}},      {"parts", {parts_}},           {"threads", {workers_}}};
  }

 private:
  PhasedAxis pointwise(std::size_t axis) const {
    return as_one_phase({problem_.out_length(axis), problem_.out_length(axis)});
  }
  int64_t tile_positions() const { return tile_.images * tile_.cells[0] * tile_.cells[1] * tile_.cells[2]; }
  int64_t most_chunks() const {
    return std::min(ceil_div(tiles_.tiles(), parts_) * ceil_div(tile_positions(), kMaxKc), kMaxBytes / kMaxKc);
  }

  /// A small weight has too few blocks for the threads, so its positions are summed in parts, which are then added.
  int64_t choose_parts(const Target& target) const {
    constexpr int64_t kEnoughTasks = 32;
    // Adding a part costs about as much as ten positions do.
    constexpr int64_t kLeastPositions = 512;
    // Every part keeps its sums, and a block with very many taps is larger than a cache.
    const int64_t room = kEnoughTasks * target.l2_bytes / 2 / block_bytes_;
    const int64_t most = std::min({std::min(kEnoughTasks, room) / blocks_.tiles(), tiles_.tiles(),
                                   tiles_.tiles() * tile_positions() / kLeastPositions});
    return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(most, 1))));
  }

  int64_t cost_bytes() const {
    const double products = static_cast<double>(tiles_.tiles()) * static_cast<double>(tile_positions()) *
                            static_cast<double>(blocks_.tiles()) * static_cast<double>(block_bytes_) /
                            static_cast<double>(panels_.lane_bytes);
    return static_cast<int64_t>(std::min(products, double{kMaxBytes}));
  }

  Box box_at(int64_t index, Range groups, Range channels) const {
    const TileGrid::Cursor tile(tiles_, index);
    return {tile.along(0), groups, channels, {tile.along(1), tile.along(2), tile.along(3)}};
  }

  void sum_part(const TileGrid::Cursor& block, int64_t part, std::byte* sums, std::byte* scratch,
                const Launch& launch) const {
    const auto first_tile = [&](int64_t index) {
      return tiles_.tiles() / parts_ * index + std::min(index, tiles_.tiles() % parts_);
    };
    const Range groups = block.along(0);
    const Range out_channels = block.along(1);
    const int64_t word_bytes = panels_.lane_bytes;
    std::memset(sums, 0, block_bytes_);
    if (problem_.images == 0) return;
    long_sums_.start(scratch);
    Stager::Memo x_memo;
    Stager::Memo grad_memo;
    int64_t chunks = 0;
    for (int64_t index = first_tile(part); index < first_tile(part + 1); ++index) {
      Box box = box_at(index, groups, block.along(2));
      const std::byte* const x = x_.stage(launch, 0, box, scratch, x_memo);
      Lookahead lookahead(lookahead_room_, scratch);
      if (index + 1 < first_tile(part + 1)) {
        x_.foresee(launch.input(0), box_at(index + 1, groups, block.along(2)), {}, lookahead);
        grad_.foresee(launch.input(1), box_at(index + 1, groups, out_channels), {}, lookahead);
      }
      PrefetchList prefetches = lookahead.finish();
      MicroGemm gemm{.prefetches = &prefetches,
                     .rows = rows_.data(),
                     .m = box.channels.count * problem_.taps(),
                     .a_step = by_group_ ? x_.strides().cell[2] : MicroGemm::kDense,
                     .b_step = by_group_ ? grad_.strides().cell[2] : MicroGemm::kDense};
      const int64_t first_chunk = chunks;
      const int64_t at_once = by_group_ ? out_channels.count : panels_.width;
      for (int64_t first = 0; first < out_channels.count; first += at_once) {
        box.channels = {out_channels.first + first, std::min(at_once, out_channels.count - first)};
        const std::byte* const grad = grad_.stage(launch, 1, box, scratch, grad_memo);
        chunks = first_chunk;
        for_each_chunk(box, [&](std::span<const KSegment> runs) {
          gemm.segments = runs.data();
          gemm.segment_count = std::ssize(runs);
          for (int64_t channel = 0; channel < (by_group_ ? at_once : 1); ++channel) {
            for (int64_t lane = 0; lane < groups.count; lane += panels_.width) {
              const int64_t offset = (channel * block_.groups + lane) * word_bytes;
              gemm.a = x + lane * word_bytes;
              gemm.b = grad + offset;
              gemm.c = sums + first * word_bytes + offset;
              multiply_(gemm);
            }
          }
          long_sums_.after_block(chunks++, sums, scratch);
        });
      }
    }
    long_sums_.finish(sums, scratch);
  }

  template <class Emit>
  void for_each_chunk(const Box& box, Emit emit) const {
    const auto& [d, h, w] = box.cells;
    const DataStrides x = x_.strides();
    const DataStrides grad = grad_.strides();
    KBlockCutter cutter(box.images.count * d.count * h.count * w.count, x.cell[2], emit);
    for_each_index({box.images.count, d.count, h.count}, [&](const Spatial& at) {
      cutter.add({dot(at, {x.image, x.cell[0], x.cell[1]}),
                  dot(at, {grad.image, grad.cell[0], grad.cell[1]}) / grad.cell[2], w.count});
    });
  }

  void write(const TileGrid::Cursor& block, const std::byte* sums, std::byte* scratch, const Launch& launch) const {
    const int64_t bytes = arithmetic_.stored_bytes;
    if (narrow_ != nullptr) narrow_(sums, scratch + narrowed_at_, block_bytes_ / panels_.lane_bytes);
    const WeightStrides& to = problem_.weight;
    BoxAxes axes;
    int64_t stride = row_bytes_ / panels_.lane_bytes * bytes;
    for (std::size_t i = kSpatialAxes; i-- > 0; stride *= problem_.axes[i].kernel)
      axes.add(problem_.axes[i].kernel, to.tap[i], stride);
    axes.add(block.along(2).count, to.in, stride)
        .add(block.along(1).count, to.out, block_.groups * bytes)
        .add(block.along(0).count, to.group, bytes);
    mover_.move(axes, narrow_ != nullptr ? scratch + narrowed_at_ : sums,
                launch.output(0) + block.along(0).first * to.group + block.along(1).first * to.out +
                    block.along(2).first * to.in);
  }

  WeightGradProblem problem_;
  bool by_group_;
  Arithmetic arithmetic_;
  Panels panels_;  ///< Only for their width.
  PhasedAxes axes_;
  Block block_;
  Extents tile_;
  TileGrid blocks_;
  TileGrid tiles_;
  Arena arena_;
  Stager x_;
  Stager grad_;
  Lookahead::Room lookahead_room_;
  int64_t row_bytes_;  ///< The sums lie by input channel, tap, output channel and group.
  int64_t block_bytes_;
  int64_t parts_;
  LongSums long_sums_;
  int64_t sums_at_;
  ConvertStep narrow_;
  int64_t narrowed_at_;
  int workers_;
  MicroKernels::Gemm multiply_;
  MicroKernels::Combine add_;
  BoxMover mover_;
  std::vector<IndirectRow> rows_;
};

}  // namespace

std::unique_ptr<Kernel> build_channel_lanes(const WeightGradProblem& problem, const Target& target) {
  return std::make_unique<WeightGrad>(problem, Lanes::channels, target);
}

std::unique_ptr<Kernel> build_group_lanes(const WeightGradProblem& problem, const Target& target) {
  return std::make_unique<WeightGrad>(problem, Lanes::groups, target);
}

}  // namespace tilewright::cpu
