// The tilings for fused kernels (fused.h), and what a strategy asks before it chooses one. Each is correct for any
// strides. Those that cut stretches are for lines too long to fuse.
#pragma once

#include "backends/cpu/lines/tiling.h"

namespace tilewright::cpu {

/// A line's size in the type that sums are kept in.
inline int64_t line_bytes(const LineJob& job) { return volume(job.along) * job.sum_bytes(); }

/// The lines along the innermost kept axis.
inline int64_t inner_lines(const LineJob& job) { return job.kept.empty() ? 1 : job.kept.back().length; }

/// Whether a line's cells are adjacent in every operand.
bool has_dense_rows(const LineJob& job);

/// Whether neighbouring lines lie side by side in the input, at least this many of them.
bool has_dense_columns(const LineJob& job, int64_t least);

/// Whether they also leave few lanes idle.
bool has_full_columns(const LineJob& job, const Target& target);

/// Whether the buffers of fuse_rows() are bounded by the caches.
bool can_fuse_rows(const LineJob& job, const Target& target);

/// The same for fuse_columns() and fuse_as_columns().
bool can_fuse_columns(const LineJob& job, const Target& target);

/// Whether a tile of whole columns that stays in cache is wide enough to read memory well.
bool has_resident_columns(const LineJob& job, const Target& target);

/// Whether so few rows are so long that cores would stand idle, unless they share them.
bool has_few_long_rows(const LineJob& job, const Target& target);

LineTiling fuse_rows(const LineJob& job, const Target& target);
LineTiling fuse_columns(const LineJob& job, const Target& target);
LineTiling fuse_lane_groups(const LineJob& job, const Target& target);

/// Short rows are transposed into columns in the first cache, so that no lane idles and none is summed across.
LineTiling fuse_as_columns(const LineJob& job, const Target& target);

/// Stretches that the fused loops' measure() reads twice from the cache.
LineTiling cut_stretches(const LineJob& job, LinesAs as, const Target& target);

}  // namespace tilewright::cpu
