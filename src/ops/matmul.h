#pragma once

#include <optional>
#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "ops/epilogue.h"
#include "plan/signature.h"
#include "tilewright/matmul.h"

namespace tilewright {

/// A batch of products of m x k by k x n. In every Axis, `a` is the operand kIn and `b` is kIn2.
struct MatmulProblem {
  /// A bias that varies along n alone. Any other has become the first operand of the epilogue.
  struct Bias {
    DType dtype;
    int64_t stride;
  };

  DType dtype = DType::f32;
  Axes batch;  ///< In the result's order. Trailing axes along which `b` repeats have joined m, where strides allow.
  Axis m;
  Axis n;
  Axis k;
  Dims m_axes;  ///< The result's axes that m counts through, if any.
  Dims n_axes;
  std::optional<Bias> bias;
  CheckedEpilogue epilogue;

  DType sums() const { return epilogue.working_dtype(); }
  /// The bias's place among that many inputs of a launch, which may lack `b`.
  std::size_t bias_input(std::size_t inputs) const { return inputs - epilogue.operands.size() - 1; }
};

std::string to_string(const MatmulProblem& problem);

namespace ops {

Operation<MatmulProblem> matmul(OutputStrides strides, const TensorDesc& a, const TensorDesc& b,
                                const std::optional<TensorDesc>& bias, const MatmulOptions& options);

}  // namespace ops
}  // namespace tilewright
