#include "backends/cpu/attention/products.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/gemm/k_blocks.h"

namespace tilewright::cpu {

namespace {

bool can_score_in_pairs(const AttentionProblem& problem, const Target& target) {
  // With moderate queries and such a scale, flushing a subnormal number changes a score by less than 2^-40.
  constexpr double kLargestScale = 0x1p20;
  // With such a scale, a key whose product overflows to -inf has no weight beside one whose product does not.
  constexpr double kSmallestScale = 0x1p-20;
  return problem.dtype == DType::bf16 && target.isa == InstructionSet::avx512 && target.extensions.avx512_bf16 &&
         problem.key_width % 2 == 0 && problem.column_stride[AttentionProblem::k] == size_of(DType::bf16) &&
         std::abs(problem.scale) >= kSmallestScale && std::abs(problem.scale) <= kLargestScale;
}

}  // namespace

AttentionProducts::AttentionProducts(const AttentionProblem& problem, const Target& target)
    : element_bytes_(size_of(problem.dtype)),
      number_bytes_(size_of(sum_dtype(problem.dtype))),
      lanes_(target.vector_bytes() / number_bytes_),
      most_vectors_(MicroKernels::max_nr_vectors(target.isa)),
      key_width_(problem.key_width),
      value_width_(problem.value_width),
      in_pairs_(can_score_in_pairs(problem, target)),
      terms_(in_pairs_ ? key_width_ / 2 : key_width_),
      // Half the longest block, so that the widest panel of queries stays in the first cache.
      kc_(balanced_kc(std::max<int64_t>(terms_, 1), kMaxKc / 2)) {
  const auto strides = [&](AttentionProblem::Operand operand, int64_t width) {
    return BlockIn{nullptr, problem.keys > 1 ? problem.row_stride[operand] : element_bytes_,
                   width > 1 ? problem.column_stride[operand] : element_bytes_};
  };
  k_ = strides(AttentionProblem::k, key_width_);
  v_ = strides(AttentionProblem::v, value_width_);
  const GemmType type = problem.dtype == DType::f64 ? GemmType::f64 : GemmType::f32;
  const auto find = kernels_for<MicroKernels>(target).gemm;
  for (int64_t vectors = 1; vectors <= most_vectors_; ++vectors) {
    plain_[vectors] = find(type, vectors);
    if (!in_pairs_) continue;
    flushing_pairs_[vectors] = find(GemmType::bf16_pairs, vectors);
    exact_pairs_[vectors] = find(GemmType::bf16_pairs_widened, vectors);
  }
  const auto few_rows = [&](DType dtype) {
    const auto& kernels = kernels_for<FewRowsKernels>(target);
    return FewRows{kernels.axpy(dtype), kernels.dot(dtype), size_of(dtype)};
  };
  by_packing_ = {few_rows(problem.dtype), few_rows(sum_dtype(problem.dtype))};
}

BlockIn AttentionProducts::view_of(AttentionProblem::Operand operand, const std::byte* data) const {
  BlockIn view = operand == AttentionProblem::k ? k_ : v_;
  view.data = data;
  return view;
}

bool AttentionProducts::query_lanes_can_read(AttentionProblem::Operand operand) const {
  if (operand == AttentionProblem::k && in_pairs_) return true;
  // A micro-kernel reads the rows of its panel in whole vectors.
  return element_bytes_ == number_bytes_ && view_of(operand, nullptr).column_stride == element_bytes_ &&
         (operand == AttentionProblem::k || value_width_ % lanes_ == 0);
}

bool AttentionProducts::key_lanes_can_read(AttentionProblem::Operand operand) const {
  const BlockIn view = view_of(operand, nullptr);
  return view.column_stride == element_bytes_ || view.row_stride == element_bytes_;
}

void AttentionProducts::score_query_lanes(PackedQueries queries, KeyRows k, const ScoreBlock& block) const {
  const ByVectors& kernels = !in_pairs_ ? plain_ : queries.may_flush ? flushing_pairs_ : exact_pairs_;
  const int64_t pitch = block.scores.pitch;
  MicroGemm gemm{.a_stride = k.view.row_stride, .c_stride = pitch};
  // Down a causal diagonal, each stretch of keys needs one vector of queries fewer than the one before.
  for (int64_t query = 0, key = 0; query < block.queries && key < block.keys; query += lanes_, key += gemm.m) {
    gemm.m = block.keys_seen_before(query + lanes_) - key;
    gemm.b_step = query == 0 ? MicroGemm::kDense : pitch;
    gemm.c = block.scores.row(key) + query * number_bytes_;
    for (int64_t term = 0; term < terms_; term += kc_) {
      gemm.a = k.from(key).view.data + term * number_bytes_;
      gemm.b = queries.data + term * pitch + query * number_bytes_;
      gemm.k = std::min(kc_, terms_ - term);
      gemm.c_init = term == 0 ? kZeroRow.data() : nullptr;
      kernels[ceil_div(block.queries - query, lanes_)](gemm);
    }
  }
}

void AttentionProducts::weigh_query_lanes(const ScoreBlock& block, KeyRows v, Rows values, bool accumulates) const {
  MicroGemm gemm{.c_init = accumulates ? nullptr : kZeroRow.data(),
                 .a_step = block.scores.pitch,
                 .b_step = v.view.row_stride,
                 .a_stride = number_bytes_,
                 .c_stride = values.pitch};
  for (int64_t offset = 0, left = ceil_div(value_width_, lanes_); left > 0;) {
    // Five vectors go as three and two, since a panel of one vector would wait for its loads.
    const int64_t vectors = ceil_div(left, ceil_div(left, most_vectors_));
    gemm.b = v.view.data + offset;
    // Along a causal diagonal, each vector's queries have a sum of another length.
    for (int64_t query = 0; query < block.queries; query += gemm.m) {
      gemm.k = block.keys_seen_before(query + lanes_);
      gemm.m = gemm.k == block.keys ? block.queries - query : std::min(lanes_, block.queries - query);
      gemm.a = block.scores.data + query * number_bytes_;
      gemm.c = values.row(query) + offset;
      plain_[vectors](gemm);
    }
    offset += vectors * lanes_ * number_bytes_;
    left -= vectors;
  }
}

/// `b` has a row for each term, and either its rows or its columns are contiguous.
void AttentionProducts::multiply_few_rows(FewRowsGemm gemm, BlockIn b, bool is_packed) const {
  const FewRows& kernels = by_packing_[is_packed ? 1 : 0];
  const bool rows_are_contiguous = b.column_stride == kernels.element_bytes;
  gemm.b = b.data;
  gemm.b_stride = rows_are_contiguous ? b.row_stride : b.column_stride;
  (rows_are_contiguous ? kernels.axpy : kernels.dot)(gemm);
}

void AttentionProducts::score_key_lanes(ConstRows queries, KeyRows k, const ScoreBlock& block) const {
  for (int64_t term = 0; term < key_width_; term += kMaxKc) {
    multiply_few_rows({.m = block.queries,
                       .n = block.keys,
                       .k = std::min(kMaxKc, key_width_ - term),
                       .a = queries.data + term * number_bytes_,
                       .a_stride = queries.pitch,
                       .c = block.scores.data,
                       .c_stride = block.scores.pitch,
                       .accumulates = term > 0},
                      {k.view.data + term * k.view.column_stride, k.view.column_stride, k.view.row_stride},
                      k.is_packed);
  }
}

void AttentionProducts::weigh_key_lanes(const ScoreBlock& block, KeyRows v, Rows values) const {
  multiply_few_rows({.m = block.queries,
                     .n = value_width_,
                     .k = block.keys,
                     .a = block.scores.data,
                     .a_stride = block.scores.pitch,
                     .c = values.data,
                     .c_stride = values.pitch,
                     .accumulates = true},
                    v.view, v.is_packed);
}

}  // namespace tilewright::cpu
