#pragma once

#include <string>

#include "core/strided.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/reduce.h"

namespace tilewright {

/// What is made of a line's elements as they are, and not of their magnitudes.
enum class Statistic : std::uint8_t { sum, mean, amax, amin };

/// A line over `reduced` for every cell of `kept`. Both are simplified, and in the input's memory order.
struct ReduceProblem {
  std::optional<double> p;  ///< Of a norm. Without it, the statistic.
  double floor = 0;
  DType input = DType::f32;
  DType output = DType::f32;
  Axes kept;
  Axes reduced;        ///< With no negative stride. It may have no cells.
  int64_t origin = 0;  ///< Where the first line starts in the input.
  Statistic statistic = Statistic::sum;
};

/// dx is kOut, and x is kIn.
struct LpNormGradProblem {
  double p = 2;
  DType dtype = DType::f32;
  Axes kept;
  Axes reduced;
  // One per line, in the order of `kept`.
  Strided norm;
  Strided grad;

  /// Whether the gradient would lose accuracy to the rounding of the given norm, which it raises to the power p
  /// - 1. A back end then measures each line of x again.
  bool remeasures() const;
};

/// The operator's name.
std::string_view name_of(Statistic statistic);
std::string to_string(const ReduceProblem& problem);
std::string to_string(const LpNormGradProblem& problem);

namespace ops {

Operation<ReduceProblem> sum(OutputStrides strides, const TensorDesc& x, const SumOptions& options);
Operation<ReduceProblem> mean(OutputStrides strides, const TensorDesc& x, const SumOptions& options);
Operation<ReduceProblem> amax(OutputStrides strides, const TensorDesc& x, const SumOptions& options);
Operation<ReduceProblem> amin(OutputStrides strides, const TensorDesc& x, const SumOptions& options);
Operation<ReduceProblem> lp_norm(OutputStrides strides, const TensorDesc& x, const LpNormOptions& options);
Operation<LpNormGradProblem> lp_norm_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& norm,
                                          const TensorDesc& grad, const LpNormGradOptions& options);

}  // namespace ops
}  // namespace tilewright
