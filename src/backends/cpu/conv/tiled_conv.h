// The loop over tiles that most strategies share: stage a tile's input, multiply, and write its sums back. A
// strategy supplies the multiplication.
#pragma once

#include "backends/cpu/conv/result_statistics.h"
#include "backends/cpu/conv/tile_search.h"
#include "backends/cpu/conv/write_back.h"
#include "backends/cpu/gemm/k_blocks.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {

/// Adds one phase's sum to the schedule, tap by tap. Each tap has `words` terms, which lie `step` bytes apart. A
/// sum that reads the cells as they were stored, before they were widened, gives the ratio of the sizes as
/// `widening`.
void add_direct_sum(KSchedule& schedule, const Stager& stager, const Phases& phases, int64_t words, int64_t step,
                    int64_t widening = 1);

class TiledConv : public Kernel {
 public:
  void run(const Launch& launch) const final;
  int64_t workspace_bytes() const override;
  int threads() const final { return std::max(workers_, packer_.workers()); }
  Tiling tiling() const override;
  /// Where the sums wait in a buffer, each result is written once, just after its operands are read.
  bool may_overwrite_last_operand() const final {
    const std::optional<ConvEpilogue>& epilogue = write_back_.epilogue();
    return design_.order == Lanes::channels && !design_.writes_in_place() && epilogue &&
           epilogue->has_channels_inside() && epilogue->has_operands();
  }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    packer_.pack(weight, packed, launch, [](const WeightPacker::Piece&) {});
  }
  int64_t packed_bytes() const override { return packer_.panels().bytes(); }
  std::string packed_form() const override {
    return concat(packer_.panels().form(), " with lanes ", static_cast<int>(design_.order));
  }

  /// All that decides the rows of an indirection table.
  struct RowsKey {
    int64_t phase = 0;
    int64_t images = 0;
    std::array<Range, kSpatialAxes> steps{};

    bool operator==(const RowsKey&) const = default;
  };

  struct Task {
    Box box;   ///< Of the results.
    Box next;  ///< The box that this thread will probably take next.
    std::array<Range, kSpatialAxes> steps;
    const std::byte* staged;
    const std::byte* packed;
    std::byte* sums;
    std::byte* scratch;
    PrefetchList* prefetches;
    RowsKey* listed_rows;      ///< Of the table that the strategy left in the scratch memory, if it keeps one.
    MicroEpilogue epilogue{};  ///< For the tile's first result, if the design applies one in registers.
  };

 protected:
  TiledConv(const ConvProblem& problem, const Design& design, const Extents& tile, const Target& target);

  /// Leaves the sums of all the phases in the buffer.
  virtual void multiply(const Task& task) const = 0;

  Design design_;
  Extents tile_;
  Spatial tile_steps_;
  Arena arena_;  ///< A worker's scratch memory, to which a strategy may add.
  int64_t memo_at_;
  Stager stager_;
  SumsLayout layout_;
  LongSums long_sums_;
  int64_t in_channels_;
  TileGrid grid_;
  int workers_;
  WeightPacker packer_;

 private:
  /// What a worker's last tile left in its scratch memory.
  struct Memo {
    Stager::Memo staged;
    RowsKey rows;
  };

  /// The steps of x that a box of results takes.
  Box steps_of(const Box& results) const;
  void run_tile(const Box& box, const Box& next, std::byte* scratch, const Launch& launch) const;

  WriteBack write_back_;
  std::optional<ResultStatistics> statistics_;  ///< Its memory follows that of all the workers.
  int64_t sums_at_;
  Lookahead::Room lookahead_room_;
  bool clears_sums_;
  bool prefetches_x_;
  bool prefetches_results_;
};

}  // namespace tilewright::cpu
