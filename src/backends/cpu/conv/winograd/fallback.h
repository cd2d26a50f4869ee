// The direct formula for the results that the guards refuse to a fast form. It reads the tile that the fast form
// has staged, and runs as fast as channel_lanes would.
#pragma once

#include <optional>

#include "backends/cpu/conv/direct_gemm.h"
#include "backends/cpu/conv/tiled_conv.h"

namespace tilewright::cpu {

/// It multiplies float32 by the fast form's plain panels. But where the processor has products of bf16 pairs, which
/// are twice as fast, it packs panels of its own, and reads the cells as they were before they were widened.
class Fallback {
 public:
  Fallback(const ConvProblem& problem, const Stager& stager, const Target& target);

  int64_t packed_bytes() const { return packer_ ? packer_->panels().bytes() + kWorkspaceAlignment : 0; }
  int64_t workspace_bytes() const { return packer_ ? packer_->workspace_bytes() : 0; }
  void pack(const std::byte* weight, std::byte* own_packed, const Launch& launch) const;

  /// The task's packed weights start with the plain panels. The rows are offsets into its staged cells and its
  /// sums, and may be overwritten.
  void multiply(const TiledConv::Task& task, const Stager& stager, int64_t phase, std::span<IndirectRow> rows,
                const std::byte* own_packed, const LongSums& long_sums) const;

 private:
  Arithmetic arithmetic_;
  DirectGemm products_;
  std::optional<WeightPacker> packer_;
  KSchedule schedule_;  ///< A sum for each phase.
};

}  // namespace tilewright::cpu
