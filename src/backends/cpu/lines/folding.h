// A few dense columns would leave lanes idle and make short streams. So several of their rows are read as one wide
// row. The wide row's totals are folded into the columns' own, and their factors are repeated to match it.
#pragma once

#include "backends/cpu/lines/list_kernels.h"
#include "backends/cpu/lines/tile.h"

namespace tilewright::cpu {

/// This many rows make whole vectors of any width.
inline constexpr int64_t kFoldedRows = 16;
inline constexpr int64_t kMostFoldedColumns = 16;

/// For a dense tile of columns, and a reducer with one total and at most one factor.
void reduce_folded(const Reducer& reducer, const LineTile& tile, DType sums, const ListKernels& lists,
                   Arrays totals);

/// A dense tile of columns as wide rows, with that many arrays of factors.
class FoldedTile {
 public:
  static constexpr std::size_t kMostFactors = 3;

  FoldedTile(const LineTile& tile, std::size_t factors, DType sums);
  FoldedTile(const FoldedTile&) = delete;
  FoldedTile& operator=(const FoldedTile&) = delete;

  /// Calls visit(tile) for the wide rows. The last takes in the rows that are left over, so that it fills a vector.
  template <class Visit>
  void for_each_part(Visit visit) const {
    if (body_.length > 0) visit(body_);
    visit(last_);
  }

 private:
  /// For the last row, with a vector to spare.
  static constexpr int64_t kArrayBytes = 2 * kFoldedRows * kMostFoldedColumns * int64_t{sizeof(double)};

  alignas(64) std::array<std::byte, kMostFactors * kArrayBytes> factors_;
  LineTile body_;
  LineTile last_;
};

}  // namespace tilewright::cpu
