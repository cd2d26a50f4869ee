#include "backends/cpu/pool/max/row_walk.h"

#include <cstring>

namespace tilewright::cpu {

RowWalk::RowWalk(const WindowAxis& width, const Sizes& sizes)
    : sizes_(sizes),
      in_step_(sizes.most_windows == width.windows && width.windows * width.stride == width.length &&
               width.cells_of({0, width.windows}).count == width.length) {
  const int64_t windows = sizes.most_windows * (in_step_ ? sizes.most_rows : 1);
  columns_.resize(windows * sizes.key_bytes + kLineBytes);
  for (int64_t window = 0; window < windows; ++window) {
    const int64_t column = window % sizes.most_windows * width.stride;
    std::memcpy(columns_.data() + window * sizes.key_bytes, &column, sizes.key_bytes);
  }
}

bool RowWalk::pool(const Passes& kernels, const FirstPass& pass, Winners out) const {
  const WindowAxis& width = pass.axes[kWidth];
  const Box& cells = pass.cells;
  const PoolIndex& strides = pass.x.strides;
  const int64_t row_windows = pass.windows[kWidth].count;
  const int64_t row_cells = cells[kWidth].count;
  const int64_t first_column = width.start(pass.windows[kWidth].first) - cells[kWidth].first;
  const int64_t first_inside = ceil_div(-first_column, width.dilation);
  const int64_t overhang = first_column + width.reach(row_windows) - row_cells;
  const Range inside{first_inside, width.kernel - ceil_div(overhang, width.dilation) - first_inside};
  RowPass runs{width,
               nullptr,
               0,
               0,
               0,
               0,
               0,
               0,
               columns_.data(),
               first_column,
               row_cells,
               inside,
               pass.x.readable,
               sizes_.margin,
               pass.staging,
               pass.prefetch_bytes};

  const auto pool_runs = [&](int64_t offset, int64_t first_index, int64_t count, int64_t rows_in_each) {
    runs.first_cell = pass.x.corner + offset;
    runs.first_index = first_index;
    runs.runs = count;
    runs.run_cells = rows_in_each * row_cells;
    runs.run_windows = rows_in_each * row_windows;
    const Winners to = out;
    out = {to.keys + count * runs.run_windows * sizes_.key_bytes,
           to.indices + count * runs.run_windows * sizes_.index_bytes};
    return kernels.rows(runs, to);
  };

  // A slab is rows that are evenly spaced, in memory and in the count of indices.
  const int64_t height = pass.axes[kHeight].length;
  const bool one_slab =
      cells[kDepth].count == 1 || (cells[kHeight].count == height && strides[kDepth] == height * strides[kHeight]);
  const int64_t slabs = one_slab ? 1 : cells[kDepth].count;
  const int64_t rows = cells[kDepth].count * cells[kHeight].count / slabs;
  const int64_t first_index =
      (cells[kDepth].first * height + cells[kHeight].first) * width.length + cells[kWidth].first;
  const bool joined =
      in_step_ && row_windows == width.windows && strides[kHeight] == row_cells * sizes_.element_bytes;

  if (one_slab && rows <= sizes_.most_rows && (joined || rows == 1)) {
    // Small planes are a run each.
    const int64_t most = sizes_.most_rows / rows;
    runs.step = strides[kChannel];
    for (int64_t plane = 0; plane < cells[kChannel].count; plane += most) {
      if (pool_runs(plane * strides[kChannel], first_index, std::min(most, cells[kChannel].count - plane), rows))
        return true;
    }
    return false;
  }
  runs.step = strides[kHeight];
  runs.index_step = width.length;
  for (int64_t plane = 0; plane < cells[kChannel].count; ++plane) {
    for (int64_t slab = 0; slab < slabs; ++slab) {
      for (int64_t row = 0; row < rows; row += sizes_.most_rows) {
        const int64_t count = std::min(sizes_.most_rows, rows - row);
        if (pool_runs(plane * strides[kChannel] + slab * strides[kDepth] + row * strides[kHeight],
                      first_index + (slab * height + row) * width.length, joined ? 1 : count, joined ? count : 1)) {
          return true;
        }
      }
    }
  }
  return false;
}

}  // namespace tilewright::cpu
