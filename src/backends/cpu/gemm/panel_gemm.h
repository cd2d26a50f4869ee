#pragma once

#include "backends/cpu/gemm/k_blocks.h"
#include "backends/cpu/gemm/panels.h"

namespace tilewright::cpu {

/// The micro-kernels for a packed B, and the loop that takes a KSchedule's sum through some of its panels.
class PanelGemm {
 public:
  PanelGemm(const Panels& panels, GemmType type, const Target& target)
      : panels_(panels),
        full_(kernels_for<MicroKernels>(target).gemm(type, panels.width / panels.unit)),
        last_(kernels_for<MicroKernels>(target).gemm(type, panels.width_of(panels.per_set() - 1) / panels.unit)) {}

  MicroKernels::Gemm kernel(int64_t panel) const { return panel + 1 < panels_.per_set() ? full_ : last_; }

  /// Computes those columns of C. In `gemm`, `b` is the start of all the panels, while `c` and any `c_init` point
  /// to the first of the columns. Calls after_block(index) after each block of k.
  template <class AfterBlock>
  void multiply(const KSchedule& schedule, int64_t sum, int64_t set, Range columns, const MicroGemm& gemm,
                AfterBlock after_block) const {
    const int64_t first = columns.first / panels_.width;
    const int64_t end = ceil_div(columns.end(), panels_.width);
    const int64_t blocks_ahead = end - first == 1 && gemm.m <= kFewRows ? 2 : 1;
    int64_t index = 0;
    for (const KSchedule::Block& block : schedule.blocks(sum)) {
      MicroGemm part = gemm;
      part.segments = schedule.segments(block);
      part.segment_count = block.segment_count;
      const int64_t row = part.segments->b_row;
      for (int64_t panel = first; panel < end; ++panel) {
        const int64_t lane_offset = (panel - first) * panels_.width * panels_.lane_bytes;
        const int64_t next = panel + 1 < end ? panels_.offset(set, panel + 1, row)
                                             : panels_.offset(set, first, schedule.next_row(block));
        part.b = gemm.b + panels_.offset(set, panel);
        part.b_prefetch = (next - panels_.offset(set, panel, row)) * blocks_ahead;
        part.c = gemm.c + lane_offset;
        part.c_init = index > 0 ? nullptr : gemm.c_init != nullptr ? gemm.c_init + lane_offset : kZeroRow.data();
        kernel(panel)(part);
      }
      after_block(index++);
    }
  }

  /// Sums that follow each other in a schedule, each with an A and a C of its own, which lie that far apart.
  struct Batch {
    Range sums;
    int64_t a_stride;
    int64_t c_stride;
  };

  /// Overwrites those columns of each C, in the order of the sums. These may be short, so little is worked out anew
  /// for each of them.
  void multiply(const KSchedule& schedule, const Batch& batch, int64_t set, Range columns, MicroGemm gemm) const {
    const int64_t first = columns.first / panels_.width;
    const int64_t count = ceil_div(columns.end(), panels_.width) - first;
    const int64_t full_row = panels_.width * panels_.lane_bytes;
    const int64_t last_row = panels_.width_of(first + count - 1) * panels_.lane_bytes;
    const MicroKernels::Gemm last_kernel = kernel(first + count - 1);
    const std::byte* const b = gemm.b + panels_.offset(set, first);
    const auto offset = [&](int64_t panel, int64_t row) {
      return panel * panels_.rows * full_row + row * (panel + 1 < count ? full_row : last_row);
    };
    const int64_t blocks_ahead = count == 1 && gemm.m <= kFewRows ? 2 : 1;
    std::byte* c = gemm.c;
    for (int64_t sum = batch.sums.first; sum < batch.sums.end();
         ++sum, gemm.a += batch.a_stride, c += batch.c_stride) {
      const std::span<const KSchedule::Block> blocks = schedule.blocks(sum);
      for (int64_t panel = 0; panel < count; ++panel) {
        gemm.b = b + offset(panel, 0);
        gemm.c = c + panel * full_row;
        gemm.c_init = kZeroRow.data();
        for (const KSchedule::Block& block : blocks) {
          gemm.segments = schedule.segments(block);
          gemm.segment_count = block.segment_count;
          const int64_t next = &block != &blocks.back() ? offset(panel, schedule.next_row(block))
                               : panel + 1 < count ? offset(panel + 1, schedule.segments(blocks.front())->b_row)
                                                   : offset(0, schedule.next_row(block));
          gemm.b_prefetch = (next - offset(panel, gemm.segments->b_row)) * blocks_ahead;
          (panel + 1 < count ? full_ : last_kernel)(gemm);
          gemm.c_init = nullptr;
        }
      }
    }
  }

 private:
  /// So few rows finish a block before memory has delivered the next. The blocks of one panel follow each other, so
  /// the one after that can be prefetched instead, which was 6% faster on Zen 5.
  static constexpr int64_t kFewRows = 18;

  Panels panels_;
  MicroKernels::Gemm full_;
  MicroKernels::Gemm last_;
};

}  // namespace tilewright::cpu
