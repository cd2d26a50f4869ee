// Skipping the taps that fall in the padding. A phase's results are cut into regions, in each of which the same
// taps fall inside x, and each region is multiplied by those taps alone. The blocks of k are cut where they would
// be without skipping, so the bits are the same unless a skipped weight is not finite.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/gemm/k_blocks.h"
#include "ops/conv_phases.h"

namespace tilewright::cpu {

/// The axes along which taps in the padding are skipped. The choice follows from the problem, never from a tile.
struct Skipping {
  std::array<bool, kSpatialAxes> axes{};
  /// The time that the micro-kernels then take, as a share of their time with every tap. Regions of one or two
  /// positions run slowly, so it can exceed 1.
  double time_share = 1;

  bool any() const { return axes[0] || axes[1] || axes[2]; }
};

/// The skipping that should be fastest. `words` is the length of k for one tap.
Skipping best_skipping(const Convolution& problem, const PhasedAxes& axes, int64_t words);

/// The skipping that leaves no tap in the padding, unless that takes too many regions or the precision forbids it.
std::optional<Skipping> full_skipping(const Convolution& problem, const PhasedAxes& axes, int64_t words);

/// Consecutive steps of one phase of an axis, and the taps that they multiply. A region is a stretch of each axis.
struct Stretch {
  Range steps;
  Range taps;
};

/// A KSchedule with a sum for each phase, whose blocks are cut down to each region's taps.
class RegionSchedule {
 public:
  using Stretches = std::array<std::span<const Stretch>, kSpatialAxes>;

  /// The regions that have the same terms in one block of k, and so go through a micro-kernel together.
  struct Batch {
    std::span<const KSegment> segments;  ///< There may be none.
    std::span<const int> regions;        ///< Their indices among the phase's regions, in row-major order.
  };

  /// The sums of `whole` have `words` terms for each tap in turn, and those terms lie `step` bytes apart in A.
  RegionSchedule(KSchedule whole, const PhasedAxes& axes, const Skipping& skipping, int64_t words, int64_t step);

  const KSchedule& whole() const { return whole_; }
  /// The greatest number of regions in a phase.
  int64_t most_regions() const { return most_regions_; }
  int64_t table_bytes() const;

  /// `phases` has the index of a phase of each axis.
  Stretches stretches(const Spatial& phases) const;

  /// Calls visit(batch) for batches that together hold each region of the block's phase once.
  template <class Visit>
  void for_each_batch(const KSchedule::Block& block, Visit visit) const {
    static constexpr std::array kOnlyRegion{0};
    if (block_ends_.empty())
      return visit(Batch{{whole_.segments(block), static_cast<std::size_t>(block.segment_count)}, kOnlyRegion});
    const auto index = &block - whole_.blocks(0).data();
    for (std::size_t batch = block_ends_[index]; batch < block_ends_[index + 1]; ++batch) {
      const BatchEnd& first = batch_ends_[batch];
      const BatchEnd& end = batch_ends_[batch + 1];
      visit(Batch{{segments_.data() + first.segment, end.segment - first.segment},
                  {regions_.data() + first.region, end.region - first.region}});
    }
  }

 private:
  struct BatchEnd {
    std::size_t segment = 0;
    std::size_t region = 0;
  };

  /// The terms of a block that belong to one tap.
  struct Piece {
    Spatial tap;
    KSegment segment;
  };

  void add_batches(std::span<const Piece> pieces, const Stretches& stretches, int64_t step);

  KSchedule whole_;
  std::array<std::vector<Stretch>, kSpatialAxes> stretches_;
  std::array<std::vector<std::size_t>, kSpatialAxes> stretch_ends_;  ///< By phase, after a leading 0.
  int64_t most_regions_ = 1;
  // These stay empty if nothing is skipped.
  std::vector<std::size_t> block_ends_;
  std::vector<BatchEnd> batch_ends_;
  std::vector<KSegment> segments_;
  std::vector<int> regions_;
};

inline Spatial counts_of(const RegionSchedule::Stretches& stretches) {
  return {std::ssize(stretches[0]), std::ssize(stretches[1]), std::ssize(stretches[2])};
}

}  // namespace tilewright::cpu
