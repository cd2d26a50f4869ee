#include "backends/cpu/attention/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/gemm/k_blocks.h"

namespace tilewright::cpu {
namespace {

/// With keys in the lanes, this many rows of scores and their queries stay in the first cache.
constexpr int64_t kFewRows = 8;

/// The keys are split until there are about this many tasks. It stands for the cores, which must not count.
constexpr int64_t kNominalTasks = 32;

/// A part has at least this many blocks, so that packing its queries and merging its sums cost little beside them.
constexpr int64_t kFewestBlocksInPart = 4;

/// Whether each key's row holds several heads, as it does straight from a linear layer.
bool heads_are_interleaved(const AttentionProblem& problem) {
  constexpr auto kK = AttentionProblem::k;
  const auto& axes = problem.head_axes;
  if (axes.size() < 2 || problem.keys < 2) return false;
  const AttentionProblem::HeadAxis& heads = axes.end()[-2];
  return heads.length > 1 && heads.stride[kK] != 0 && std::abs(heads.stride[kK]) < std::abs(problem.row_stride[kK]);
}

/// One of `count` pieces of [0, length) whose lengths differ by at most one. The longer ones come first.
Range even_piece(int64_t length, int64_t count, int64_t index) {
  return {length / count * index + std::min(index, length % count),
          length / count + (index < length % count ? 1 : 0)};
}

/// The same, cut at multiples of `unit`.
Range even_piece(int64_t length, int64_t count, int64_t index, int64_t unit) {
  const Range units = even_piece(ceil_div(length, unit), count, index);
  return {units.first * unit, std::min(units.end() * unit, length) - units.first * unit};
}

}  // namespace

AttentionTiling::AttentionTiling(const AttentionProblem& problem, const Target& target, ScoreLanes lanes)
    : lanes_(lanes),
      keys_(problem.keys),
      groups_(problem.heads() / problem.group().length),
      interleaves_(lanes == ScoreLanes::keys && heads_are_interleaved(problem)) {
  const int64_t number_bytes = size_of(sum_dtype(problem.dtype));
  const int64_t vector_lanes = target.vector_bytes() / number_bytes;
  const bool query_lanes = lanes == ScoreLanes::queries;
  const int64_t most_rows = query_lanes ? MicroKernels::max_nr_vectors(target.isa) * vector_lanes : kFewRows;
  query_unit_ = query_lanes ? vector_lanes : 1;
  query_cuts_ = ceil_div(problem.queries, most_rows);
  // A causal panel's rows must be consecutive queries.
  const int64_t most_heads = problem.is_causal ? 1 : std::max<int64_t>(most_rows / problem.queries, 1);
  head_cuts_ = ceil_div(problem.group().length, most_heads);
  panel_rows_ = round_up(panel(problem, 0).rows(), query_unit_);

  // A block's scores stay in the first cache, and its keys and values in the second.
  const int64_t for_scores = target.l1_bytes * 2 / 3 / (most_rows * number_bytes);
  const int64_t for_operands = target.l2_bytes / 2 / number_bytes / (problem.key_width + problem.value_width);
  const int64_t most_keys = std::clamp<int64_t>(std::min(for_scores, for_operands), 16, kMaxKc);
  block_keys_ = balanced_kc(std::max<int64_t>(keys_, 1), most_keys);
  if (!query_lanes) block_keys_ = round_up(block_keys_, vector_lanes);
  parts_ =
      std::max<int64_t>(std::min(kNominalTasks / panels(), ceil_div(keys_, block_keys_) / kFewestBlocksInPart), 1);
}

QueryPanel AttentionTiling::panel(const AttentionProblem& problem, int64_t number) const {
  const int64_t group = problem.group().length;
  const Range heads = even_piece(group, head_cuts_, number / query_cuts_ % head_cuts_);
  QueryPanel panel{problem.origin_of(number / group_panels() * group + heads.first), heads.count,
                   even_piece(problem.queries, query_cuts_, number % query_cuts_, query_unit_)};
  for (const auto operand : {AttentionProblem::q, AttentionProblem::mask, AttentionProblem::out})
    panel.origin[operand] += panel.queries.first * problem.row_stride[operand];
  return panel;
}

Range AttentionTiling::keys_of_part(int64_t part) const { return even_piece(keys_, parts_, part, block_keys_); }

}  // namespace tilewright::cpu
