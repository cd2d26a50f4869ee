#pragma once

#include <vector>

#include "backends/cpu/resample/schedule.h"

namespace tilewright::cpu {

/// The tables that a kernel follows along one axis, one for each tile: patches, or else each result's Taps. Both
/// count cells from the tile's first. Tiles in the axis's periodic stretch share a table. If the tables would still
/// be too large to keep, each is made in a worker's scratch memory when its tile's turn comes.
class AxisTables {
 public:
  /// `pass` is the one that resamples the axis.
  AxisTables(const Resampling& resampling, PoolAxis axis, const ResamplePass& pass,
             const ResampleSchedule& schedule, const Target& target);

  /// The cells that the tile with these results reads.
  Range cells_of(Range results) const { return reads_whole_ ? Range{0, map_.length} : map_.cells_of(results); }

  /// Short lines fill vectors badly, so a table of patches may cover several lines that lie without gaps.
  int64_t lines_per_table() const { return lines_; }

  int64_t scratch_bytes() const { return starts_.empty() ? most_bytes_ : 0; }
  int64_t table_bytes() const;

  /// `in_scratch` numbers the table that the scratch memory holds, and starts at -1.
  const std::byte* table_for(Range results, std::byte* scratch, int64_t& in_scratch) const;

 private:
  struct alignas(kPatchVectorsOffset) CacheLine {
    std::array<std::byte, kPatchVectorsOffset> bytes;
  };

  int64_t count_most_patches() const;
  int64_t patch_vector_bytes() const;
  /// These return the table's size.
  int64_t make_table(Range results, std::byte* table) const;
  int64_t make_patches(Range results, Range cells, std::byte* table) const;

  AxisMap map_;
  ResamplePass pass_;
  Blend blend_;
  bool has_patches_;
  bool reads_whole_;
  int64_t tile_;
  int64_t lines_ = 1;
  int64_t most_patches_ = 0;
  int64_t most_bytes_;
  Range shared_{};  ///< The tiles that have one table.
  std::vector<CacheLine> kept_;
  std::vector<std::size_t> starts_;  ///< Of each kept table.
};

}  // namespace tilewright::cpu
