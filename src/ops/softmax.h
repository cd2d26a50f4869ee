#pragma once

#include <optional>
#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/softmax.h"

namespace tilewright {

enum class SoftmaxKind : std::uint8_t { softmax, log_softmax, softmax_grad, log_softmax_grad };

/// One line along `axis` for every cell of `batch`. A gradient reads y as kIn, and grad as kIn2.
struct SoftmaxProblem {
  SoftmaxKind kind = SoftmaxKind::softmax;
  DType input = DType::f32;
  DType output = DType::f32;
  Masked masked = Masked::nan;
  Axis axis;
  Axes batch;  ///< Simplified.

  bool is_gradient() const { return kind == SoftmaxKind::softmax_grad || kind == SoftmaxKind::log_softmax_grad; }
  std::size_t operands() const { return is_gradient() ? 3 : 2; }
  int64_t element_bytes(std::size_t operand) const { return size_of(operand == kOut ? output : input); }
};

std::string to_string(const SoftmaxProblem& problem);

namespace ops {

/// For the kinds softmax and log_softmax.
Operation<SoftmaxProblem> softmax(OutputStrides strides, SoftmaxKind kind, const TensorDesc& x, int64_t axis,
                                  std::optional<DType> dtype, Masked masked);

/// For the two gradients.
Operation<SoftmaxProblem> softmax_grad(OutputStrides strides, SoftmaxKind kind, const TensorDesc& y,
                                       const TensorDesc& grad, int64_t axis);

}  // namespace ops
}  // namespace tilewright
