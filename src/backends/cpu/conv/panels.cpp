#include "backends/cpu/conv/panels.h"

#include <cstdlib>
#include <cstring>

namespace tilewright::cpu {

Panels panels_of(const Convolution& problem, Lanes order, const Arithmetic& arithmetic, const Target& target) {
  const int64_t taps_in_lanes = order == Lanes::taps ? problem.taps() : 1;
  const int64_t rows = problem.taps() / taps_in_lanes * ceil_div(problem.in_channels, arithmetic.depth);
  if (order == Lanes::groups)
    return {problem.out_channels, problem.groups, arithmetic.lanes, arithmetic.lanes, rows, arithmetic.word_bytes};
  const bool by_planes = order == Lanes::positions;
  const int64_t lanes = problem.out_channels * taps_in_lanes;
  const int64_t unit = by_planes ? 1 : arithmetic.lanes;
  const int64_t widest =
      by_planes ? MicroKernels::max_planes(target.isa) : MicroKernels::max_nr_vectors(target.isa);
  return Panels::balanced(problem.groups, rows, lanes, unit, widest, arithmetic.word_bytes);
}

WeightPacker::WeightPacker(const Convolution& problem, Lanes order, const Arithmetic& arithmetic,
                           const Target& target)
    : problem_(problem),
      arithmetic_(arithmetic),
      panels_(panels_of(problem, order, arithmetic, target)),
      has_taps_in_lanes_(order == Lanes::taps),
      taps_(has_taps_in_lanes_ ? 1 : problem.taps()),
      set_stride_(order == Lanes::groups ? problem.weight.out : problem.weight.group),
      lane_stride_(order == Lanes::groups ? problem.weight.group
                   : has_taps_in_lanes_   ? problem.weight.tap[2]
                                          : problem.weight.out),
      mover_(arithmetic.stored_bytes, target) {
  // A piece that is converted is gathered first, and should stay in cache.
  const int64_t channel_bytes = taps_ * panels_.width * arithmetic.stored_bytes;
  const int64_t channels = target.l2_bytes / 16 / channel_bytes;
  const int64_t all_channels = round_up(std::max<int64_t>(problem.in_channels, 1), arithmetic.depth);
  channels_per_task_ = std::clamp(round_down(channels, 4 * arithmetic.depth), arithmetic.depth, all_channels);
  sets_per_task_ = std::clamp<int64_t>(channels / all_channels, 1, panels_.sets);
  if (arithmetic.weight || arithmetic.depth > 1)
    scratch_bytes_ = round_up(sets_per_task_ * channels_per_task_ * channel_bytes, kWorkspaceAlignment);
  workers_ = plan_workers(target, tasks(), 4 * panels_.bytes());
}

int64_t WeightPacker::tasks() const {
  return ceil_div(panels_.sets, sets_per_task_) * panels_.per_set() *
         ceil_div(problem_.in_channels, channels_per_task_);
}

void WeightPacker::gather(BoxAxes rows, Range lanes, int64_t tap_bytes, const std::byte* weight,
                          std::byte* to) const {
  const int64_t bytes = arithmetic_.stored_bytes;
  if (has_taps_in_lanes_) {
    return for_each_tap_run(problem_, lanes, problem_.axes[2].kernel, [&](const TapRun& run) {
      mover_.move(BoxAxes(rows).add(run.count, bytes, lane_stride_),
                  weight + run.channel * problem_.weight.out + dot(run.tap, problem_.weight.tap),
                  to + (run.lane - lanes.first) * bytes);
    });
  }
  // A transposed filter's taps count from its end.
  int64_t tap_stride = problem_.transposed ? -tap_bytes : tap_bytes;
  for (std::size_t i = kSpatialAxes; i-- > 0; tap_stride *= problem_.axes[i].kernel)
    rows.add(problem_.axes[i].kernel, tap_stride, problem_.weight.tap[i]);
  mover_.move(rows.add(lanes.count, bytes, lane_stride_), weight + lanes.first * lane_stride_,
              to + (problem_.transposed ? (taps_ - 1) * tap_bytes : 0));
}

WeightPacker::Piece WeightPacker::pack_piece(const std::byte* weight, std::byte* packed, int64_t task,
                                             std::byte* scratch) const {
  const auto next_piece = [&](int64_t length, int64_t size) {
    const int64_t first = task % ceil_div(length, size) * size;
    task /= ceil_div(length, size);
    return Range{first, std::min(size, length - first)};
  };
  // Pieces follow each other in the weight's own order.
  const bool lanes_first = std::abs(lane_stride_) < std::abs(problem_.weight.in);
  Range lanes = lanes_first ? next_piece(panels_.lanes, panels_.width) : Range{};
  const Range channels = next_piece(problem_.in_channels, channels_per_task_);
  if (!lanes_first) lanes = next_piece(panels_.lanes, panels_.width);
  const Range sets = next_piece(panels_.sets, sets_per_task_);
  const int64_t panel = lanes.first / panels_.width;
  const int64_t width = panels_.width_of(panel);
  const int64_t words = ceil_div(channels.count, arithmetic_.depth);
  const int64_t packed_tap = panels_.rows / taps_ * width * panels_.lane_bytes;
  const int64_t packed_set = panels_.set_bytes();
  packed += panels_.offset(sets.first, panel, channels.first / arithmetic_.depth);

  // The stored elements go straight to their places, or else to the scratch memory in the same order.
  const bool converts = scratch_bytes_ > 0;
  std::byte* gathered = converts ? scratch : packed;
  const int64_t row_bytes = width * arithmetic_.stored_bytes;
  const int64_t piece_bytes = words * arithmetic_.depth * row_bytes;
  const int64_t tap_bytes = converts ? piece_bytes : packed_tap;
  const int64_t set_bytes = converts ? taps_ * piece_bytes : packed_set;
  if (lanes.count < width || channels.count < words * arithmetic_.depth) {
    BoxAxes().add(sets.count, set_bytes, 0).add(taps_, tap_bytes, 0).for_each([&](const Offsets& at) {
      std::memset(gathered + at[kOut], 0, piece_bytes);
    });
  }
  gather(BoxAxes().add(sets.count, set_bytes, set_stride_).add(channels.count, row_bytes, problem_.weight.in),
         lanes, tap_bytes, weight + sets.first * set_stride_ + channels.first * problem_.weight.in, gathered);
  const Piece piece{sets, panel, {channels.first / arithmetic_.depth, words}};
  if (!converts) return piece;

  BoxAxes pieces;
  pieces.add(sets.count, packed_set, set_bytes).add(taps_, packed_tap, tap_bytes);
  const Axis* const adjoining = pieces.find(kOut, words * width * panels_.lane_bytes);
  const int64_t rows = words * (adjoining != nullptr ? pieces.take(adjoining).length : 1);
  pieces.for_each([&](const Offsets& at) {
    if (arithmetic_.depth > 1) {
      arithmetic_.interleave(gathered + at[kIn], packed + at[kOut], rows, width);
    } else {
      arithmetic_.weight(gathered + at[kIn], packed + at[kOut], rows * width);
    }
  });
  return piece;
}

}  // namespace tilewright::cpu
