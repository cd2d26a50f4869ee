// How a resampling is cut into tiles, and a tile's work into passes.
#pragma once

#include <bitset>
#include <vector>

#include "backends/cpu/resample/resampling.h"

namespace tilewright::cpu {

/// Resamples a tile along one axis, or along several at once, from the tensor or the previous pass's buffer.
struct ResamplePass {
  PoolAxis line = kWidth;  ///< The innermost of its axes.
  std::bitset<kPoolAxes> axes{};
  Traversal traversal = Traversal::runs;
  int64_t lanes = 1;       ///< In a vector.
  int64_t cell_lanes = 1;  ///< Those that one cell of the line fills. A tile cuts a cell only for Traversal::runs.
  int64_t lane_bytes = 4;  ///< In the buffers.

  bool has_patches() const { return traversal != Traversal::runs && traversal != Traversal::singles; }
  /// The lanes that one patch can take its first taps from.
  int64_t source_lanes() const { return traversal == Traversal::wide_patches ? 2 * lanes : lanes; }
};

/// Passes along the outer axes need no shuffles, so they should take the larger of the input and the result.
enum class PassOrder : bool { outer_first, inner_first };

/// None of it depends on the number of cores.
struct ResampleSchedule {
  Order order = Order::planar;
  std::vector<ResamplePass> passes;
  PoolIndex tile{};   ///< The results in a full tile.
  PoolIndex cells{};  ///< The most cells that a tile reads.
  /// Along these axes a tile reads every cell, used or not, so that its lines lie without gaps.
  std::bitset<kPoolAxes> reads_whole{};
  bool gathers = false;         ///< The input's strides do not suit the first pass.
  bool buffers_result = false;  ///< The result's do not suit the last.
  int64_t buffer_bytes = 0;
  double cycles = 0;  ///< A rough count, for the whole tensor.
};

/// The same resampling with its images as further channels or as slices, where that lets a tile take several.
Resampling with_images_merged(Resampling resampling);

ResampleSchedule schedule_resampling(const Resampling& resampling, PassOrder order, const Target& target);

}  // namespace tilewright::cpu
