// The kernels of depthwise and grouped convolutions whose channels are adjacent. The lanes of a vector hold
// consecutive output channels, whichever groups those belong to.
#pragma once

#include "backends/cpu/conv/sliding/destination.h"
#include "tilewright/dtype.h"

namespace tilewright::cpu {

/// How a kernel brings each lane an input channel of its own group.
enum class LaneFeed : std::uint8_t {
  load,       ///< Depthwise: lane and channel are the same.
  permute,    ///< One vector of x holds the inputs of all the lanes.
  broadcast,  ///< The lanes belong to one group or to two, which have an even number of float32 input channels.
};

/// Consecutive taps along a block. For the block's result q, tap t reads cell q * stride + t.
struct TapRow {
  int64_t x;           ///< The offset of cell 0.
  int64_t weights;     ///< The offset of the first tap.
  std::uint64_t mask;  ///< A bit for each cell that is read: those that are not padding, and that a result needs.
};

/// A few evenly spaced results, for a range of output channels. Offsets and steps are in bytes.
struct ChannelBlock {
  int64_t results;
  const std::byte* x;  ///< At channel 0.
  int64_t cell_step;
  int64_t tap_step;
  const TapRow* tap_rows;
  const TapRow* tap_rows_end;

  /// Each vector of output channels has a panel, with a vector for each tap, for one input channel after another.
  const std::byte* weights;
  int64_t panel_bytes;
  int64_t channel_step;

  Range channels;        ///< At least a vector. The last vector steps back to end with them.
  int64_t in_channels;   ///< Of one group.
  int64_t out_channels;  ///< Of one group.
  int64_t groups;
  /// For LaneFeed::permute: entry i is i / out_channels * in_channels.
  const std::int32_t* group_starts;

  Destination to;
  int64_t out_offset;
  int64_t out_step;

  /// A row kernel may take its sums in several calls. Between them they lie here, as a whole block for each panel.
  float* partial_sums;
  bool resumes;
  bool suspends;

  /// A band kernel moves the block along a second axis, for this many steps. Each of its TapRows is the first
  /// column of a square of taps, which lies row by row in the panel.
  int64_t steps;
  Range cells_inside;  ///< Those of that axis that are read.
  int64_t x_advance;   ///< From one of its cells to the next.
  int64_t out_advance;
  /// Whether another core may be writing the row of results before the band's first.
  bool follows_other_core;
};

struct SlidingChannelKernels {
  struct Entry {
    void (*run)(const ChannelBlock&) = nullptr;  ///< Null if there is no such kernel.
    int64_t results = 0;                         ///< The most that a block may have.
    bool has_silu = false;
  };

  static constexpr int64_t kMostTaps = 7;

  /// For TapRows of that many taps. There is always one for a single tap at a stride of 1, and no other has longer
  /// blocks. `useful_results` is the most that a block could make use of.
  Entry (*row_kernel)(DType, LaneFeed, int64_t taps, int64_t stride, int64_t useful_results);
  /// For a depthwise convolution with that many taps, and that stride, on both axes.
  Entry (*band_kernel)(DType, int64_t taps, int64_t stride);

  template <InstructionSet>
  static const SlidingChannelKernels& compiled();
};

}  // namespace tilewright::cpu
