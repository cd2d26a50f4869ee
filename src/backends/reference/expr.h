// Expressions, one element at a time.
#pragma once

#include <span>

#include "ops/epilogue.h"
#include "plan/kernel.h"

namespace tilewright::reference {

/// The value that an element of that type holds after x has been written to it.
long double rounded(long double x, DType dtype);

/// Each step is computed as a long double and rounded to the working type, except the last, which the caller rounds
/// as it stores the result.
long double value_of(const Expr& expr, DType working_dtype, std::span<const long double> operands);

class EpilogueEvaluator {
 public:
  /// Both arguments must outlive it.
  EpilogueEvaluator(const CheckedEpilogue& epilogue, const Launch& launch) : epilogue_(epilogue), launch_(launch) {}

  /// What becomes of x, the result's element at those coordinates.
  long double operator()(long double x, const Dims& coordinates) const;
  /// The same for the element at that place in the row-major order of the result's shape.
  long double operator()(long double x, int64_t index) const;

 private:
  const CheckedEpilogue& epilogue_;
  const Launch& launch_;
};

}  // namespace tilewright::reference
