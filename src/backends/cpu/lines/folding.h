// A few dense columns would leave lanes idle and make short streams. So several of their rows are read as one wide
// row, and the wide row's totals are folded into the columns' own.
#pragma once

#include "backends/cpu/lines/list_kernels.h"
#include "backends/cpu/lines/tile.h"

namespace tilewright::cpu {

/// This many rows make whole vectors of any width.
inline constexpr int64_t kFoldedRows = 16;
inline constexpr int64_t kMostFoldedColumns = 16;

/// For a dense tile of columns, and a reducer with one input, one total and at most one factor.
void reduce_folded(const Reducer& reducer, const LineTile& tile, DType sums, const ListKernels& lists,
                   Arrays totals);

}  // namespace tilewright::cpu
