// Measures a convolution's result for the norm that follows it, while the result is still in the cache.
//
// The tiles depend on the number of cores, and the bits of the statistics must not. So the sums are not taken by
// tile. Each image's positions are cut into blocks by the shape alone, and the thread that writes the last results
// of a block sums the whole block. At the end the blocks' sums are merged in their order.
#pragma once

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/moment_kernels.h"
#include "backends/cpu/expr/evaluator.h"

namespace tilewright::cpu {

class ResultStatistics {
 public:
  /// The problem must ask for statistics.
  ResultStatistics(const ConvProblem& problem, const Target& target);

  /// The size of `shared` below, which all the workers use.
  int64_t shared_bytes() const { return arena_.bytes(); }

  /// Before any tile.
  void start(std::byte* shared) const;
  /// After the box's results have been written. Threads may call it at the same time.
  void add_tile(const Box& box, std::byte* shared, const Launch& launch) const;
  /// After all the tiles, it writes the norm's factors with up to that many workers.
  void finish(std::byte* shared, const Launch& launch, int workers) const;

 private:
  /// The averages of d and of its square over a group, where d is a value less some origin.
  struct Moments {
    double mean = 0;
    double mean_square = 0;
  };

  // Blocks are counted through all the images.
  Range positions_of(int64_t block) const;
  ChannelSums sums_of(int64_t block, std::byte* shared) const;
  /// Notes that `count` more of the block's results have been written, and sums the block if they were its last.
  void count_results(int64_t block, int64_t count, std::byte* shared, const Launch& launch) const;
  void sum_block(int64_t block, std::byte* shared, const Launch& launch) const;
  Moments merge(Range blocks, Range channels, double origin, std::byte* shared) const;

  ConvProblem::Statistics wanted_;
  int64_t images_;
  int64_t channels_;  ///< Of all the convolution's groups.
  Spatial lengths_;
  int64_t positions_;
  DataStrides result_;
  Strided cells_;  ///< Where an image's positions lie in the result.
  int64_t block_positions_;
  int64_t image_blocks_;
  int merging_workers_;
  std::optional<Evaluator> to_rows_;  ///< Makes rows of adjacent float32 channels, unless the result has them.
  decltype(MomentKernels::add_rows) add_rows_;
  // In the shared memory.
  Arena arena_;
  int64_t missing_at_;  ///< For each block, the number of its results that have not been written.
  int64_t sums_at_;
};

}  // namespace tilewright::cpu
