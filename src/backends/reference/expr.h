// Expressions, one element at a time.
#pragma once

#include <span>

#include "ops/epilogue.h"
#include "ops/expr_types.h"
#include "plan/kernel.h"

namespace tilewright::reference {

/// The value that an element of that type holds after x has been written to it.
long double rounded(long double x, DType dtype);

class Formula {
 public:
  /// The expression must outlive it.
  Formula(const Expr& expr, std::span<const DType> operands, DType result);

  /// Each step is computed as a long double, which holds any integer. A float is then rounded to the working type,
  /// except for a last one that the caller will round to a float type. An integer result is wrapped to its type.
  long double operator()(std::span<const long double> operands) const;

 private:
  std::span<const Expr::Instruction> instructions_;
  ExprTypes types_;
  DType result_;
  DType working_dtype_;
};

/// For operands and a result of one float type.
long double value_of(const Expr& expr, DType dtype, std::span<const long double> operands);

class EpilogueEvaluator {
 public:
  /// Both arguments must outlive it.
  EpilogueEvaluator(const CheckedEpilogue& epilogue, const Launch& launch);

  /// What becomes of x, the result's element at those coordinates.
  long double operator()(long double x, const Dims& coordinates) const;
  /// The same for the element at that place in the row-major order of the result's shape.
  long double operator()(long double x, int64_t index) const;

 private:
  const CheckedEpilogue& epilogue_;
  const Launch& launch_;
  Formula formula_;
};

}  // namespace tilewright::reference
