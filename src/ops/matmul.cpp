#include "ops/matmul.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise.h"

namespace tilewright {
namespace {

constexpr std::string_view kOp = "matmul";

/// An operand's axes, counted from its end. Those that it lacks have length 1.
class FromEnd {
 public:
  explicit FromEnd(const TensorDesc& desc) : shape_(desc.shape), strides_(byte_strides(desc)) {}

  int64_t length(std::size_t place) const { return place < shape_.size() ? shape_[shape_.size() - 1 - place] : 1; }
  int64_t stride(std::size_t place) const {
    return place < shape_.size() ? strides_[shape_.size() - 1 - place] : 0;
  }

 private:
  Dims shape_;
  Dims strides_;
};

/// The problem's axes, with the strides of `a` and `b`. Returns the result's shape.
Dims match_axes(const TensorDesc& a, const TensorDesc& b, MatmulProblem& problem) {
  for (const auto& [name, desc] : {std::pair{"a", &a}, std::pair{"b", &b}}) {
    if (desc->rank() == 0) fail(kOp, name, " has shape (), but must have at least one axis");
  }
  const FromEnd left(a);
  const FromEnd right(b);
  const std::size_t b_terms = b.rank() == 1 ? 0 : 1;
  if (right.length(b_terms) != left.length(0)) {
    fail(kOp, "b has shape ", b.shape, ", but its ", b_terms == 0 ? "only" : "last but one",
         " axis must have length ", left.length(0), ", as the last axis of a's shape ", a.shape, " has");
  }
  problem.k = {left.length(0), {0, left.stride(0), right.stride(b_terms)}};

  Dims shape;
  for (std::size_t place = std::max(a.rank(), b.rank()); place-- > 2;) {
    const int64_t length = left.length(place) == 1 ? right.length(place) : left.length(place);
    if (right.length(place) != length && right.length(place) != 1) {
      fail(kOp, "b has shape ", b.shape,
           ", but its axes before the last two must broadcast with those of a's shape ", a.shape);
    }
    problem.batch.push_back({length, {0, left.stride(place), right.stride(place)}});
    shape.push_back(length);
  }
  if (a.rank() > 1) {
    problem.m = {left.length(1), {0, left.stride(1), 0}};
    problem.m_axes.push_back(std::ssize(shape));
    shape.push_back(problem.m.length);
  }
  if (b.rank() > 1) {
    problem.n = {right.length(0), {0, 0, right.stride(0)}};
    problem.n_axes.push_back(std::ssize(shape));
    shape.push_back(problem.n.length);
  }
  return shape;
}

void add_result_strides(const Dims& strides, MatmulProblem& problem) {
  for (std::size_t axis = 0; axis < problem.batch.size(); ++axis) problem.batch[axis].stride[kOut] = strides[axis];
  for (const int64_t axis : problem.m_axes) problem.m.stride[kOut] = strides[axis];
  for (const int64_t axis : problem.n_axes) problem.n.stride[kOut] = strides[axis];
}

/// A stack of matrices times one matrix is a single taller product, which reads that matrix once.
void fold_batch_into_rows(MatmulProblem& problem) {
  for (; !problem.batch.empty(); problem.batch.pop_back()) {
    const Axes joined = merged({problem.batch.back(), problem.m});
    if (joined.size() > 1 || problem.batch.back().stride[kIn2] != 0) break;
    if (!joined.empty()) problem.m = joined[0];
    problem.m_axes.push_back(std::ssize(problem.batch) - 1);
  }
  std::ranges::sort(problem.m_axes);
  problem.batch = merged(problem.batch);
}

/// `bias` has been broadcast to the result's shape.
void add_bias(const TensorDesc& bias, MatmulProblem& problem) {
  Dims strides = byte_strides(bias);
  const int64_t along_n = problem.n_axes.empty() ? 0 : std::exchange(strides[problem.n_axes[0]], 0);
  if (std::ranges::count(strides, 0) == std::ssize(strides)) {
    problem.bias = {bias.dtype, along_n};
    return;
  }
  CheckedEpilogue& epilogue = problem.epilogue;
  std::vector<Expr> shifted{Expr() + Expr::operand(1)};
  while (shifted.size() <= epilogue.operands.size()) shifted.push_back(Expr::operand(shifted.size() + 1));
  epilogue.expr = epilogue.after_activation = epilogue.expr.substitute(shifted);
  epilogue.activation = {};
  epilogue.operands.insert(epilogue.operands.begin(), bias);
}

}  // namespace

std::string to_string(const MatmulProblem& problem) {
  return concat(problem.batch.empty() ? "a product" : concat(lengths_text(problem.batch), " products"), " of ",
                problem.m.length, " x ", problem.k.length, " by ", problem.k.length, " x ", problem.n.length,
                problem.bias ? ", with a bias, " : ", ", to_string(problem.epilogue));
}

Operation<MatmulProblem> ops::matmul(OutputStrides strides, const TensorDesc& a, const TensorDesc& b,
                                     const std::optional<TensorDesc>& bias, const MatmulOptions& options) {
  Signature signature(kOp, strides);
  signature.add_input("a", a);
  signature.add_input("b", b);
  signature.allow_constant_weight();
  check_float(kOp, "a", a.dtype);
  check_dtype(kOp, "b", b.dtype, a.dtype, a.dtype);
  if (bias) {
    signature.add_input("bias", *bias);
    check_dtype(kOp, "bias", bias->dtype, a.dtype, sum_dtype(a.dtype));
  }

  MatmulProblem problem;
  problem.dtype = a.dtype;
  const TensorDesc result = signature.add_output("out", {a.dtype, match_axes(a, b, problem)});
  problem.epilogue = check_epilogue(signature, options.activation, options.epilogue, result);
  if (bias) add_bias(broadcast_operand(kOp, "bias", *bias, result.shape), problem);
  if (!is_empty(result)) {
    add_result_strides(byte_strides(result), problem);
    fold_batch_into_rows(problem);
  }
  return {std::move(signature), std::move(problem)};
}

}  // namespace tilewright
