#include "backends/cpu/lines/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/lines/folding.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {
namespace {

// With this many tasks each, cores finish at about the same time.
constexpr int64_t kTasksPerCore = 4;

/// The cells of as many innermost axes as are evenly spaced in an operand: by one element, if `adjacent`.
int64_t even_cells(const LineJob& job, const Axes& axes, std::size_t operand, bool adjacent) {
  int64_t cells = 1;
  for (std::size_t count = 1; count <= axes.size(); ++count) {
    const auto inner = std::span(axes).last(count);
    const std::optional<int64_t> stride = even_stride(inner, operand);
    if (!stride || (adjacent && volume(inner) > 1 && *stride != job.element_bytes(operand))) break;
    cells = volume(inner);
  }
  return cells;
}

/// The same, for all operands.
int64_t even_cells(const LineJob& job, const Axes& axes, bool adjacent) {
  int64_t cells = volume(axes);
  for (std::size_t operand = job.first_operand(); operand < job.end_operand(); ++operand) {
    cells = std::min(cells, even_cells(job, axes, operand, adjacent));
  }
  return cells;
}

/// How far apart neighbours are. Very far if there are none, or if they are only repeats.
int64_t spacing(const Axes& axes, std::size_t operand) {
  const auto axis = std::find_if(axes.rbegin(), axes.rend(), [](const Axis& each) { return each.length > 1; });
  return axis == axes.rend() || axis->stride[operand] == 0 ? kMaxBytes : std::abs(axis->stride[operand]);
}

/// Cuts `length` into equal parts of about `most`, in whole cache lines.
int64_t even_part(const LineJob& job, int64_t length, int64_t most) {
  const int64_t part = ceil_div(length, ceil_div(length, std::max<int64_t>(most, 1)));
  return std::min(length, round_up(part, kLineBytes / job.element_bytes()));
}

/// A line's factors and totals stay in the first cache beside the data.
int64_t most_lines(const LineJob& job, const Target& target) {
  return std::max<int64_t>(
      target.l1_bytes / 2 / size_of(sum_dtype(job.dtype)) / static_cast<int64_t>(job.totals + 1), 1);
}

/// A tile that needs no buffer, if its runs fill a vector and it is large enough to pay for starting it.
std::optional<LineTiling> cut_directly(const LineJob& job, LinesAs as, const Target& target) {
  const bool rows = as == LinesAs::rows;
  const int64_t cells = even_cells(job, job.along, rows);
  const int64_t lines = even_cells(job, job.kept, !rows);
  if ((rows ? cells : lines) < job.lanes(target)) return std::nullopt;
  const int64_t least_cells = target.l1_bytes / 16 / job.element_bytes();
  if (cells * lines < std::min(least_cells, volume(job.kept) * volume(job.along))) return std::nullopt;

  // A tile that is read again stays in the second cache if whole lines do. Any other is large, as streams start
  // slowly.
  const int64_t input_bytes = job.element_bytes() * static_cast<int64_t>(job.inputs);
  const int64_t large = target.l2_bytes * 2 / input_bytes;
  const bool stays = job.writes && (!job.rereads || job.unit * volume(job.along) <= large / 4);
  const int64_t tile_cells = stays ? target.l2_bytes / 2 / input_bytes : large;
  if (rows) {
    // A short line still has steps for several cores. The choice affects the bits, so it cannot count them.
    const int64_t fair = std::max(volume(job.kept) * volume(job.along) / 16, target.l2_bytes / 8 / input_bytes);
    const int64_t step = even_part(job, cells, std::min(job.rereads ? large : tile_cells, fair));
    const int64_t wanted = stays && job.rereads ? std::max(tile_cells / step, job.unit) : tile_cells / step;
    return LineTiling{as, step, std::clamp<int64_t>(wanted, 1, std::min(lines, most_lines(job, target)))};
  }
  const int64_t most_rows = job.chain * rows_per_block(job.inputs);
  return LineTiling{as, std::min(cells, most_rows), even_part(job, lines, most_lines(job, target) * 2)};
}

/// A tile whose buffers stay in the first cache, and that uses the whole of each cache line that it reads.
LineTiling cut_for_buffers(const LineJob& job, LinesAs as, const Target& target) {
  const int64_t per_cache_line = kLineBytes / job.element_bytes();
  const int64_t tile_cells = target.l1_bytes / 2 / job.cell_bytes();
  bool across = as == LinesAs::columns;
  for (std::size_t operand = job.first_operand(); operand < job.end_operand(); ++operand) {
    across |= spacing(job.kept, operand) < spacing(job.along, operand);
  }
  const int64_t least_lines =
      across ? std::min(volume(job.kept), (as == LinesAs::columns ? 4 : 1) * per_cache_line) : 1;
  int64_t step = even_part(job, volume(job.along), tile_cells / least_lines);
  if (as == LinesAs::columns) step = std::min(step, job.chain * rows_per_block(job.inputs));
  int64_t lines = std::max(least_lines, std::min(tile_cells / step, most_lines(job, target) / 2));
  if (lines > per_cache_line) lines = round_down(lines, per_cache_line);
  return {as, step, lines};
}

int64_t batches(const LineJob& job, const LineTiling& tiling) {
  return ceil_div(volume(job.kept), std::max({tiling.lines, job.unit, tiling.batch_lines}));
}

int64_t tiles(const LineJob& job, const LineTiling& tiling) {
  return ceil_div(volume(job.kept), tiling.lines) * ceil_div(volume(job.along), tiling.step);
}

}  // namespace

bool lies_as_columns(const LineJob& job, const Target& target) {
  return (spacing(job.kept, kIn) < spacing(job.along, kIn) || volume(job.along) == 1) &&
         even_cells(job, job.kept, kIn, false) >= job.lanes(target) &&
         (spacing(job.kept, kIn) < kLineBytes || spacing(job.along, kIn) >= kLineBytes);
}

bool has_short_rows(const LineJob& job, const Target& target) {
  return volume(job.along) < job.lanes(target) && volume(job.kept) >= 2 * job.lanes(target);
}

bool has_few_columns(const LineJob& job) {
  // Shorter runs do not pay for folding their totals.
  constexpr int64_t kLeastRows = 8 * kFoldedRows;
  const int64_t columns = even_cells(job, job.kept, true);
  return columns > 1 && columns <= kMostFoldedColumns && spacing(job.along, kIn) == columns * job.element_bytes() &&
         even_cells(job, job.along, false) >= kLeastRows;
}

LineTiling cut_lines(const LineJob& job, LinesAs as, const Target& target) {
  // Memory delivers the rows of columns at full speed from about this length.
  constexpr int64_t kGoodRunBytes = 4096;
  LineTiling tiling = cut_directly(job, as, target).value_or(cut_for_buffers(job, as, target));
  const int64_t least_lines =
      as == LinesAs::columns ? (job.writes ? kLeastSharedBytes : kGoodRunBytes) / job.element_bytes() : job.unit;
  while (target.cores > 1 && tiles(job, tiling) < kTasksPerCore * target.cores && tiling.lines >= 2 * least_lines &&
         tiling.lines * tiling.step * job.element_bytes() > target.l1_bytes) {
    tiling.lines =
        as == LinesAs::columns ? even_part(job, tiling.lines, tiling.lines / 2 + 1) : ceil_div(tiling.lines, 2);
  }
  // Where nothing is summed, the step decides no bits. Equal shares of the rows keep each core's in its own cache.
  if (as == LinesAs::columns && job.totals == 0 && target.cores > 1) {
    const int64_t steps = round_up(ceil_div(volume(job.along), tiling.step), 2 * target.cores);
    tiling.step = std::max(ceil_div(volume(job.along), steps), std::min<int64_t>(tiling.step, 32));
  }
  return tiling;
}

bool is_better_split(const LineJob& job, const LineTiling& tiling, const Target& target) {
  const int64_t count = batches(job, tiling);
  if (target.cores == 1 || tiles(job, tiling) < 2 * count) return false;
  const int64_t batch_bytes = volume(job.kept) / count * volume(job.along) * job.element_bytes();
  const bool are_few = count < kTasksPerCore * target.cores;
  if (!job.rereads) return are_few;
  // Split batches make the threads wait for each other between the two passes.
  return (are_few && count % target.cores != 0) || batch_bytes > target.l3_bytes / 2 / target.cores;
}

LineTiling split(const LineJob& job, LineTiling tiling, const Target& target) {
  tiling.split = true;
  if (job.totals == 0) return tiling;
  tiling.batch_lines = kTasksPerCore * target.cores * std::max(tiling.lines, job.unit);
  if (job.rereads) {
    const int64_t line_bytes = volume(job.along) * job.element_bytes();
    tiling.batch_lines =
        std::min(tiling.batch_lines, target.l3_bytes / 2 / static_cast<int64_t>(job.inputs) / line_bytes);
  }
  return tiling;
}

LineTiling cut_and_share(const LineJob& job, LinesAs as, const Target& target) {
  const LineTiling tiling = cut_lines(job, as, target);
  return is_better_split(job, tiling, target) ? split(job, tiling, target) : tiling;
}

LineTiling fold_and_share(const LineJob& job, const Target& target) {
  const int64_t most_rows = job.chain * rows_per_block(job.inputs) * kFoldedRows;
  const LineTiling tiling{.as = LinesAs::columns,
                          .step = std::min(even_cells(job, job.along, false), most_rows),
                          .lines = std::min(even_cells(job, job.kept, true), kMostFoldedColumns),
                          .folded = true};
  return is_better_split(job, tiling, target) ? split(job, tiling, target) : tiling;
}

}  // namespace tilewright::cpu
