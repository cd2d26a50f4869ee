// The bias and the epilogue of the sliding strategies. A kernel applies what it can in registers, and stores into
// the result. The rest follows while the tile is in cache, from a buffer of float32 if the result is narrower.
#pragma once

#include "backends/cpu/cast/kernels.h"
#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/sliding/destination.h"
#include "backends/cpu/copy/box_mover.h"

namespace tilewright::cpu {

class TileOutput {
 public:
  struct Abilities {
    bool applies_silu = false;
    /// The kernel stores at a Destination's own strides, by which it also finds a residual.
    bool adds_residual = true;
  };

  /// A tile has all the channels of its groups, and is at most as large as `most`.
  TileOutput(const ConvProblem& problem, const Extents& most, Abilities kernel, const Target& target, Arena& arena);

  int64_t element_bytes() const { return element_bytes_; }
  /// Those of a Destination, in bytes.
  const DataStrides& strides() const { return strides_; }

  Destination begin(const Box& tile, std::byte* scratch, const Launch& launch) const;
  void end(const Box& tile, const Destination& stored, const Launch& launch) const {
    if (epilogue_.has_work()) epilogue_.run(launch, tile, stored.out, strides_);
  }

 private:
  /// As adjacent float32.
  const std::byte* bias_of(Range channels, std::byte* scratch, const Launch& launch) const;

  bool applies_silu_;
  ConvEpilogue epilogue_;
  int64_t element_bytes_;
  bool is_buffered_;
  DataStrides strides_;
  int64_t out_channels_;
  std::size_t operands_;
  std::optional<Strided> bias_;
  BoxMover bias_mover_;
  ConvertStep widen_bias_;
  // In the scratch memory.
  std::array<int64_t, 2> bias_at_{};
  int64_t buffer_at_ = 0;
};

}  // namespace tilewright::cpu
