#include "backends/cpu/resample/schedule.h"

#include <optional>
#include <utility>

#include "backends/cpu/pool/boxes.h"

namespace tilewright::cpu {
namespace {

// A patch's table counts taps and results in 32 bits, and its lanes count taps in floats.
constexpr int64_t kMostPatchTaps = int64_t{1} << 20;

// Patches need the axes inside their line whole, so those must stay short in every pass.
constexpr double kMostPatchCellLanes = 64;

// Rough costs in cycles, on Zen 5. They only have to rank a few ways of doing the same work.
constexpr double kTileCycles = 300;
constexpr double kCallCycles = 60;
constexpr double kResultCycles = 4;  // Finding the cells of a run.
constexpr double kSingleCycles = 2;
constexpr double kWindowCycles = 12;    // Adding up the lanes of a window.
constexpr double kTableCycles = 8;      // Fetching a patch from the second cache, once per tile.
constexpr double kSegmentCycles = 150;  // Starting on a new stretch of a tensor, before the prefetchers follow.
constexpr double kBytesPerCycle = 48;
constexpr double kLastCacheBytesPerCycle = 24;
constexpr double kMemoryBytesPerCycle = 5;

/// In floating point, since a product of the input's and the result's lengths may overflow.
double volume_of(const PoolIndex& extent) {
  double cells = 1;
  for (const int64_t length : extent) cells *= static_cast<double>(length);
  return cells;
}

class Scheduler {
 public:
  /// Each bit of `joins` says whether the second, or the third, axis to be resampled joins the pass before it.
  Scheduler(const Resampling& resampling, PassOrder pass_order, unsigned joins, const Target& target)
      : resampling_(resampling),
        target_(target),
        lengths_(resampling.each(&AxisMap::length)),
        sizes_(resampling.each(&AxisMap::size)),
        order_(order_of(volume_of(sizes_) > volume_of(lengths_) ? resampling.y : resampling.x)),
        axes_(axes_of(order_)) {
    is_possible_ = add_passes(pass_order, joins);
  }

  bool is_possible() const { return is_possible_; }

  /// Halves the axis that costs least to cut, until the tile suits the caches.
  ResampleSchedule best() const {
    PoolIndex tile = sizes_;
    tile[kImage] = 1;
    ResampleSchedule schedule = with_tile(tile);
    while (!is_small(schedule)) {
      std::optional<ResampleSchedule> cheapest;
      for (std::size_t place = 0; place < axes_.size(); ++place) {
        tile = schedule.tile;
        if (!halve(tile, place)) continue;
        ResampleSchedule cut = with_tile(tile);
        if (!cheapest || cut.cycles < cheapest->cycles) cheapest = std::move(cut);
      }
      // Long halos and short stretches of memory can cost more than a tile that overflows the first cache.
      if (!cheapest || (cheapest->cycles > 1.15 * schedule.cycles && is_tolerable(schedule))) break;
      schedule = std::move(*cheapest);
    }
    schedule.passes = passes_;
    return schedule;
  }

 private:
  std::size_t place_of(PoolAxis axis) const { return std::ranges::find(axes_, axis) - axes_.begin(); }

  /// The elements of one cell of an axis.
  double inside(const PoolIndex& extent, PoolAxis axis) const {
    double elements = 1;
    for (std::size_t place = place_of(axis) + 1; place < axes_.size(); ++place)
      elements *= static_cast<double>(extent[axes_[place]]);
    return elements;
  }

  /// About how many lanes of a patch hold results.
  double filled_lanes(const ResamplePass& pass) const {
    const int64_t source_cells = pass.source_lanes() / pass.cell_lanes;
    const auto spare_cells = static_cast<double>(source_cells - 1);
    // Where a line has one result, the next is that of the next line.
    const AxisMap& map = resampling_.axes[pass.line];
    const double results =
        1 + spare_cells / (map.size == 1 ? static_cast<double>(map.length) : std::max(map.step, 1e-3));
    return std::min(std::floor(results) * static_cast<double>(pass.cell_lanes), static_cast<double>(pass.lanes));
  }

  double patch_cycles(const ResamplePass& pass) const {
    const double overhead = resampling_.blend == Blend::nearest ? 1 : 3;
    return overhead + static_cast<double>(resampling_.axes[pass.line].most_taps * pass.source_lanes()) /
                          static_cast<double>(pass.lanes);
  }

  double single_cycles(const ResamplePass& pass) const {
    if (resampling_.blend != Blend::average) return kSingleCycles;
    const int64_t whole_vectors = resampling_.axes[pass.line].most_taps / pass.lanes;
    return kWindowCycles + static_cast<double>(whole_vectors);
  }

  /// `extent` is the tensor's, after the earlier passes.
  ResamplePass pass_along(PoolAxis axis, const PoolIndex& extent) const {
    const bool copies = resampling_.blend == Blend::nearest;
    const bool moves_bytes = copies && resampling_.element_bytes % 4 != 0;
    ResamplePass pass{.line = axis};
    pass.axes.set(axis);
    pass.lane_bytes = moves_bytes ? 1 : copies ? 4 : resampling_.buffer_element_bytes();
    pass.lanes = moves_bytes ? kBytePatchLanes : target_.vector_bytes() / pass.lane_bytes;
    const auto element_lanes =
        static_cast<double>(resampling_.buffer_element_bytes()) / static_cast<double>(pass.lane_bytes);
    const double cell_lanes = inside(extent, axis) * element_lanes;
    PoolIndex longest{};
    std::ranges::transform(lengths_, sizes_, longest.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
    if (cell_lanes >= static_cast<double>(pass.lanes) ||
        inside(longest, axis) * element_lanes > kMostPatchCellLanes)
      return pass;

    pass.cell_lanes = static_cast<int64_t>(cell_lanes);
    pass.traversal = moves_bytes ? Traversal::byte_patches : Traversal::patches;
    if (!moves_bytes && filled_lanes(pass) < static_cast<double>(pass.lanes)) {
      ResamplePass wide = pass;
      wide.traversal = Traversal::wide_patches;
      if (filled_lanes(wide) > filled_lanes(pass)) pass = wide;
    }
    const bool is_too_long = resampling_.axes[axis].most_taps > kMostPatchTaps;
    if (inside(extent, axis) == 1 &&
        (is_too_long || single_cycles(pass) < patch_cycles(pass) / filled_lanes(pass))) {
      pass.traversal = Traversal::singles;
    } else if (is_too_long) {
      pass.traversal = Traversal::runs;
    }
    return pass;
  }

  double taps_of(const ResamplePass& pass) const {
    double taps = 1;
    for (const PoolAxis axis : axes_)
      taps *= pass.axes[axis] ? static_cast<double>(resampling_.axes[axis].most_taps) : 1;
    return taps;
  }

  /// Kernels for runs add up several rows, each of a few taps. The others can only take their lines from other
  /// rows.
  bool can_join(const ResamplePass& outer, const ResamplePass& inner) const {
    const auto line_taps = static_cast<double>(resampling_.axes[inner.line].most_taps);
    const double rows = taps_of(outer) * taps_of(inner) / line_taps;
    return outer.traversal == Traversal::runs && rows <= kPlainTerms && line_taps <= kPlainTerms &&
           (inner.traversal == Traversal::runs || resampling_.blend == Blend::nearest);
  }

  bool add_passes(PassOrder pass_order, unsigned joins) {
    BoxAxes sequence = axes_;
    if (pass_order == PassOrder::inner_first) std::ranges::reverse(sequence);
    PoolIndex extent = lengths_;
    for (const PoolAxis axis : sequence) {
      if (!resampling_.axes[axis].is_resampled()) continue;
      ResamplePass pass = pass_along(axis, extent);
      extent[axis] = sizes_[axis];
      if (!passes_.empty() && std::exchange(joins, joins / 2) % 2 == 1) {
        ResamplePass outer = passes_.back();
        passes_.pop_back();
        if (pass_order == PassOrder::inner_first) std::swap(outer, pass);
        if (!can_join(outer, pass)) return false;
        pass.axes |= outer.axes;
      }
      passes_.push_back(pass);
    }
    for (const ResamplePass& pass : passes_) {
      if (pass.traversal != Traversal::runs)
        first_whole_place_ = std::min(first_whole_place_, place_of(pass.line) + 1);
    }
    return joins == 0;
  }

  /// Returns false if the axis cannot be cut further. Pieces of the innermost axis are whole vectors if they can
  /// be.
  bool halve(PoolIndex& tile, std::size_t place) const {
    int64_t& length = tile[axes_[place]];
    if (length == 1 || place >= first_whole_place_) return false;
    const int64_t half = ceil_div(length, 2);
    const int64_t whole_vectors = round_up(half, float_lanes(target_));
    const bool counts_lanes = place + 1 == std::min(first_whole_place_, axes_.size());
    length = counts_lanes && whole_vectors < length ? whole_vectors : half;
    return true;
  }

  /// The bytes that a tile reads and writes.
  double touched_by(const ResampleSchedule& schedule) const {
    const double results = volume_of(schedule.tile);
    return (std::min(volume_of(schedule.cells), results * all_taps()) + results) *
           static_cast<double>(resampling_.element_bytes);
  }

  double tiles_in(const ResampleSchedule& schedule) const { return volume_of(sizes_) / volume_of(schedule.tile); }

  /// The buffers fit the first cache, and threads can share out the work finely. Tiles stay larger where there are
  /// plenty: on Zen 5, starting them took a seventh of the time of a copy in tiles the size of the first cache.
  bool is_small(const ResampleSchedule& schedule) const {
    const double first_caches = std::clamp(tiles_in(schedule) / 4, 2.0, 16.0);
    return schedule.buffer_bytes <= target_.l1_bytes / 2 &&
           touched_by(schedule) <= first_caches * static_cast<double>(target_.l1_bytes);
  }

  bool is_tolerable(const ResampleSchedule& schedule) const {
    constexpr double kEnoughTiles = 32;
    return schedule.buffer_bytes <= 2 * target_.l1_bytes &&
           (touched_by(schedule) <= static_cast<double>(8 * target_.l1_bytes) ||
            tiles_in(schedule) >= kEnoughTiles);
  }

  double all_taps() const { return volume_of(resampling_.each(&AxisMap::most_taps)); }

  /// The adjacent elements in a box of a tensor.
  double run_in(const PoolIndex& extent, const PoolIndex& strides) const {
    const std::size_t adjacent = axes_in_a_run(extent, strides, order_, resampling_.element_bytes);
    return adjacent == axes_.size() ? volume_of(extent) : inside(extent, axes_[axes_.size() - 1 - adjacent]);
  }

  /// Whether a pass can work on a box of a tensor where it lies.
  bool suits(const ResamplePass& pass, const PoolIndex& extent, const PoolIndex& strides) const {
    const double cell = inside(extent, pass.line);
    if (pass.traversal == Traversal::runs)
      return run_in(extent, strides) >= std::min(cell, static_cast<double>(pass.lanes));
    return run_in(extent, strides) >= cell * static_cast<double>(extent[pass.line]);
  }

  /// The taps that other windows have read too, if one window is too large for the first cache to have kept them.
  /// Cutting the cells does not help, as their pieces then compete for a few of its sets.
  double taps_from_afar(const ResamplePass& pass) const {
    const double taps = taps_of(pass);
    const double window_bytes = taps * inside(lengths_, pass.line) * static_cast<double>(resampling_.element_bytes);
    if (pass.axes.count() == 1 || window_bytes <= static_cast<double>(target_.l1_bytes)) return 0;
    double own = 1;
    for (const PoolAxis axis : axes_) own *= pass.axes[axis] ? resampling_.axes[axis].step : 1;
    return std::max(taps - own, 0.0);
  }

  /// For one tile. `extent` is that of the pass's results.
  double cycles_of(const ResamplePass& pass, const PoolIndex& extent) const {
    const double cell = inside(extent, pass.line);
    const double results = volume_of(extent) / cell;
    const auto line = static_cast<double>(extent[pass.line]);
    if (pass.traversal == Traversal::singles) return results * single_cycles(pass);
    if (pass.has_patches()) {
      const double patches = line * static_cast<double>(pass.cell_lanes) / filled_lanes(pass);
      const bool joins_lines = extent[pass.line] == sizes_[pass.line] && pass.axes.count() == 1;
      const double per_line =
          joins_lines ? patches * patch_cycles(pass) : std::ceil(patches) * patch_cycles(pass) + kResultCycles;
      const double calls = pass.axes.count() > 1 ? results / line / static_cast<double>(extent[kHeight]) : 1;
      return results / line * per_line + patches * kTableCycles + calls * kCallCycles;
    }
    const double taps = taps_of(pass);
    const double vectors = cell * static_cast<double>(resampling_.buffer_element_bytes()) /
                           static_cast<double>(target_.vector_bytes());
    // Vectors that straddle cache lines take longer.
    const double vector_cycles =
        (1 + taps / 2 + taps_from_afar(pass) / 2) * (vectors == std::ceil(vectors) ? 1 : 1.5);
    const double calls = pass.axes.count() > 1 ? results / line : 1;
    return results * (kResultCycles + taps / 2 + std::ceil(vectors) * vector_cycles) + calls * kCallCycles;
  }

  double memory_cycles(const PoolIndex& extent, const PoolIndex& strides) const {
    return volume_of(extent) * (kSegmentCycles / run_in(extent, strides) +
                                static_cast<double>(resampling_.element_bytes) / kBytesPerCycle);
  }

  /// From the second cache, the last cache or memory.
  double tensor_bytes_per_cycle() const {
    const double bytes = (volume_of(lengths_) + volume_of(sizes_)) * static_cast<double>(resampling_.element_bytes);
    if (bytes <= static_cast<double>(2 * target_.l2_bytes)) return kBytesPerCycle;
    return bytes <= static_cast<double>(target_.l3_bytes) ? kLastCacheBytesPerCycle : kMemoryBytesPerCycle;
  }

  /// Without the passes.
  ResampleSchedule with_tile(const PoolIndex& tile) const {
    ResampleSchedule schedule{.order = order_, .passes = {}, .tile = tile, .cells = tile};
    double tiles = static_cast<double>(sizes_[kImage]);
    for (std::size_t place = 0; place < axes_.size(); ++place) {
      const PoolAxis axis = axes_[place];
      const int64_t reach = resampling_.axes[axis].reach(tile[axis]);
      schedule.reads_whole[axis] =
          place >= first_whole_place_ || (tile[axis] == sizes_[axis] && lengths_[axis] - reach <= reach / 4 + 1);
      schedule.cells[axis] = schedule.reads_whole[axis] ? lengths_[axis] : reach;
      tiles *= static_cast<double>(sizes_[axis]) / static_cast<double>(tile[axis]);
    }
    schedule.gathers = !suits(passes_.front(), schedule.cells, resampling_.x);
    schedule.buffers_result = !suits(passes_.back(), tile, resampling_.y);

    const auto element = static_cast<double>(resampling_.element_bytes);
    const double moved =
        (schedule.gathers ? volume_of(schedule.cells) : 0) + (schedule.buffers_result ? volume_of(tile) : 0);
    double buffered = moved * element;
    double cycles =
        kTileCycles + moved / 2 + memory_cycles(schedule.cells, resampling_.x) + memory_cycles(tile, resampling_.y);
    PoolIndex extent = schedule.cells;
    for (const ResamplePass& pass : passes_) {
      for (const PoolAxis axis : axes_) extent[axis] = pass.axes[axis] ? tile[axis] : extent[axis];
      // Only the first and the last pass overlap with the tensors' traffic.
      const double traffic = (&pass == &passes_.front() ? volume_of(lengths_) : 0) +
                             (&pass == &passes_.back() ? volume_of(sizes_) : 0);
      cycles += std::max(cycles_of(pass, extent), traffic * element / tiles / tensor_bytes_per_cycle());
      if (&pass != &passes_.back())
        buffered += volume_of(extent) * static_cast<double>(resampling_.buffer_element_bytes());
    }
    schedule.buffer_bytes = static_cast<int64_t>(std::min(buffered, static_cast<double>(kMaxBytes)));
    schedule.cycles = (cycles + buffered / kBytesPerCycle) * tiles;
    return schedule;
  }

  const Resampling& resampling_;
  const Target& target_;
  PoolIndex lengths_;
  PoolIndex sizes_;
  Order order_;
  BoxAxes axes_;
  std::vector<ResamplePass> passes_;
  bool is_possible_;
  std::size_t first_whole_place_ = kPoolAxes;  ///< No tile cuts the axes from this place on.
};

}  // namespace

Resampling with_images_merged(Resampling resampling) {
  const auto move_images_to = [&](PoolAxis axis) {
    const int64_t length = resampling.axes[axis].length;
    const int64_t merged = length * std::exchange(resampling.axes[kImage], {}).length;
    resampling.axes[axis] = {merged, merged};
    for (PoolIndex* strides : {&resampling.x, &resampling.y}) {
      if (length == 1) (*strides)[axis] = (*strides)[kImage];
      (*strides)[kImage] = 0;
    }
  };
  const int64_t channels = resampling.axes[kChannel].length;
  const auto follows = [&](const PoolIndex& strides) { return strides[kImage] == channels * strides[kChannel]; };
  if (channels == 1 || (follows(resampling.x) && follows(resampling.y))) {
    move_images_to(kChannel);
  } else if (resampling.axes[kDepth].length == 1 && !resampling.axes[kDepth].is_resampled() &&
             order_of(resampling.x) == Order::channels_last) {
    move_images_to(kDepth);
  }
  return resampling;
}

ResampleSchedule schedule_resampling(const Resampling& resampling, PassOrder order, const Target& target) {
  ResampleSchedule best = Scheduler(resampling, order, 0, target).best();
  for (unsigned joins = 1; joins < 4; ++joins) {
    const Scheduler scheduler(resampling, order, joins, target);
    if (!scheduler.is_possible()) continue;
    ResampleSchedule other = scheduler.best();
    if (other.cycles <= best.cycles) best = std::move(other);
  }
  return best;
}

}  // namespace tilewright::cpu
