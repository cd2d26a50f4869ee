// The sums from which the statistics of a convolution's result are made.
#pragma once

#include <cstddef>

#include "core/integers.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Arrays with an entry for each of some channels. The sums are those of d and of its square, where d is a value
/// less the channel's origin.
struct ChannelSums {
  double* origins;
  double* sums;
  double* squares;

  ChannelSums from_channel(int64_t channel) const { return {origins + channel, sums + channel, squares + channel}; }
};

struct MomentKernels {
  /// Adds rows of adjacent float32 channels, `pitch` bytes apart, to the sums. Each channel takes its rows in their
  /// order, so the bits do not depend on how the rows or the channels are cut into calls. As many
  /// rows again are prefetched for the next call.
  void (*add_rows)(const std::byte* rows, int64_t pitch, int64_t count, int64_t channels, ChannelSums sums);

  template <InstructionSet>
  static const MomentKernels& compiled();
};

}  // namespace tilewright::cpu
