#include "backends/cpu/lines/fusion.h"

#include <algorithm>

#include "backends/cpu/streaming.h"

namespace tilewright::cpu {
namespace {

/// Elements of the input in a cache line.
int64_t per_cache_line(const LineJob& job) { return kLineBytes / job.element_bytes(); }

/// Rows that are not dense share their cache lines with their neighbours, and are gathered together with them.
int64_t lines_gathered(const LineJob& job) {
  return has_dense_rows(job) ? 1 : std::min(inner_lines(job), per_cache_line(job));
}

int64_t resident_columns(const LineJob& job, const Target& target) { return target.l2_bytes / 4 / line_bytes(job); }

/// Columns come in whole cache lines, and from one axis, so that they need no buffer.
int64_t column_count(const LineJob& job, int64_t wanted) {
  // Rounding would leave a sliver, and two threads would write the same cache lines all the way down.
  if (wanted >= inner_lines(job)) return inner_lines(job);
  return std::min(std::max(round_down(wanted, per_cache_line(job)), per_cache_line(job)), inner_lines(job));
}

/// Small tiles share the cost of starting a batch, as long as every core still gets many batches.
LineTiling fused(const LineJob& job, LinesAs as, int64_t lines, Fusion fusion, const Target& target) {
  constexpr int64_t kBatchesPerCore = 64;
  const int64_t batch_lines =
      std::min(target.l2_bytes / 4 / line_bytes(job), volume(job.kept) / (kBatchesPerCore * target.cores));
  return {.as = as, .step = volume(job.along), .lines = lines, .batch_lines = batch_lines, .fusion = fusion};
}

}  // namespace

bool has_dense_rows(const LineJob& job) {
  for (std::size_t operand = job.first_operand(); operand < job.end_operand(); ++operand) {
    if (volume(job.along) > 1 && even_stride(job.along, operand) != job.element_bytes(operand)) return false;
  }
  return true;
}

bool has_dense_columns(const LineJob& job, int64_t least) {
  return !job.kept.empty() && inner_lines(job) >= least && job.kept.back().stride[kIn] == job.element_bytes();
}

bool has_full_columns(const LineJob& job, const Target& target) {
  const int64_t lanes = job.lanes(target);
  return has_dense_columns(job, lanes) && 5 * inner_lines(job) >= 4 * round_up(inner_lines(job), lanes);
}

bool can_fuse_rows(const LineJob& job, const Target& target) {
  // Keeping exponentials beats computing them twice even when they spill a little into the last cache.
  return volume(job.along) <= 2 * target.l2_bytes / job.sum_bytes() / lines_gathered(job);
}

bool can_fuse_columns(const LineJob& job, const Target& target) {
  return volume(job.along) <= target.l2_bytes / kLineBytes;
}

bool has_resident_columns(const LineJob& job, const Target& target) {
  return resident_columns(job, target) >= std::min(inner_lines(job), 4 * per_cache_line(job));
}

bool has_few_long_rows(const LineJob& job, const Target& target) {
  // It is a constant, and not the number of cores, because the choice affects the bits.
  constexpr int64_t kEnoughRows = 16;
  return line_bytes(job) > 4 * target.l1_bytes && volume(job.kept) < kEnoughRows;
}

LineTiling fuse_rows(const LineJob& job, const Target& target) {
  int64_t lines = std::max(target.l1_bytes / 4 / line_bytes(job), lines_gathered(job));
  if (has_dense_rows(job)) {
    // The kernel overlaps each row with the next, so it likes many; but every core should get a few tiles.
    constexpr int64_t kTilesPerCore = 2;
    const int64_t many = std::max<int64_t>(target.l2_bytes / line_bytes(job), 16);
    const int64_t fair = ceil_div(volume(job.kept), target.cores > 1 ? kTilesPerCore * target.cores : 1);
    lines = std::min({std::max(lines, fair), many, inner_lines(job)});
  }
  return fused(job, LinesAs::rows, lines, Fusion::lines, target);
}

LineTiling fuse_columns(const LineJob& job, const Target& target) {
  // Memory delivers the rows of a tile at full speed from about this length.
  constexpr int64_t kGoodRunBytes = 512;
  const int64_t good = std::max(kGoodRunBytes / job.element_bytes(), target.l1_bytes / 4 / line_bytes(job));
  const int64_t lines = column_count(job, std::min(good, resident_columns(job, target)));
  return fused(job, LinesAs::columns, lines, Fusion::lines, target);
}

LineTiling fuse_lane_groups(const LineJob& job, const Target& target) {
  // The input, the kept terms and the output share the first cache. A formula that keeps nothing makes one pass.
  const int64_t lines = std::max<int64_t>(target.l1_bytes / (job.keeps_terms ? 6 : 2) / line_bytes(job), 1);
  return fused(job, LinesAs::rows, lines, Fusion::lane_groups, target);
}

LineTiling fuse_as_columns(const LineJob& job, const Target& target) {
  // The input, the kept terms, the output and their buffers share the cache.
  const int64_t lines =
      round_up(std::max<int64_t>(target.l1_bytes / 16 / line_bytes(job), 1), 2 * job.lanes(target));
  return fused(job, LinesAs::columns, lines, Fusion::lines, target);
}

LineTiling cut_stretches(const LineJob& job, LinesAs as, const Target& target) {
  // A stretch of rows stays in the first cache. Columns are wide, to read memory in long runs, so a stretch of them
  // stays in the second, and only their arrays in the first.
  const bool rows = as == LinesAs::rows;
  const int64_t lines = rows ? lines_gathered(job) : column_count(job, target.l1_bytes / 8 / job.element_bytes());
  const int64_t preferred = (rows ? target.l1_bytes / 2 : target.l2_bytes / 4) / (lines * job.element_bytes());
  const LineTiling tiling{as, round_up(std::max<int64_t>(preferred, 1), per_cache_line(job)), lines};
  return is_better_split(job, tiling, target) ? split(job, tiling, target) : tiling;
}

}  // namespace tilewright::cpu
