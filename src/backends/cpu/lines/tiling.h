// A job for the line engine, and the two ways to cut it into tiles.
#pragma once

#include <optional>

#include "backends/cpu/lines/tile.h"
#include "core/dtype_kinds.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// A line over `along` for every cell of `kept`. Lines and cells are numbered in the order of their axes.
struct LineJob {
  Axes kept;
  Axes along;
  DType dtype = DType::f32;       ///< Of the inputs.
  std::optional<DType> output{};  ///< If the output has another type.
  std::size_t inputs = 1;
  bool writes = false;
  /// Whether the inputs are reduced before they are mapped, and so should stay in cache.
  bool rereads = false;
  /// Lines that no batch separates: the cells of some innermost axes of `kept`.
  int64_t unit = 1;
  std::size_t arrays = 0;  ///< That a batch needs, with an entry per line.
  std::size_t totals = 1;  ///< The most that a Reducer gives.
  /// Plain additions in a row, each of which may lose half an ulp of the sum.
  int64_t chain = 32;
  /// A cell takes about as long as moving this many bytes in cache.
  int64_t cost = 4;
  bool keeps_terms = false;  ///< Whether a fused kernel keeps its terms, to compute its results from.

  int64_t element_bytes() const { return size_of(dtype); }
  int64_t element_bytes(std::size_t operand) const {
    return size_of(operand == kOut ? output.value_or(dtype) : dtype);
  }
  int64_t sum_bytes() const { return size_of(sum_dtype(dtype)); }
  std::size_t first_operand() const { return writes ? kOut : kIn; }
  std::size_t end_operand() const { return kIn + inputs; }
  int64_t cell_bytes() const {
    return static_cast<int64_t>(inputs) * element_bytes() + (writes ? element_bytes(kOut) : 0);
  }
  int64_t lanes(const Target& target) const { return target.vector_bytes() / sum_bytes(); }
};

/// Only `as` and `step` decide an order of summation, and `lines` if they are folded, so only the rest may depend
/// on the cores. An operand that does not lie as a kernel needs goes through a buffer, so any tiling is correct.
struct LineTiling {
  LinesAs as = LinesAs::rows;
  int64_t step = 1;         ///< The cells of a line in one tile.
  int64_t lines = 1;        ///< In one tile.
  int64_t batch_lines = 1;  ///< Rounded to whole tiles and units.
  /// Whether the threads share each batch. Otherwise each takes batches of its own.
  bool split = false;
  bool folded = false;           ///< See folding.h.
  Fusion fusion = Fusion::none;  ///< See fusion.h.
};

/// Threads that write shorter pieces of the same rows of columns than this prefetch each other's output. On Zen 5,
/// two were then slower than one until the tensor overflowed the second cache.
inline constexpr int64_t kLeastSharedBytes = 8192;

/// Whether enough lines to fill a vector lie closer to each other than a line's own cells do.
bool lies_as_columns(const LineJob& job, const Target& target);

/// Whether there are many rows, too short to be worth vectors of their own.
bool has_short_rows(const LineJob& job, const Target& target);

/// Whether a few lines are interleaved, in long runs of memory.
bool has_few_columns(const LineJob& job);

LineTiling cut_lines(const LineJob& job, LinesAs as, const Target& target);

/// Whether batches that are not split would leave cores idle, or overflow the cache before they are read again.
bool is_better_split(const LineJob& job, const LineTiling& tiling, const Target& target);

LineTiling split(const LineJob& job, LineTiling tiling, const Target& target);

/// cut_lines, and split if that is better.
LineTiling cut_and_share(const LineJob& job, LinesAs as, const Target& target);

/// The same for folded columns. If they are mapped, all the job's arrays count as factors, and there is no
/// epilogue.
LineTiling fold_and_share(const LineJob& job, const Target& target);

}  // namespace tilewright::cpu
