#include "backends/cpu/lines/folding.h"

#include <cstring>

namespace tilewright::cpu {

void reduce_folded(const Reducer& reducer, const LineTile& tile, DType sums, const ListKernels& lists,
                   Arrays totals) {
  if (tile.length < kFoldedRows) return reducer.run(tile, totals);
  // With a vector to spare.
  using Array = std::array<std::byte, (kFoldedRows + 1) * kMostFoldedColumns * sizeof(double)>;
  alignas(64) Array factors;
  alignas(64) Array folded;
  alignas(64) Array errors;
  const int64_t row_bytes = tile.count * size_of(sums);

  LineTile wide = tile;
  wide.count *= kFoldedRows;
  wide.length /= kFoldedRows;
  wide.pitch[kIn] *= kFoldedRows;
  if (tile.factors.per_line.data != nullptr) {
    for (int64_t row = 0; row < kFoldedRows; ++row)
      std::memcpy(factors.data() + row * row_bytes, tile.factors.per_line.data, row_bytes);
    wide.factors.per_line.data = factors.data();
  }
  reducer.run(wide, {folded.data()});

  const ListKernels::Merge merge = lists.merge(reducer.combine, sums);
  std::memset(errors.data(), 0, kFoldedRows * row_bytes);
  for (int64_t rows = kFoldedRows / 2; rows > 0; rows /= 2)
    merge(folded.data(), errors.data(), folded.data() + rows * row_bytes, rows * tile.count);

  if (tile.length % kFoldedRows != 0) {
    LineTile rest = tile;
    rest.data[kIn] += wide.length * wide.pitch[kIn];
    rest.length %= kFoldedRows;
    reducer.run(rest, totals);
    merge(folded.data(), errors.data(), totals[0], tile.count);
  }
  std::memcpy(totals[0], folded.data(), row_bytes);
}

}  // namespace tilewright::cpu
