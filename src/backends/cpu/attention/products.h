// Attention's two matrix products, in either layout of the scores, as calls of cpu/gemm's kernels.
//
// With queries in the lanes the scores are transposed, S^T = K Q^T. So the packed operand is Q^T, which is packed
// once for all the keys, and K is read as it lies. The weights P^T are then read as a transposed A, and V is the
// panel. With keys in the lanes, the few-row kernels read both K and V as they lie, in their own type.
#pragma once

#include <array>

#include "backends/cpu/attention/kernels.h"
#include "backends/cpu/gemm/few_rows_kernels.h"
#include "ops/attention.h"

namespace tilewright::cpu {

/// Some rows of K or V, either in their tensor or packed.
struct KeyRows {
  BlockIn view{};
  bool is_packed = false;

  KeyRows from(int64_t row) const { return {view.from_cell(row, 0), is_packed}; }
};

/// A panel's Q^T, as the B of a micro-kernel.
struct PackedQueries {
  std::byte* data = nullptr;
  bool may_flush = false;  ///< For pairs of bf16: whether the instruction that flushes subnormal numbers will do.
};

class AttentionProducts {
 public:
  AttentionProducts(const AttentionProblem& problem, const Target& target);

  /// Whether queries in the lanes are packed as pairs of bf16, for a dot-product instruction. They are then not
  /// multiplied by the scale, which would round them. Weights would be rounded too, so V never goes this way.
  bool scores_in_pairs() const { return in_pairs_; }

  /// Whether the kernels for each layout can read K or V where it lies.
  bool query_lanes_can_read(AttentionProblem::Operand operand) const;
  bool key_lanes_can_read(AttentionProblem::Operand operand) const;
  /// The strides of K or V, in which an axis of length 1 counts as contiguous.
  BlockIn view_of(AttentionProblem::Operand operand, const std::byte* data) const;

  // The scores of a block, and its weights times V, which are added to `values`. Unless the product `accumulates`,
  // they replace them.
  void score_query_lanes(PackedQueries queries, KeyRows k, const ScoreBlock& block) const;
  void weigh_query_lanes(const ScoreBlock& block, KeyRows v, Rows values, bool accumulates) const;
  void score_key_lanes(ConstRows queries, KeyRows k, const ScoreBlock& block) const;
  void weigh_key_lanes(const ScoreBlock& block, KeyRows v, Rows values) const;

 private:
  /// Micro-kernels, by the number of vectors in their panel.
  using ByVectors = std::array<MicroKernels::Gemm, 5>;

  struct FewRows {
    FewRowsKernels::Gemm axpy;
    FewRowsKernels::Gemm dot;
    int64_t element_bytes;
  };

  void multiply_few_rows(FewRowsGemm gemm, BlockIn b, bool is_packed) const;

  int64_t element_bytes_;
  int64_t number_bytes_;  ///< Of a sum.
  int64_t lanes_;
  int64_t most_vectors_;
  int64_t key_width_;
  int64_t value_width_;
  bool in_pairs_;
  int64_t terms_;  ///< Of a score: numbers, or pairs of them.
  int64_t kc_;     ///< The most terms that one call adds.
  BlockIn k_{};
  BlockIn v_{};
  ByVectors plain_{};
  ByVectors flushing_pairs_{};
  ByVectors exact_pairs_{};
  std::array<FewRows, 2> by_packing_{};
};

}  // namespace tilewright::cpu
