#include "backends/cpu/conv/sliding/channel_design.h"

#include <numeric>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {
namespace {

using Kernels = SlidingChannelKernels;

/// There is none unless the last two axes are alike, and the rows fill most of the bands.
Kernels::Entry band_kernel_for(const ConvProblem& problem, const PhasedAxes& axes, const Target& target) {
  const int64_t taps = problem.axes[2].kernel;
  const int64_t stride = AxisLines::stride_if_shared(axes[2]);
  if (problem.transposed || problem.taps() > kMaxKc) return {};
  for (const PhasedAxis& axis : {axes[1], axes[2]}) {
    if (axis.kernel != taps || axis.most_taps != taps || AxisLines::stride_if_shared(axis) != stride ||
        !AxisLines::can_share_cells(axis))
      return {};
  }
  const Kernels::Entry kernel = kernels_for<Kernels>(target).band_kernel(problem.dtype, taps, stride);
  const int64_t rows = ceil_div(axes[1].out_length, AxisLines::count_if_shared(axes[1]));
  if (kernel.run == nullptr || 6 * rows < 5 * round_up(rows, kernel.results)) return {};
  // Two cores could share a single band only by cutting it short, which took twice as long as rows on Zen 5.
  const bool is_single = problem.images * problem.out_length(0) == 1 && axes[1].out_length <= kernel.results;
  return is_single ? Kernels::Entry{} : kernel;
}

/// The taps of the next segment. A length that divides those that are left saves a pass; otherwise the longest is
/// best.
template <class KernelFor>
int64_t segment_taps(int64_t left, KernelFor kernel_for) {
  int64_t taps = 1;
  for (int64_t count = 2; count <= std::min(left, Kernels::kMostTaps); ++count) {
    const bool keeps_divisor = left % taps == 0 && left % count != 0 && (taps > 2 || left == 2 * taps);
    if (kernel_for(count).run != nullptr && !keeps_divisor) taps = count;
  }
  return taps;
}

/// Cuts a line's taps into segments that there are kernels for.
template <class KernelFor>
ChannelDesign::Line line_of(const AxisLines& axis, int64_t index, int64_t in_channels, KernelFor kernel_for) {
  ChannelDesign::Line line{{}, kMaxKc};
  const auto pass_for = [&](int64_t taps) -> ChannelDesign::Pass& {
    const auto found = std::ranges::find(line.passes, taps, &ChannelDesign::Pass::taps);
    if (found != line.passes.end()) return *found;
    line.block_results = std::min(line.block_results, kernel_for(taps).results);
    line.passes.push_back({kernel_for(taps), taps, kMaxKc / (taps * in_channels), {}});
    return line.passes.back();
  };
  const int64_t all = axis.taps(index);
  const int64_t period = axis.tap_period();
  // Results that no tap reaches are still stored.
  if (all == 0) pass_for(1);
  for (int64_t first = 0; first < std::min(period, all); ++first) {
    for (int64_t tap = first, taps = 0; tap < all; tap += taps * period) {
      const int64_t left = ceil_div(all - tap, period);
      if (taps == 0 || left < taps) taps = segment_taps(left, kernel_for);
      pass_for(taps).segments.push_back(axis.segment(index, tap));
    }
  }
  return line;
}

/// How many cells that lie that far apart the first cache holds for certain. They compete for fewer of its sets,
/// the higher the power of two that divides their distance.
int64_t cells_in_cache(int64_t step, const Target& target) {
  constexpr int64_t kWayBytes = 4096;
  return target.l1_bytes / std::max(std::gcd(step, kWayBytes), kLineBytes);
}

Extents tile_of(const ConvProblem& problem, const ChannelDesign& design, const Target& target) {
  constexpr int64_t kTilesPerCore = 4;
  // When two cores share the channels of a cell, the hardware prefetches each one's results for the other. On Zen 5
  // that took up to three times as long, and still twice with runs of 2 KiB. So each should have pages of its own.
  constexpr int64_t kLongRunBytes = 8192;
  // The windows at the ends of a band load cells twice. On Zen 5, 7 steps take a third longer for each than 56.
  constexpr int64_t kLeastBandSteps = 14;
  const int64_t group_bytes = problem.out_channels * int64_t{sizeof(float)};
  const int64_t units = ceil_div(problem.groups, design.group_unit);
  const int64_t unit_weights = design.group_unit * problem.out_channels / design.lanes * design.panel_bytes;
  const int64_t block = design.lines[0].block_results;
  const int64_t row_unit = design.row_unit();
  const int64_t column_unit = design.axes[2].count() * (design.has_bands() ? 1 : block);
  const int64_t row_units = ceil_div(problem.out_length(1), row_unit);
  const int64_t column_units = ceil_div(problem.out_length(2), column_unit);

  // Each block reads the tile's weights again, and the epilogue its results.
  const int64_t tile_bytes = design.has_bands() ? target.l2_bytes / 4 : target.l1_bytes;
  int64_t groups = even_share(units, target.l2_bytes / 8 / unit_weights);
  const int64_t cells = tile_bytes / (std::min(groups * design.group_unit, problem.groups) * group_bytes);
  int64_t columns = even_share(
      column_units, std::max<int64_t>(cells / row_unit / column_unit, design.has_bands() ? kLeastBandSteps : 1));
  const int64_t outer = problem.images * problem.out_length(0);
  const auto tiles_with = [&](int64_t rows) {
    return outer * ceil_div(units, groups) * ceil_div(row_units, rows) * ceil_div(column_units, columns);
  };
  const int64_t wanted = target.cores > 1 ? kTilesPerCore * target.cores : 1;
  int64_t rows = even_share(row_units, cells / (row_unit * columns * column_unit));
  rows = std::min(rows, std::max<int64_t>(row_units / ceil_div(wanted, tiles_with(row_units)), 1));

  // A few tiles are cut further, so that all the cores get equally many, unless that would leave only short runs
  // or short rows.
  if (const int64_t tiles = tiles_with(rows); tiles < wanted) {
    const int64_t pieces = target.cores / std::gcd<int64_t>(tiles, target.cores);
    if (groups * design.group_unit * group_bytes >= pieces * kLongRunBytes ||
        (columns < pieces && tiles < target.cores)) {
      groups = ceil_div(groups, pieces);
    } else if (tiles < target.cores || columns * column_unit >= pieces * kLeastBandSteps) {
      columns = ceil_div(columns, pieces);
    }
  }
  return {1,
          std::min(groups * design.group_unit, problem.groups),
          problem.out_channels,
          {1, std::min(rows * row_unit, problem.out_length(1)),
           std::min(columns * column_unit, problem.out_length(2))}};
}

}  // namespace

std::optional<LaneFeed> feed_for(const ConvProblem& problem, int64_t lanes) {
  const int64_t ins = problem.in_channels;
  const int64_t outs = problem.out_channels;
  if (ins == 1 && outs == 1) return LaneFeed::load;
  // Within its group, each vector starts at a multiple of this. So does the last, which steps back.
  const int64_t unit = std::gcd(lanes, outs);
  const int64_t most_groups = std::min(ceil_div(outs - unit + lanes, outs), problem.groups);
  // The indices of the permutations come from a table with an entry for each of a group's output channels.
  constexpr int64_t kLongestTable = 1024;
  const bool permutes = outs <= kLongestTable && most_groups * ins <= lanes && problem.groups * ins >= lanes;
  if (problem.dtype == DType::f32 && ins % 2 == 0 && most_groups <= (permutes ? 1 : 2)) return LaneFeed::broadcast;
  return permutes ? std::optional(LaneFeed::permute) : std::nullopt;
}

int64_t group_unit_of(const ConvProblem& problem, const Target& target) {
  const int64_t lanes = target.vector_bytes() / int64_t{sizeof(float)};
  return lanes / std::gcd(lanes, problem.out_channels);
}

ChannelDesign::ChannelDesign(const ConvProblem& problem, const Target& target)
    : lanes(target.vector_bytes() / int64_t{sizeof(float)}),
      feed(feed_for(problem, lanes).value_or(LaneFeed::load)),
      panel_bytes(problem.taps() * problem.in_channels * target.vector_bytes()),
      group_unit(group_unit_of(problem, target)) {
  const PhasedAxes phased = phases_of(problem);
  const Kernels::Entry band = feed == LaneFeed::load ? band_kernel_for(problem, phased, target) : Kernels::Entry{};
  if (band.run != nullptr) block_axis = 1;
  const PhasedAxis& last = phased[2];
  const int64_t stride = AxisLines::stride_if_shared(last);
  const auto row_kernel = [&](int64_t taps, int64_t at_stride, int64_t results) {
    return kernels_for<Kernels>(target).row_kernel(problem.dtype, feed, taps, at_stride, results);
  };
  // With a stride, there are kernels for a few lengths only, and one of them must cut the taps evenly.
  int64_t strided_taps = std::min(last.most_taps, Kernels::kMostTaps);
  while (strided_taps > 1 &&
         (last.most_taps % strided_taps != 0 || row_kernel(strided_taps, stride, 1).run == nullptr))
    --strided_taps;
  const bool shares_cells = AxisLines::can_share_cells(last) && (stride == 1 || strided_taps > 1);
  int64_t tap_bytes = problem.taps() * target.vector_bytes();
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    tap_bytes /= problem.axes[i].kernel;
    axes.emplace_back(phased[i], i > 0 && (has_bands() || (i == 2 && shares_cells)), problem.transposed,
                      problem.x.cell[i], tap_bytes);
  }

  // A block's cells are read again for each input channel, so it should be no longer than the cache holds.
  const AxisLines& axis = axes[block_axis];
  const int64_t results =
      std::min(ceil_div(last.out_length, axis.count()), cells_in_cache(axis.x_step(), target) / axis.stride());
  const auto kernel_for = [&](int64_t taps) {
    if (has_bands()) return taps == last.kernel ? band : Kernels::Entry{};
    return axis.stride() == 1 || taps == strided_taps ? row_kernel(taps, axis.stride(), results) : Kernels::Entry{};
  };
  for (int64_t i = 0; i < std::min(axis.count(), problem.out_length(block_axis)); ++i)
    lines.push_back(line_of(axis, i, problem.in_channels, kernel_for));
  tile = tile_of(problem, *this, target);
}

}  // namespace tilewright::cpu
