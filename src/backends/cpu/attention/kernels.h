// What attention does between and around its two matrix products. All of it works in the type of the sums, f32 or
// f64, on buffers that are padded to whole vectors.
#pragma once

#include <cstddef>

#include "backends/cpu/gemm/pack_kernels.h"

namespace tilewright::cpu {

/// A matrix whose columns are adjacent.
template <class Byte>
struct RowsOf {
  Byte* data = nullptr;
  int64_t pitch = 0;  ///< In bytes.

  Byte* row(int64_t index) const { return data + index * pitch; }
};
using Rows = RowsOf<std::byte>;
using ConstRows = RowsOf<const std::byte>;

/// One step of the online softmax: the scores of a panel of queries against a block of keys.
struct ScoreBlock {
  Rows scores;  ///< A row for each key if the lanes hold queries, and otherwise a row for each query.
  int64_t queries = 0;
  int64_t keys = 0;
  /// To be added, if there is one; -inf hides a key. It is laid out as the scores are, unless its pitch is 0: then
  /// it is one number for each key.
  ConstRows bias;
  /// The first query sees that many keys, and each further query one more.
  int64_t diagonal = 0;
  /// For each query, the number that is subtracted from its scores. It is never more than 1 below any of them.
  std::byte* shifts = nullptr;
  /// A factor that the scores still lack, if their queries do not hold it. Only with queries in the lanes.
  double scale = 1;

  /// The keys up to the diagonal of the last query before `end`. With queries in the lanes, a vector's scores
  /// beyond its own last query's diagonal are neither worked out nor read.
  [[gnu::always_inline]] int64_t keys_seen_before(int64_t end) const {
    const int64_t seen = diagonal + (end < queries ? end : queries) - 1;
    return seen < 0 ? 0 : seen < keys ? seen : keys;
  }
};

/// What a block of a mask says.
struct MaskSurvey {
  Range visible;  ///< From the first key that any query sees to the last.
  bool is_all_zeros = false;
};

/// For each query, the sum of its weights and a row of weighted values.
struct Accumulators {
  std::byte* totals = nullptr;
  Rows values;
  int64_t queries = 0;
};

struct AttentionKernels {
  /// Divides each row of values by its total, or gives zeros if that is 0. Returns whether all is finite, and
  /// no total is 0.
  using Finish = bool (*)(const Accumulators& sums, int64_t columns, Rows out);

  /// For one layout of the scores.
  struct Softmax {
    /// Masks the scores, and raises the shifts that they have outgrown. Returns whether it raised any, and then
    /// `factors` holds what each query's accumulators must be multiplied by.
    bool (*raise_shifts)(const ScoreBlock& block, std::byte* factors);
    /// Replaces each score by its weight, unit * exp(score - shift), and adds that to the query's total. Only the
    /// layout with keys in the lanes takes a unit other than 1.
    void (*exponentiate)(const ScoreBlock& block, double unit, std::byte* totals);
  };

  /// For one type of the sums.
  struct Loops {
    Softmax query_lanes;
    Softmax key_lanes;
    PackKernels::Pack pack_boolean_mask;  ///< True becomes 0, and false -inf.
    void (*scale)(std::byte* numbers, int64_t bytes, double factor);
    Finish (*finish)(DType to);
    MaskSurvey (*survey)(ConstRows bias, int64_t rows, int64_t keys);
    /// Sets the shifts of queries that have seen no key.
    void (*clear_shifts)(std::byte* shifts, int64_t queries);
    void (*rescale)(const Accumulators& sums, const std::byte* factors);
    /// Raises the `shifts` that `others` have outgrown, and gives the factors for the accumulators of both.
    void (*unite_shifts)(std::byte* shifts, const std::byte* others, int64_t queries, std::byte* factors,
                         std::byte* other_factors);
  };

  Loops f32;
  Loops f64;
  PackKernels::Pack pack_f32_mask_as_f64;
  /// Whether these bf16 numbers are all zero, or normal and below 2^60.
  bool (*are_moderate_bf16)(const std::byte* numbers, int64_t count);

  template <InstructionSet>
  static const AttentionKernels& compiled();
};

}  // namespace tilewright::cpu
