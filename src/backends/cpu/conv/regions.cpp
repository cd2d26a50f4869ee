#include "backends/cpu/conv/regions.h"

#include <algorithm>
#include <bitset>

namespace tilewright::cpu {
namespace {

// These bound the tables, and the time that planning takes. A 7 x 7 x 7 filter is within them.
constexpr int64_t kMostTapsPerAxis = 64;
constexpr int64_t kMostRegions = 512;
constexpr int64_t kMostRegionBlocks = 1 << 15;

using AxisFlags = std::array<bool, kSpatialAxes>;

int64_t steps_of(const PhasedAxis& axis, const Phase& phase) {
  return axis.steps_of({0, axis.out_length}, phase).count;
}

bool meets_padding(const PhasedAxis& axis) {
  return std::ranges::any_of(axis.phases, [&](const Phase& phase) {
    const int64_t last =
        (steps_of(axis, phase) - 1) * axis.in_step + phase.offset + (phase.taps - 1) * axis.spacing;
    return phase.offset < 0 || last >= axis.in_length;
  });
}

void add_stretches(const PhasedAxis& axis, const Phase& phase, bool skips, std::vector<Stretch>& stretches) {
  const int64_t steps = steps_of(axis, phase);
  if (!skips) return stretches.push_back({{0, steps}, {0, phase.taps}});
  // A stretch ends where a tap enters x or leaves it.
  std::vector<int64_t> cuts{0, steps};
  for (int64_t tap = 0; tap < phase.taps; ++tap) {
    for (const int64_t edge : {int64_t{0}, axis.in_length})
      cuts.push_back(
          std::clamp<int64_t>(ceil_div(edge - phase.offset - tap * axis.spacing, axis.in_step), 0, steps));
  }
  std::ranges::sort(cuts);
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    if (cuts[i] == cuts[i - 1]) continue;
    const int64_t start = cuts[i - 1] * axis.in_step + phase.offset;
    const int64_t first = std::clamp<int64_t>(ceil_div(-start, axis.spacing), 0, phase.taps);
    const int64_t end = std::clamp(ceil_div(axis.in_length - start, axis.spacing), first, phase.taps);
    stretches.push_back({{cuts[i - 1], cuts[i] - cuts[i - 1]}, {first, end - first}});
  }
}

/// The micro-kernels' time for all the regions, in rows times taps, unless there are too many regions.
std::optional<double> time_of(const Convolution& problem, const PhasedAxes& axes, const AxisFlags& skips,
                              int64_t words) {
  // With fewer rows, a micro-kernel waits for its loads of B and for its own accumulators.
  constexpr double kLeastRows = 2.5;
  // A tile has only some of the images.
  constexpr int64_t kMostImages = 4;
  std::array<std::vector<Stretch>, kSpatialAxes> all;
  int64_t regions = 1;
  int64_t terms = words;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    if (axes[i].taps > kMostTapsPerAxis) return std::nullopt;
    for (const Phase& phase : axes[i].phases) add_stretches(axes[i], phase, skips[i], all[i]);
    regions *= std::ssize(all[i]);
    terms *= axes[i].most_taps;
  }
  if (regions > kMostRegions || regions * ceil_div(terms, kMaxKc) > kMostRegionBlocks) return std::nullopt;
  // If a block of k holds only a tap or two, small regions mostly share a batch with others.
  const double alone = 2 * words >= kMaxKc ? 0.2 : 1;
  const auto images = static_cast<double>(std::min(problem.images, kMostImages));
  double time = 0;
  for_each_index({std::ssize(all[0]), std::ssize(all[1]), std::ssize(all[2])}, [&](const Spatial& at) {
    double rows = images;
    double taps = 1;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      rows *= static_cast<double>(all[i][at[i]].steps.count);
      taps *= static_cast<double>(all[i][at[i]].taps.count);
    }
    time += taps * (rows + alone * std::max(kLeastRows - rows, 0.3));
  });
  return time;
}

std::optional<Skipping> priced(const Convolution& problem, const PhasedAxes& axes, const AxisFlags& skips,
                               int64_t words) {
  // With direct precision, even a weight that is not finite must act alike at any length of x.
  if (problem.direct) return std::nullopt;
  const std::optional<double> time = time_of(problem, axes, skips, words);
  const std::optional<double> whole = time ? time_of(problem, axes, {}, words) : std::nullopt;
  if (!time || !whole || *whole == 0) return std::nullopt;
  return Skipping{skips, *time / *whole};
}

AxisFlags padded_axes(const PhasedAxes& axes) {
  return {meets_padding(axes[0]), meets_padding(axes[1]), meets_padding(axes[2])};
}

}  // namespace

Skipping best_skipping(const Convolution& problem, const PhasedAxes& axes, int64_t words) {
  // Each further axis that is skipped makes more batches, which must pay for themselves.
  constexpr double kLeastGain = 0.97;
  const AxisFlags padded = padded_axes(axes);
  Skipping best;
  for_each_index({padded[0] ? 2 : 1, padded[1] ? 2 : 1, padded[2] ? 2 : 1}, [&](const Spatial& skips) {
    if (skips == Spatial{}) return;
    const std::optional<Skipping> some = priced(problem, axes, {skips[0] > 0, skips[1] > 0, skips[2] > 0}, words);
    if (some && some->time_share < best.time_share * kLeastGain) best = *some;
  });
  return best;
}

std::optional<Skipping> full_skipping(const Convolution& problem, const PhasedAxes& axes, int64_t words) {
  const Skipping all{padded_axes(axes)};
  return all.any() ? priced(problem, axes, all.axes, words) : all;
}

RegionSchedule::RegionSchedule(KSchedule whole, const PhasedAxes& axes, const Skipping& skipping, int64_t words,
                               int64_t step)
    : whole_(std::move(whole)) {
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    stretch_ends_[i].push_back(0);
    for (const Phase& phase : axes[i].phases) {
      add_stretches(axes[i], phase, skipping.axes[i], stretches_[i]);
      stretch_ends_[i].push_back(stretches_[i].size());
    }
  }
  if (!skipping.any()) return;

  block_ends_.push_back(0);
  batch_ends_.emplace_back();
  int64_t sum = 0;
  std::vector<Piece> pieces;
  for_each_phase(axes, [&](const Phases& phases) {
    const Stretches own = stretches(indices_of(axes, phases));
    most_regions_ = std::max(most_regions_, std::ssize(own[0]) * std::ssize(own[1]) * std::ssize(own[2]));
    const Spatial taps = taps_of(phases);
    int64_t term = 0;
    for (const KSchedule::Block& block : whole_.blocks(sum++)) {
      pieces.clear();
      for (KSegment rest : std::span(whole_.segments(block), block.segment_count)) {
        while (rest.count > 0) {
          const int64_t tap = term / words;
          const int64_t count = std::min(rest.count, words - term % words);
          pieces.push_back(
              {{tap / taps[2] / taps[1], tap / taps[2] % taps[1], tap % taps[2]}, {rest.a, rest.b_row, count}});
          rest = {rest.a + count * step, rest.b_row + count, rest.count - count};
          term += count;
        }
      }
      add_batches(pieces, own, step);
      block_ends_.push_back(batch_ends_.size() - 1);
    }
  });
}

void RegionSchedule::add_batches(std::span<const Piece> pieces, const Stretches& stretches, int64_t step) {
  using Kept = std::bitset<kMaxKc>;  // A bit for each piece.
  std::array<std::vector<Kept>, kSpatialAxes> by_stretch;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    for (const Stretch& stretch : stretches[i]) {
      Kept& kept = by_stretch[i].emplace_back();
      for (std::size_t piece = 0; piece < pieces.size(); ++piece)
        kept[piece] = pieces[piece].tap[i] >= stretch.taps.first && pieces[piece].tap[i] < stretch.taps.end();
    }
  }
  std::vector<std::pair<Kept, int>> left;
  for_each_index(counts_of(stretches), [&](const Spatial& at) {
    left.emplace_back(by_stretch[0][at[0]] & by_stretch[1][at[1]] & by_stretch[2][at[2]], left.size());
  });

  while (!left.empty()) {
    const Kept kept = left.front().first;
    for (const auto& [own, region] : left) {
      if (own == kept) regions_.push_back(region);
    }
    std::erase_if(left, [&](const auto& entry) { return entry.first == kept; });
    if (kept.any()) {
      int64_t terms = 0;
      for (std::size_t piece = 0; piece < pieces.size(); ++piece)
        terms += kept[piece] ? pieces[piece].segment.count : 0;
      KBlockCutter joiner(terms, step, [&](std::span<const KSegment> joined) {
        segments_.insert(segments_.end(), joined.begin(), joined.end());
      });
      for (std::size_t piece = 0; piece < pieces.size(); ++piece) {
        if (kept[piece]) joiner.add(pieces[piece].segment);
      }
    }
    batch_ends_.push_back({segments_.size(), regions_.size()});
  }
}

RegionSchedule::Stretches RegionSchedule::stretches(const Spatial& phases) const {
  Stretches some;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const std::size_t first = stretch_ends_[i][phases[i]];
    some[i] = std::span(stretches_[i]).subspan(first, stretch_ends_[i][phases[i] + 1] - first);
  }
  return some;
}

int64_t RegionSchedule::table_bytes() const {
  int64_t bytes = whole_.table_bytes() + bytes_held(block_ends_) + bytes_held(batch_ends_) + bytes_held(segments_) +
                  bytes_held(regions_);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) bytes += bytes_held(stretches_[i]) + bytes_held(stretch_ends_[i]);
  return bytes;
}

}  // namespace tilewright::cpu
