// A fast convolution's weights: a matrix for each point of each phase, transformed from the direct formula's
// panels.
#pragma once

#include "backends/cpu/conv/winograd/form.h"

namespace tilewright::cpu {

class WeightTransform {
 public:
  WeightTransform(const Form& form, const Design& design);

  /// The rows of each transformed panel go by phase, point, block of taps and word of input channels.
  const Panels& panels() const { return panels_; }
  int64_t first_row(int64_t phase) const { return phases_[phase].first_row; }

  /// Transforms a piece of the plain panels to its places in the transformed ones.
  void keep(const WeightPacker::Piece& piece, const std::byte* plain, std::byte* transformed) const;

  /// Transforms some of the terms of a phase's sums, for one plain panel whose rows have that size. The results for
  /// one point lie `point_bytes` after the last one's.
  void transform(int64_t phase, const std::byte* panel, int64_t row_bytes, Range terms, std::byte* out,
                 int64_t point_bytes) const;

  /// Lists for prefetching what transform() reads.
  void foresee(int64_t phase, const std::byte* panel, int64_t row_bytes, Range terms, PrefetchLister& lister) const;

 private:
  struct Block {
    int64_t first_row;  ///< In a plain panel.
    Spatial taps;
  };

  struct PhaseWeights {
    Patch patch;
    int64_t first_row;
    std::vector<Block> blocks;
  };

  /// Cuts the terms into runs within a block, and calls visit(block, words, terms before them).
  template <class Visit>
  void for_each_run(int64_t phase, Range terms, Visit visit) const {
    for (int64_t term = terms.first, count = 0; term < terms.end(); term += count) {
      count = std::min(words_ - term % words_, terms.end() - term);
      visit(phases_[phase].blocks[term / words_], Range{term % words_, count}, term - terms.first);
    }
  }

  Panels plain_;
  Panels panels_;
  int64_t words_;
  Spatial tap_rows_;  ///< In a plain panel, from one of a phase's taps to the next.
  std::vector<PhaseWeights> phases_;
};

}  // namespace tilewright::cpu
