#include "backends/cpu/conv/tile_search.h"

#include <cmath>
#include <limits>

namespace tilewright::cpu {
namespace {

using Sizes = std::vector<int64_t>;

/// Multiples of the unit that cut a length evenly, each about a quarter smaller than the last.
Sizes even_sizes(int64_t length, int64_t unit) {
  // No tile that fits a cache is longer.
  constexpr int64_t kMostUnits = 1 << 16;
  const int64_t units = ceil_div(length, unit);
  Sizes sizes;
  for (int64_t size = std::min(units, kMostUnits); size > 0; size = size * 4 / 5) {
    size = ceil_div(units, ceil_div(units, size));
    sizes.push_back(std::min(size * unit, length));
  }
  return sizes;
}

/// The lengths to try for one axis of a tile. With a huge stride even one step has too many results, so parts of
/// a step are tried too, provided that no part straddles two steps.
Sizes cell_sizes(const Design& design, std::size_t axis) {
  constexpr int64_t kLongStep = 8;
  const PhasedAxis& phased = design.axes[axis];
  Sizes sizes = even_sizes(phased.out_length, phased.out_step * design.step_unit[axis]);
  if (phased.out_step < kLongStep || design.order == Lanes::positions || design.has_patches()) return sizes;
  const bool one_step = phased.out_length <= phased.out_step;
  for (int64_t size = std::min(phased.out_step, phased.out_length); size > 1;) {
    size = one_step || size % 2 == 0 ? size / 2 : 1;
    sizes.push_back(size);
  }
  return sizes;
}

/// The length of the contiguous runs that a box has in a tensor's memory, in elements.
double run_length(const DataStrides& strides, const Extents& box, const Extents& all) {
  struct Side {
    int64_t stride;
    int64_t count;
    int64_t length;
  };
  std::array<Side, 6> sides{{{strides.image, box.images, all.images},
                             {strides.group, box.groups, all.groups},
                             {strides.channel, box.channels, all.channels}}};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) sides[3 + i] = {strides.cell[i], box.cells[i], all.cells[i]};
  int64_t cut = kMaxBytes;
  for (const Side& side : sides) {
    if (side.count < side.length) cut = std::min(cut, std::abs(side.stride));
  }
  double run = 1;
  for (const Side& side : sides) {
    if (std::abs(side.stride) <= cut)
      run *= static_cast<double>(std::clamp<int64_t>(side.length, 1, std::max<int64_t>(side.count, 1)));
  }
  return run;
}

class Costs {
 public:
  Costs(const ConvProblem& problem, const Design& design, const Estimate& estimate, const Target& target)
      : problem_(problem),
        design_(design),
        estimate_(estimate),
        target_(target),
        in_{problem.images,
            problem.groups,
            problem.in_channels,
            {problem.in_length(0), problem.in_length(1), problem.in_length(2)}},
        out_{problem.images,
             problem.groups,
             problem.out_channels,
             {problem.out_length(0), problem.out_length(1), problem.out_length(2)}} {}

  double cycles(const Extents& tile) const {
    const Spatial steps = design_.steps_of(tile.cells);
    const StagedAxes staged = staged_axes(design_.axes, steps, design_.order);
    const Effort effort = estimate_(tile, steps, staged);
    const Arithmetic& arithmetic = design_.arithmetic;

    Extents read{tile.images, tile.groups, problem_.in_channels};
    double cells = real(tile.images * tile.groups) * real(problem_.in_channels);
    double results = real(tile.images * tile.groups) * real(tile.channels);
    double boxes = real(ceil_div(out_.images, tile.images) * ceil_div(out_.groups, tile.groups));
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      read.cells[i] =
          staged[i].slots(steps[i]) * (staged[i].period > 0 ? std::min(staged[i].strands, staged[i].period) : 1);
      cells *= real(staged[i].strands) * real(staged[i].slots(steps[i]));
      results *= real(tile.cells[i]);
      boxes *= real(ceil_div(out_.cells[i], tile.cells[i]));
    }
    const double tasks = boxes * real(ceil_div(out_.channels, tile.channels));
    const double cores = target_.cores;

    const double staging =
        moving(cells, run_length(problem_.x, read, in_)) * (design_.reads_in_place ? kInPlace : 1) +
        (design_.has_patches() ? cells * kClearing * share_of_edges(tile) : 0);
    const double writing = moving(results, run_length(problem_.results[0].strides, tile, out_)) *
                           (design_.writes_in_place() ? kInPlace : 1);
    const double streaming = effort.prices_caches ? 0 : effort.weight_bytes * 0.2;
    // Tasks with the same box follow each other, and stage it once unless they go to different threads.
    const double task = effort.cycles + writing + streaming + kTaskCycles +
                        staging * std::min(tasks, boxes + 2 * (cores - 1)) / tasks;
    // Threads are never equally fast, so the last task is often waited for.
    const double turns = std::ceil(tasks / cores) + (cores == 1                                        ? 0
                                                     : design_.reads_in_place || design_.has_patches() ? 0.06
                                                                                                       : 0.25);

    const double bytes = cells * real(arithmetic.element_bytes() + (arithmetic.x ? arithmetic.stored_bytes : 0)) +
                         results * real(arithmetic.word_bytes) + effort.bytes;
    const double crowding = bytes / real(target_.l2_bytes);
    const double excess = effort.prices_caches ? 0 : std::max(crowding - 0.4, 0.0);
    // A tile that overflows L2 still runs well from L3. This limit only keeps the workspace small. It rises with
    // the weights, but less with transformed ones, which are several times as large.
    const double of_weights =
        design_.has_patches() ? std::min(effort.weight_bytes / 2, 8 * real(target_.l2_bytes)) : effort.weight_bytes;
    const double beyond_limit = std::max(bytes / std::max(3 * real(target_.l2_bytes), of_weights) - 1, 0.0);
    return task * turns * (1 + 0.1 * std::min(excess, 1.0) + 0.004 * excess * excess + beyond_limit);
  }

 private:
  static constexpr double kTaskCycles = 1500;
  /// The share of a copy's cost that is left when the micro-kernels use the tensor itself, and hide most of the
  /// wait.
  static constexpr double kInPlace = 0.2;

  /// Cycles for each element of a staged tile, whenever its padding has to be cleared. With this, Winograd's tiles
  /// span whole rows where they can, which was 3% to 6% faster on volumes on Zen 5.
  static constexpr double kClearing = 0.4;

  /// The share of the tiles that have their padding in another place than the one before: those at both ends of the
  /// innermost axis that is cut.
  double share_of_edges(const Extents& tile) const {
    for (std::size_t i = kSpatialAxes; i-- > 0;) {
      if (tile.cells[i] < out_.cells[i]) return 2 / real(ceil_div(out_.cells[i], tile.cells[i]));
    }
    return 0;
  }

  static double real(int64_t count) { return static_cast<double>(count); }

  /// Each run of memory costs a miss that no prefetcher foresees.
  static double moving(double elements, double run) { return elements * (0.3 + 40 / run); }

  const ConvProblem& problem_;
  const Design& design_;
  const Estimate& estimate_;
  const Target& target_;
  Extents in_;
  Extents out_;
};

}  // namespace

Design::Design(const ConvProblem& problem, Lanes lanes, const Target& target)
    : order(lanes),
      arithmetic(problem, problem.x_zero_point, lanes == Lanes::channels || lanes == Lanes::taps, target),
      axes(phases_of(problem)),
      panels(panels_of(problem, lanes, arithmetic, target)),
      longest_sum(problem.in_channels * most_taps()) {}

Spatial Design::steps_of(const Spatial& cells) const {
  Spatial steps;
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    steps[i] = round_up(ceil_div(cells[i], axes[i].out_step), step_unit[i]);
  return steps;
}

int64_t Design::staged_pitch(int64_t in_channels, int64_t groups) const {
  const int64_t bytes = arithmetic.element_bytes();
  if (order == Lanes::groups) return spread_pitch(round_up(groups, arithmetic.lanes) * bytes) / bytes;
  const int64_t unit = (has_patches() ? arithmetic.lanes : 1) * arithmetic.depth;
  return spread_pitch(memory_product(round_up(in_channels, unit), bytes)) / bytes;
}

Extents choose_tile(const ConvProblem& problem, const Design& design, const Estimate& estimate,
                    const Target& target) {
  // Sizes of groups and of channels. Several groups are taken only with all their channels.
  std::vector<std::pair<int64_t, int64_t>> blocks;
  const bool by_group = design.order == Lanes::groups;
  if (by_group || design.order == Lanes::positions) {
    for (const int64_t groups : even_sizes(problem.groups, by_group ? design.panels.width : 1))
      blocks.emplace_back(groups, problem.out_channels);
  }
  // A panel of taps may straddle output channels, so they are never cut.
  const int64_t channel_unit = by_group                      ? 1
                               : design.order == Lanes::taps ? problem.out_channels
                                                             : design.panels.width;
  for (const int64_t channels : even_sizes(problem.out_channels, channel_unit))
    blocks.emplace_back(by_group ? std::min(design.panels.width, problem.groups) : 1, channels);

  const Costs costs(problem, design, estimate, target);
  Extents best;
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](int64_t images, const Spatial& cells) {
    for (const auto& [groups, channels] : blocks) {
      const Extents tile{images, groups, channels, cells};
      const double cycles = costs.cycles(tile);
      if (cycles < least) best = tile;
      least = std::min(least, cycles);
    }
  };
  const std::array sizes{cell_sizes(design, 0), cell_sizes(design, 1), cell_sizes(design, 2)};
  for (const int64_t images : even_sizes(problem.images, 1))
    consider(images, {sizes[0][0], sizes[1][0], sizes[2][0]});
  for_each_index({std::ssize(sizes[0]), std::ssize(sizes[1]), std::ssize(sizes[2])}, [&](const Spatial& choice) {
    consider(1, {sizes[0][choice[0]], sizes[1][choice[1]], sizes[2][choice[2]]});
  });
  return best;
}

}  // namespace tilewright::cpu
