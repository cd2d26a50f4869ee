// Brings planar tensors to the kernels for adjacent channels. A tile's rows of x are transposed into a buffer, and
// its results out of another, while both are in cache.
#pragma once

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/sliding/channel_design.h"
#include "backends/cpu/copy/box_mover.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

/// A one-dimensional convolution on shorter lines is mostly their ends. On Zen 5, lines of 3 vectors took twice as
/// long with positions in the lanes as transposed, and lines of 25 two thirds as long.
inline constexpr int64_t kFewestLineVectors = 6;
/// From about this many taps, a depthwise filter's unaligned loads cost more than two transpositions, on Zen 5.
inline constexpr int64_t kFewestTapsToTranspose = 12;

/// For a problem that the kernels for adjacent channels could otherwise take.
Verdict consider_transposing(const ConvProblem& problem, const Target& target);

/// The problem as the kernels see it, with the strides of a tile's buffer in place of those of x. They may decide
/// the order of a sum, so they do not depend on the cores.
ConvProblem with_transposed_x(ConvProblem problem, const Target& target);

/// A few whole rows of a few groups, for a design of with_transposed_x(problem).
Extents transposed_tile(const ConvProblem& problem, const ChannelDesign& design, const Target& target);

class Transposer {
 public:
  /// `most` is the largest tile, and `result_bytes` the size of a result as the kernels store it.
  Transposer(const ConvProblem& problem, const Extents& most, int64_t result_bytes, const Target& target,
             Arena& arena);

  /// Fills the buffer of x, and returns where the image's first cell would lie if the buffer held it all.
  const std::byte* read(const Box& tile, const std::byte* x, std::byte* scratch) const;

  std::byte* results(std::byte* scratch) const { return scratch + results_at_; }
  const DataStrides& result_strides() const { return result_strides_; }

  /// `to` is the place of the tile's first result.
  void write(const Box& tile, std::byte* scratch, std::byte* to, const DataStrides& strides) const;

 private:
  ConvProblem problem_;
  DataStrides cell_strides_;
  DataStrides result_strides_;
  BoxMover cell_mover_;
  BoxMover result_mover_;
  // In the scratch memory.
  int64_t cells_at_;
  int64_t results_at_;
};

}  // namespace tilewright::cpu
