#include "backends/cpu/conv/tiled_conv.h"

#include <new>

#include "backends/cpu/conv/result_tiles.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

SumsLayout layout_of(const ConvProblem& problem, const Design& design, const Extents& tile, const Spatial& steps,
                     const DataStrides& staged) {
  const int64_t lanes = design.arithmetic.lanes;
  const int64_t bytes = design.arithmetic.word_bytes;
  SumsLayout layout{design.order, {}};
  DataStrides& strides = layout.strides;
  if (design.writes_in_place()) {
    const DataStrides& result = problem.results[0].strides;
    strides = {result.image / bytes, result.group / bytes, 1};
    for (std::size_t i = 0; i < kSpatialAxes; ++i) strides.cell[i] = result.cell[i] / bytes;
    return layout;
  }
  int64_t size = 1;
  const auto next = [&](int64_t length) { return std::exchange(size, memory_product(size, length)); };
  if (design.order == Lanes::positions) {
    // Each phase has a plane like a staged one, with sums of no use where that has its halo.
    strides.image = staged.image / bytes;
    size += (tile.images - 1) * strides.image;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      strides.cell[i] = staged.cell[i] / bytes;
      size += (steps[i] - 1) * strides.cell[i];
    }
    size = round_up(size, lanes);
    for (std::size_t i = kSpatialAxes; i-- > 0;) {
      layout.period[i] = std::min(design.axes[i].out_step, tile.cells[i]);
      layout.phase_strides[i] = next(layout.period[i]);
    }
    strides.channel = next(tile.channels);
    strides.group = next(tile.groups);
  } else if (design.order == Lanes::taps) {
    layout.order = Lanes::positions;
    for (std::size_t i = kSpatialAxes; i-- > 0;) strides.cell[i] = next(tile.cells[i]);
    strides.image = next(tile.images);
    size = round_up(size, lanes);
    strides.channel = next(tile.channels);
  } else {
    const bool by_group = design.order == Lanes::groups;
    (by_group ? strides.group : strides.channel) =
        next(spread_pitch(round_up(by_group ? tile.groups : tile.channels, lanes) * bytes) / bytes);
    if (by_group) strides.channel = next(tile.channels);
    for (std::size_t i = kSpatialAxes; i-- > 0;)
      strides.cell[i] = next(design.has_patches() ? steps[i] * design.axes[i].out_step : tile.cells[i]);
    strides.image = next(tile.images);
  }
  layout.elements = size;
  return layout;
}

Stager stager_of(const ConvProblem& problem, const Design& design, const Extents& tile, const Target& target,
                 Arena& arena) {
  if (design.reads_in_place) return {problem.x, design.axes, design.arithmetic, target};
  Stager stager{problem.x,
                design.axes,
                {tile.images, tile.groups, problem.in_channels, design.steps_of(tile.cells)},
                design.order,
                design.staged_pitch(problem.in_channels, tile.groups),
                design.arithmetic,
                target,
                arena};
  stager.fuse(problem, design.order, target);
  return stager;
}

/// What a tile reads of x and writes of the result without a buffer, roughly.
int64_t bytes_in_place(const ConvProblem& problem, const Design& design, const Extents& tile) {
  const Spatial steps = design.steps_of(tile.cells);
  auto read = static_cast<double>(design.reads_in_place ? problem.in_channels : 0);
  auto written = static_cast<double>(design.writes_in_place() ? tile.channels : 0);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    read *= static_cast<double>(std::min(StagedAxis(design.axes[i]).slots(steps[i]), design.axes[i].in_length));
    written *= static_cast<double>(tile.cells[i]);
  }
  const double bytes = (read + written) * static_cast<double>(tile.images * design.arithmetic.word_bytes);
  return static_cast<int64_t>(std::min(bytes, double{kMaxBytes}));
}

/// Tiles of patches are large. If the channels are innermost, they are copied in long rows, at an even pace.
bool has_long_rows(const Design& design, const DataStrides& strides) {
  return design.has_patches() && strides.channel <= design.arithmetic.word_bytes;
}

Lookahead::Room lookahead_room(const ConvProblem& problem, const Design& design, const Extents& tile,
                               const Target& target, Arena& arena) {
  // A tile of patches overflows the second cache anyway, but its lines still wait in the last one. With room for
  // them all, large 3-D layers were 2% to 4% faster on Zen 5.
  if (design.has_patches() && exceeds_last_cache(problem, target))
    return {std::min(arena.bytes(), 2 * target.l2_bytes), arena};
  return {2 * (arena.bytes() + bytes_in_place(problem, design, tile)), target, arena};
}

/// The whole convolution takes about as long as moving this many bytes in cache.
int64_t cost_bytes(const ConvProblem& problem, const Design& design) {
  const double results = static_cast<double>(problem.images * problem.groups * problem.out_channels *
                                             problem.out_length(0) * problem.out_length(1) * problem.out_length(2));
  // With very few results, as in a squeeze-and-excitation block, reading the weights is most of the work.
  const double work = results * static_cast<double>(8 + problem.in_channels * design.most_taps());
  return static_cast<int64_t>(std::min(work + static_cast<double>(design.panels.bytes()), double{kMaxBytes}));
}

}  // namespace

void add_direct_sum(KSchedule& schedule, const Stager& stager, const Phases& phases, int64_t words, int64_t step,
                    int64_t widening) {
  const Spatial taps = taps_of(phases);
  schedule.add_sum(taps[0] * taps[1] * taps[2] * words, step, [&](auto& cutter) {
    for_each_index(taps, [&](const Spatial& tap) {
      cutter.add({stager.offset(phases, tap) / widening, filter_index(stager.axes(), phases, tap) * words, words});
    });
  });
}

TiledConv::TiledConv(const ConvProblem& problem, const Design& design, const Extents& tile, const Target& target)
    : design_(design),
      tile_(tile),
      tile_steps_(design.steps_of(tile.cells)),
      memo_at_(arena_.add(sizeof(Memo))),
      stager_(stager_of(problem, design, tile, target, arena_)),
      layout_(layout_of(problem, design, tile, tile_steps_, stager_.strides())),
      long_sums_(design.longest_sum, problem.sums(), layout_.elements * design.arithmetic.word_bytes, target,
                 arena_),
      in_channels_(problem.in_channels),
      grid_(grid_of_results(problem, tile)),
      workers_(plan_workers(target, grid_.tiles(), cost_bytes(problem, design))),
      packer_(problem, design.order, design.arithmetic, target),
      write_back_(problem, layout_, tile, target, arena_, design.registers),
      sums_at_(arena_.add(layout_.elements * design.arithmetic.word_bytes)),
      lookahead_room_(lookahead_room(problem, design, tile, target, arena_)),
      clears_sums_(long_sums_.needed() || design.order == Lanes::taps ||
                   std::ranges::any_of(design.axes, &PhasedAxis::has_holes)),
      // The micro-kernels read and write a tensor at an even pace, which the hardware's prefetchers follow well
      // enough from L3. Listing its lines as well then cost 2% to 12% on Zen 5.
      prefetches_x_(!(design.reads_in_place || has_long_rows(design, problem.x)) ||
                    exceeds_last_cache(problem, target)),
      prefetches_results_(!(design.writes_in_place() || has_long_rows(design, problem.results[0].strides)) ||
                          exceeds_last_cache(problem, target)) {
  if (problem.statistics) statistics_.emplace(problem, target);
}

int64_t TiledConv::workspace_bytes() const {
  const int64_t shared_bytes = statistics_ ? statistics_->shared_bytes() : 0;
  return std::max(memory_product(workers_, arena_.bytes()) + shared_bytes, packer_.workspace_bytes());
}

Tiling TiledConv::tiling() const {
  return {{"tile images", {tile_.images}},
          {"tile groups", {tile_.groups}},
          {"tile channels", {tile_.channels}},
          {"tile cells", {tile_.cells.begin(), tile_.cells.end()}},
          {"phases",
           {std::ssize(design_.axes[0].phases), std::ssize(design_.axes[1].phases),
            std::ssize(design_.axes[2].phases)}},
          {"panel lanes", {design_.panels.width}},
          {"elements per word", {design_.arithmetic.depth}},
          {"packed bytes", {packed_bytes()}},
          {"tiles", {grid_.tiles()}},
          {"threads", {workers_}}};
}

Box TiledConv::steps_of(const Box& results) const {
  Box steps{results.images, results.groups, {0, in_channels_}, {}};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    steps.cells[i] = design_.axes[i].steps_of(results.cells[i]);
    steps.cells[i].count = round_up(steps.cells[i].count, design_.step_unit[i]);
  }
  return steps;
}

void TiledConv::run_tile(const Box& box, const Box& next, std::byte* scratch, const Launch& launch) const {
  Memo& memo = *std::launder(reinterpret_cast<Memo*>(scratch + memo_at_));
  const Box steps = steps_of(box);
  const std::byte* const staged = stager_.stage(launch, 0, steps, scratch, memo.staged);
  PrefetchList prefetches = PrefetchList::empty();
  if (prefetches_x_ || prefetches_results_) {
    Lookahead lookahead(lookahead_room_, scratch);
    if (prefetches_results_) write_back_.foresee(box, launch, lookahead);
    if (prefetches_x_) stager_.foresee(launch.input(0), steps_of(next), memo.staged, lookahead);
    prefetches = lookahead.finish();
  }
  Task task{box, next, steps.cells, staged, launch.packed, scratch + sums_at_, scratch, &prefetches, &memo.rows};
  if (const std::optional<ConvEpilogue>& epilogue = write_back_.epilogue()) {
    const int64_t offset = write_back_.offset_of(box);
    task.epilogue =
        epilogue->in_registers(launch, box.groups.first * design_.panels.lanes + box.channels.first, offset);
    if (design_.writes_in_place()) task.sums = launch.output(0) + offset;
  }
  if (clears_sums_) std::memset(task.sums, 0, layout_.elements * design_.arithmetic.word_bytes);
  long_sums_.start(scratch);
  multiply(task);
  long_sums_.finish(task.sums, scratch);
  write_back_.write(task.box, task.sums, scratch, launch);
}

void TiledConv::run(const Launch& launch) const {
  const auto scratch = [&](int worker) { return launch.workspace + worker * arena_.bytes(); };
  for (int worker = 0; worker < workers_; ++worker) new (scratch(worker) + memo_at_) Memo;
  std::byte* const shared = scratch(workers_);
  if (statistics_) statistics_->start(shared);
  parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
    for (TileGrid::Cursor tile(grid_, begin); begin < end; ++begin) {
      const Box box = results_at(tile);
      tile.advance();
      run_tile(box, results_at(tile), scratch(worker), launch);
      if (statistics_) statistics_->add_tile(box, shared, launch);
    }
  });
  if (statistics_) statistics_->finish(shared, launch, workers_);
}

}  // namespace tilewright::cpu
