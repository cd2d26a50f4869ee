#include "ops/softmax.h"

#include <array>
#include <utility>

#include "core/fail.h"

namespace tilewright {
namespace {

std::string_view name_of(SoftmaxKind kind) {
  constexpr std::array<std::string_view, 4> kNames{"softmax", "log_softmax", "softmax_grad", "log_softmax_grad"};
  return kNames[static_cast<std::size_t>(kind)];
}

/// Ends an operation whose inputs have been added and checked.
Operation<SoftmaxProblem> along_axis(Signature signature, SoftmaxKind kind, int64_t axis, DType dtype,
                                     Masked masked) {
  const std::vector<TensorDesc>& inputs = signature.inputs().descs;
  const TensorDesc& first = inputs.front();
  const std::size_t along = ops::checked_axis(signature.op(), "axis", axis, first.rank());
  std::array<Dims, kMaxOperands> strides{byte_strides(signature.add_output("out", dense_in_order_of(first, dtype))),
                                         byte_strides(first), Dims::filled(first.rank(), 0)};
  if (inputs.size() > 1) strides[kIn2] = byte_strides(inputs[1]);
  signature.allow_in_place(inputs.size());

  SoftmaxProblem problem{kind, first.dtype, dtype, masked, {}, {}};
  for (std::size_t i = 0; i < first.rank(); ++i) {
    (i == along ? problem.axis : problem.batch.emplace_back()) = {
        first.shape[i], {strides[kOut][i], strides[kIn][i], strides[kIn2][i]}};
  }
  problem.batch = simplified(std::move(problem.batch));
  return {std::move(signature), std::move(problem)};
}

}  // namespace

std::string to_string(const SoftmaxProblem& problem) {
  return concat(name_of(problem.kind), " over ", lengths_text(problem.batch), " lines of ", problem.axis.length,
                " elements, ", problem.axis.stride[kIn], " bytes apart");
}

Operation<SoftmaxProblem> ops::softmax(OutputStrides strides, SoftmaxKind kind, const TensorDesc& x, int64_t axis,
                                       std::optional<DType> dtype, Masked masked) {
  const std::string_view op = name_of(kind);
  Signature signature(op, strides);
  signature.add_input("x", x);
  check_float(op, "x", x.dtype);
  if (masked != Masked::nan && masked != Masked::zero) {
    fail(op, "masked is ", static_cast<int>(masked), ", but must be Masked::nan or Masked::zero");
  }
  return along_axis(std::move(signature), kind, axis, checked_result_dtype(op, x.dtype, dtype), masked);
}

Operation<SoftmaxProblem> ops::softmax_grad(OutputStrides strides, SoftmaxKind kind, const TensorDesc& y,
                                            const TensorDesc& grad, int64_t axis) {
  const std::string_view op = name_of(kind);
  Signature signature(op, strides);
  signature.add_input("y", y);
  signature.add_input("grad", grad);
  check_float(op, "y", y.dtype);
  check_like(op, "grad", grad, "y", y);
  return along_axis(std::move(signature), kind, axis, y.dtype, Masked::nan);
}

}  // namespace tilewright
