#include "backends/cpu/attention/products.h"

#include <algorithm>

#include "backends/cpu/gemm/k_blocks.h"

namespace tilewright::cpu {

AttentionProducts::AttentionProducts(const AttentionProblem& problem, const Target& target)
    : element_bytes_(size_of(problem.dtype)),
      number_bytes_(size_of(sum_dtype(problem.dtype))),
      lanes_(target.vector_bytes() / number_bytes_),
      most_vectors_(MicroKernels::max_nr_vectors(target.isa)),
      key_width_(problem.key_width),
      value_width_(problem.value_width),
      // Half the longest block, so that the widest panel of queries stays in the first cache.
      kc_(balanced_kc(std::max<int64_t>(key_width_, 1), kMaxKc / 2)) {
  const auto strides = [&](AttentionProblem::Operand operand, int64_t width) {
    return BlockIn{nullptr, problem.keys > 1 ? problem.row_stride[operand] : element_bytes_,
                   width > 1 ? problem.column_stride[operand] : element_bytes_};
  };
  k_ = strides(AttentionProblem::k, key_width_);
  v_ = strides(AttentionProblem::v, value_width_);
  const GemmType type = problem.dtype == DType::f64 ? GemmType::f64 : GemmType::f32;
  for (int64_t vectors = 1; vectors <= most_vectors_; ++vectors)
    by_vectors_[vectors] = kernels_for<MicroKernels>(target).gemm(type, vectors);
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
  // A micro-kernel reads the rows of its panel in whole vectors.
  return element_bytes_ == number_bytes_ && view_of(operand, nullptr).column_stride == element_bytes_ &&
         (operand == AttentionProblem::k || value_width_ % lanes_ == 0);
}

bool AttentionProducts::key_lanes_can_read(AttentionProblem::Operand operand) const {
  const BlockIn view = view_of(operand, nullptr);
  return view.column_stride == element_bytes_ || view.row_stride == element_bytes_;
}

void AttentionProducts::score_query_lanes(const std::byte* packed_queries, KeyRows k,
                                          const ScoreBlock& block) const {
  const int64_t vectors = ceil_div(block.queries, lanes_);
  MicroGemm gemm{
      .c = block.scores.data, .m = block.keys, .a_stride = k.view.row_stride, .c_stride = block.scores.pitch};
  for (int64_t term = 0; term < key_width_; term += kc_) {
    gemm.a = k.view.data + term * number_bytes_;
    gemm.b = packed_queries + term * vectors * lanes_ * number_bytes_;
    gemm.k = std::min(kc_, key_width_ - term);
    gemm.c_init = term == 0 ? kZeroRow.data() : nullptr;
    by_vectors_[vectors](gemm);
  }
}

void AttentionProducts::weigh_query_lanes(const ScoreBlock& block, KeyRows v, Rows values, bool accumulates) const {
  MicroGemm gemm{.a = block.scores.data,
                 .m = block.queries,
                 .c_init = accumulates ? nullptr : kZeroRow.data(),
                 .a_step = block.scores.pitch,
                 .b_step = v.view.row_stride,
                 .k = block.keys,
                 .a_stride = number_bytes_,
                 .c_stride = values.pitch};
  int64_t offset = 0;
  for (int64_t left = ceil_div(value_width_, lanes_); left > 0;) {
    // Five vectors go as three and two, since a panel of one vector would wait for its loads.
    const int64_t vectors = ceil_div(left, ceil_div(left, most_vectors_));
    gemm.b = v.view.data + offset;
    gemm.c = values.data + offset;
    by_vectors_[vectors](gemm);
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
