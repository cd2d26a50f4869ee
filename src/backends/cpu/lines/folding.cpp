#include "backends/cpu/lines/folding.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilewright::cpu {
namespace {

void repeat(const std::byte* from, int64_t bytes, int64_t times, std::byte* to) {
  std::memcpy(to, from, bytes);
  for (int64_t done = 1; done < times; done *= 2)
    std::memcpy(to + done * bytes, to, std::min(done, times - done) * bytes);
}

/// The first `count` wide rows.
LineTile wide_rows(LineTile tile, int64_t count) {
  tile.count *= kFoldedRows;
  tile.length = count;
  tile.pitch = advanced({}, tile.pitch, kFoldedRows);
  return tile;
}

/// The rows that follow those.
LineTile rows_after(LineTile tile, int64_t wide_count) {
  for (std::size_t operand = 0; operand < kMaxOperands; ++operand) {
    if (tile.data[operand] != nullptr) tile.data[operand] += wide_count * kFoldedRows * tile.pitch[operand];
  }
  tile.length -= wide_count * kFoldedRows;
  return tile;
}

}  // namespace

FoldedTile::FoldedTile(const LineTile& tile, std::size_t factors, DType sums)
    : body_(wide_rows(tile, std::max<int64_t>(tile.length / kFoldedRows - 1, 0))),
      last_(rows_after(tile, body_.length)) {
  const Arrays repeated{factors_.data(), kArrayBytes};
  for (std::size_t factor = 0; factor < factors; ++factor)
    repeat(tile.factors.per_line[factor], tile.count * size_of(sums), last_.length, repeated[factor]);
  last_.count *= std::exchange(last_.length, 1);
  body_.factors.per_line = last_.factors.per_line = repeated;
}

void reduce_folded(const Reducer& reducer, const LineTile& tile, DType sums, const ListKernels& lists,
                   Arrays totals) {
  if (tile.length < kFoldedRows) return reducer.run(tile, totals);
  // With a vector to spare.
  using Array = std::array<std::byte, (kFoldedRows + 1) * kMostFoldedColumns * sizeof(double)>;
  alignas(64) Array factors;
  alignas(64) Array folded;
  alignas(64) Array errors;
  const int64_t row_bytes = tile.count * size_of(sums);

  LineTile wide = wide_rows(tile, tile.length / kFoldedRows);
  if (tile.factors.per_line.data != nullptr) {
    repeat(tile.factors.per_line.data, row_bytes, kFoldedRows, factors.data());
    wide.factors.per_line.data = factors.data();
  }
  reducer.run(wide, {folded.data()});

  const ListKernels::Merge merge = lists.merge(reducer.combine, sums);
  std::memset(errors.data(), 0, kFoldedRows * row_bytes);
  for (int64_t rows = kFoldedRows / 2; rows > 0; rows /= 2)
    merge(folded.data(), errors.data(), folded.data() + rows * row_bytes, rows * tile.count);

  if (tile.length % kFoldedRows != 0) {
    reducer.run(rows_after(tile, wide.length), totals);
    merge(folded.data(), errors.data(), totals[0], tile.count);
  }
  std::memcpy(totals[0], folded.data(), row_bytes);
}

}  // namespace tilewright::cpu
