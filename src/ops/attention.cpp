#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>

#include "core/fail.h"

namespace tilewright {
namespace {

using Problem = AttentionProblem;

constexpr std::string_view kOp = "attention";

/// Axes are counted from the end, as broadcasting aligns them. The columns are 1, and the rows 2.
constexpr std::size_t kHeadsFromEnd = 3;

int64_t length_from_end(const TensorDesc& desc, std::size_t back) {
  return back <= desc.rank() ? desc.shape[desc.rank() - back] : 1;
}

int64_t stride_from_end(const TensorDesc& desc, std::size_t back) {
  return back <= desc.rank() ? byte_strides(desc)[desc.rank() - back] : 0;
}

void check_matrices(const TensorDesc& q, const TensorDesc& k, const TensorDesc& v) {
  ops::check_float(kOp, "q", q.dtype);
  for (const auto& [name, desc] : {std::pair{"q", &q}, {"k", &k}, {"v", &v}}) {
    ops::check_dtype(kOp, name, desc->dtype, q.dtype, q.dtype);
    if (desc->rank() < 2) fail(kOp, name, " has shape ", desc->shape, ", but must be (..., length, width)");
  }
  if (length_from_end(k, 1) != length_from_end(q, 1))
    fail(kOp, "k has shape ", k.shape, ", but its last axis must be that of q, whose shape is ", q.shape);
  if (length_from_end(v, 2) != length_from_end(k, 2))
    fail(kOp, "v has shape ", v.shape, ", but must have a row for each row of k, whose shape is ", k.shape);
}

Dims result_shape(const TensorDesc& q, const TensorDesc& k, const TensorDesc& v) {
  Dims shape;
  for (std::size_t back = std::max({q.rank(), k.rank(), v.rank()}); back >= kHeadsFromEnd; --back) {
    int64_t length = length_from_end(q, back);
    const int64_t query_heads = back == kHeadsFromEnd ? length : 0;
    for (const auto& [name, desc] : {std::pair{"k", &k}, {"v", &v}}) {
      const int64_t own = length_from_end(*desc, back);
      if (length == 1) length = own;
      if (own == 1 || own == length || (own > 0 && query_heads > 1 && query_heads % own == 0)) continue;
      fail(kOp, "q, k and v have shapes ", q.shape, ", ", k.shape, " and ", v.shape, ", but ", name, "'s length ",
           own, query_heads > 1 ? " must divide q's number of heads, " : " must be 1, or ", length);
    }
    shape.push_back(length);
  }
  shape.push_back(length_from_end(q, 2));
  shape.push_back(length_from_end(v, 1));
  return shape;
}

void check_mask(const TensorDesc& mask, DType dtype, const Dims& scores) {
  if (mask.dtype != DType::boolean && mask.dtype != dtype && mask.dtype != DType::f32) {
    fail(kOp, "mask has dtype ", mask.dtype, ", but must be bool", dtype == DType::f32 ? "" : concat(", ", dtype),
         " or float32");
  }
  bool broadcasts = mask.rank() <= scores.size();
  for (std::size_t back = 1; broadcasts && back <= mask.rank(); ++back)
    broadcasts = length_from_end(mask, back) == 1 || length_from_end(mask, back) == scores[scores.size() - back];
  if (!broadcasts) fail(kOp, "mask has shape ", mask.shape, ", but must broadcast to the scores' shape, ", scores);
}

double checked_scale(std::optional<double> scale, DType dtype, int64_t key_width) {
  if (!scale) return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(key_width, 1)));
  const double largest =
      dtype == DType::f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  if (std::isnan(*scale) || std::abs(*scale) > largest)
    fail(kOp, "scale is ", *scale, ", but must be a finite ", sum_dtype(dtype));
  return *scale;
}

/// With a query's heads side by side, merging them is a view. Of three axes the first may as well be a batch, so
/// there the result follows q.
TensorDesc default_result(const TensorDesc& q, Dims shape) {
  const std::size_t rank = shape.size();
  const int64_t head_stride = std::abs(stride_from_end(q, kHeadsFromEnd));
  if (rank <= kHeadsFromEnd && (head_stride == 0 || head_stride >= std::abs(stride_from_end(q, 2))))
    return {q.dtype, shape};
  std::swap(shape[rank - 3], shape[rank - 2]);
  TensorDesc result(q.dtype, shape);
  std::swap(result.shape[rank - 3], result.shape[rank - 2]);
  std::swap(result.strides[rank - 3], result.strides[rank - 2]);
  return result;
}

/// Splits the heads that share both k and v off the innermost axis, as a last axis of their own.
void split_off_group(std::vector<Problem::HeadAxis>& axes) {
  if (axes.empty()) axes.emplace_back();
  Problem::HeadAxis& heads = axes.back();
  for (const Problem::Operand operand : {Problem::k, Problem::v}) {
    if (heads.stride[operand] == 0) heads.repeat[operand] = heads.length;
  }
  Problem::HeadAxis group{std::gcd(heads.repeat[Problem::k], heads.repeat[Problem::v])};
  heads.length /= group.length;
  for (const Problem::Operand operand : {Problem::k, Problem::v}) heads.repeat[operand] /= group.length;
  for (const Problem::Operand operand : {Problem::q, Problem::mask, Problem::out}) {
    group.stride[operand] = heads.stride[operand];
    heads.stride[operand] *= group.length;
  }
  std::erase_if(axes, [](const Problem::HeadAxis& axis) { return axis.length == 1; });
  axes.push_back(group);
}

}  // namespace

int64_t AttentionProblem::heads() const {
  int64_t count = 1;
  for (const HeadAxis& axis : head_axes) count *= axis.length;
  return count;
}

AttentionProblem::PerOperand AttentionProblem::origin_of(int64_t head) const {
  PerOperand origin{};
  for (auto axis = head_axes.rbegin(); head != 0; head /= axis->length, ++axis) {
    const int64_t index = head % axis->length;
    for (std::size_t operand = 0; operand < kOperands; ++operand) {
      const int64_t repeat = axis->repeat[operand];
      origin[operand] += (repeat == 1 ? index : index / repeat) * axis->stride[operand];
    }
  }
  return origin;
}

std::string to_string(const AttentionProblem& problem) {
  return concat(problem.is_causal ? "causal " : "", "attention of ", problem.queries, " queries to ", problem.keys,
                " keys of width ", problem.key_width, " with values of width ", problem.value_width, ", for ",
                problem.heads(), " heads in groups of ", problem.group().length,
                problem.mask_type ? concat(", with a ", *problem.mask_type, " mask") : "");
}

Operation<AttentionProblem> ops::attention(OutputStrides strides, const TensorDesc& q, const TensorDesc& k,
                                           const TensorDesc& v, const std::optional<TensorDesc>& mask,
                                           const AttentionOptions& options) {
  Operation<AttentionProblem> operation{Signature(kOp, strides)};
  auto& [signature, problem] = operation;
  signature.add_input("q", q);
  signature.add_input("k", k);
  signature.add_input("v", v);
  if (mask) signature.add_input("mask", *mask);
  check_matrices(q, k, v);
  const Dims shape = result_shape(q, k, v);
  const int64_t keys = length_from_end(k, 2);
  if (mask) {
    Dims scores = shape;
    scores[scores.size() - 1] = keys;
    check_mask(*mask, q.dtype, scores);
    problem.mask_type = mask->dtype;
  }
  problem.dtype = q.dtype;
  problem.is_causal = options.is_causal;
  problem.queries = length_from_end(q, 2);
  problem.keys = options.is_causal ? std::min(keys, problem.queries) : keys;
  problem.key_width = length_from_end(q, 1);
  problem.value_width = length_from_end(v, 1);
  problem.scale = checked_scale(options.scale, q.dtype, problem.key_width);
  const TensorDesc out = signature.add_output("out", default_result(q, shape));
  if (!signature.has_work()) return operation;

  const std::array<TensorDesc, Problem::kOperands> operands{q, k, v, mask.value_or(TensorDesc{}), out};
  const auto strides_from_end = [&](std::size_t back) {
    Problem::PerOperand all{};
    std::ranges::transform(operands, all.begin(),
                           [&](const TensorDesc& desc) { return stride_from_end(desc, back); });
    return all;
  };
  problem.column_stride = strides_from_end(1);
  problem.row_stride = strides_from_end(2);
  for (std::size_t back = out.rank(); back >= kHeadsFromEnd; --back) {
    Problem::HeadAxis axis{length_from_end(out, back), strides_from_end(back)};
    for (const Problem::Operand operand : {Problem::k, Problem::v})
      axis.repeat[operand] = axis.length / length_from_end(operands[operand], back);
    if (axis.length > 1) problem.head_axes.push_back(axis);
  }
  split_off_group(problem.head_axes);
  return operation;
}

}  // namespace tilewright
