// Weights as the channel kernels read them. Each vector of output channels has a panel, with a vector of float32
// for every input channel and tap. The last panel steps back to end with the channels.
#pragma once

#include <optional>

#include "backends/cpu/cast/kernels.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/gemm/pack_kernels.h"
#include "ops/conv.h"

namespace tilewright::cpu {

class ChannelPacker {
 public:
  ChannelPacker(const Convolution& problem, const Target& target);

  int64_t panels() const { return ceil_div(channels_, lanes_); }
  int64_t bytes() const;
  int64_t scratch_bytes() const { return !matrix_ && widen_ != nullptr ? panel_bytes_ : 0; }

  /// On the calling thread. `to` is the place of the first of the panels.
  void pack(const std::byte* weight, Range panels, std::byte* to, std::byte* scratch) const;

 private:
  /// For any strides. It keeps the weight's type.
  void gather(const std::byte* weight, int64_t first_channel, std::byte* to) const;

  WeightStrides strides_;
  int64_t out_channels_;  ///< Of one group.
  int64_t channels_;
  int64_t lanes_;
  int64_t stored_bytes_;
  int64_t terms_;
  int64_t panel_bytes_;
  BoxAxes filter_;
  /// The weight's strides as a matrix with a column for each output channel, if it is one.
  std::optional<BlockIn> matrix_;
  PackKernels::Pack pack_matrix_;
  BoxMover mover_;
  ConvertStep widen_;
};

}  // namespace tilewright::cpu
