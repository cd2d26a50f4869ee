#pragma once

#include "backends/cpu/conv/chunks.h"
#include "backends/cpu/conv/panels.h"

namespace tilewright::cpu {

/// The micro-kernels for panels of output channels, and the loop that takes a sum through some of them.
class PanelProducts {
 public:
  PanelProducts(const Panels& panels, Words words, const Target& target)
      : panels_(panels),
        full_(kernels_for<ProductKernels>(target).by_scalars(words, panels.width / panels.unit)),
        last_(kernels_for<ProductKernels>(target).by_scalars(
            words, panels.width_of(panels.per_set() - 1) / panels.unit)) {}

  ProductKernels::Multiply kernel(int64_t panel) const { return panel + 1 < panels_.per_set() ? full_ : last_; }

  /// Of `product`, the sums and any start have the first of the channels first, and the panel is all the packed
  /// weights. Calls after_chunk(index).
  template <class AfterChunk>
  void multiply(const Schedule& schedule, int64_t sum, int64_t group, Range channels, const Product& product,
                AfterChunk after_chunk) const {
    const int64_t first = channels.first / panels_.width;
    const int64_t end = ceil_div(channels.end(), panels_.width);
    int64_t index = 0;
    for (const Schedule::Chunk& chunk : schedule.chunks(sum)) {
      Product part = product;
      part.runs = schedule.runs(chunk);
      part.run_count = chunk.run_count;
      const int64_t row = part.runs->row;
      for (int64_t panel = first; panel < end; ++panel) {
        const int64_t lane_offset = (panel - first) * panels_.width * panels_.word_bytes;
        const int64_t next = panel + 1 < end ? panels_.offset(group, panel + 1, row)
                                             : panels_.offset(group, first, schedule.next_row(chunk));
        part.panel = product.panel + panels_.offset(group, panel);
        part.ahead = next - panels_.offset(group, panel, row);
        part.sums = product.sums + lane_offset;
        part.start = index > 0 ? nullptr : product.start != nullptr ? product.start + lane_offset : kZeroRow.data();
        kernel(panel)(part);
      }
      after_chunk(index++);
    }
  }

 private:
  Panels panels_;
  ProductKernels::Multiply full_;
  ProductKernels::Multiply last_;
};

}  // namespace tilewright::cpu
