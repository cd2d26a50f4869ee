#pragma once

#include "backends/cpu/resample/tables.h"

namespace tilewright::cpu {

/// Where a pass puts its results.
struct PassOutput {
  std::byte* corner;
  PoolIndex strides;
  PoolIndex extent;
  bool may_stream;
};

/// Cuts one pass over a tile into calls of its kernel.
class PassRunner {
 public:
  using Tables = std::array<const std::byte*, kPoolAxes>;

  PassRunner(const Resampling& resampling, const ResampleSchedule& schedule, std::size_t index,
             int64_t lines_per_table, const Target& target);

  const ResamplePass& pass() const { return pass_; }

  /// `cells` is the length of the input's lines. Returns what the kernel does.
  bool run(const BoxView& in, int64_t cells, const PassOutput& out, const Tables& tables) const;

 private:
  struct Loop;

  bool run_loops(std::span<const Loop> loops, ResampledLines& lines, const SourceRows& rows) const;
  SourceRows rows_of(const SourceRows& outer, const Taps& taps, int64_t cell_step) const;

  ResamplePass pass_;
  Blend blend_;
  Order order_;
  int64_t in_bytes_;  ///< Of an element.
  int64_t out_bytes_;
  int64_t lines_per_table_;
  ResampleKernels::Resample kernel_;
};

}  // namespace tilewright::cpu
