// The four operators as fused formulas of the line engine. Each sums one term along a line, turns the sum into a
// factor, and computes its results from that.
#pragma once

#include "backends/cpu/lines/fused.h"
#include "backends/cpu/softmax/kernels.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class Self, class In, class Out>
struct SumOfTerms : LineFormula<In, Out>, Fusable {  // NOLINT(bugprone-crtp-*): formulas must stay aggregates.
  using V = Vec<Wide<In>>;
  static constexpr std::size_t kFactors = 2;

  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const { totals[0] = totals[0] + Self::term(cells); }
  TILEWRIGHT_INLINE std::array<V, 2> conclude(V maximum, const std::array<V, 1>& totals,
                                              const auto& /*lines*/) const {
    return {maximum, static_cast<const Self&>(*this).factor(totals[0])};
  }
  static TILEWRIGHT_INLINE V factor(V sum) { return sum; }
};

// The search for a maximum starts at the lowest finite number and passes over NaN. So a line of only -inf sums to
// 0, and one with NaN or +inf sums to NaN, with no special cases in the loops.

/// The constant is the result for a line that is all masked.
template <class In, class Out>
struct Softmax : SumOfTerms<Softmax<In, Out>, In, Out> {
  using T = Wide<In>;
  using V = Vec<T>;
  static constexpr bool kNeedsMaximum = true;
  static constexpr bool kScalesTerms = true;
  static constexpr bool kLight = false;

  /// Terms and their sum are lifted by a power of two, which the factor takes out again. So the term of even the
  /// smallest subnormal probability is a normal number, and only the last product underflows, gradually. The lift
  /// is no greater, so that a masked element's term is exactly 0: subnormal arithmetic is slow on many processors.
  static constexpr int kLift = std::numeric_limits<T>::digits;

  T if_masked;

  TILEWRIGHT_INLINE explicit Softmax(const LineTile& tile) : if_masked(static_cast<T>(tile.factors.constant)) {}

  static TILEWRIGHT_INLINE V term(const auto& cells) {
    return exp_without_overflow<kLift>(cells.x() - cells.factor(SoftmaxArrays::kMaximum));
  }
  TILEWRIGHT_INLINE V factor(V sum) const {
    return hn::IfThenElse(sum == splat<T>(0), splat(if_masked), splat<T>(1) / sum);
  }
  static TILEWRIGHT_INLINE V map(const auto& cells) { return term(cells) * cells.factor(SoftmaxArrays::kSum); }
};

template <class In, class Out>
struct LogSoftmax : SumOfTerms<LogSoftmax<In, Out>, In, Out> {
  using V = Vec<Wide<In>>;
  static constexpr bool kNeedsMaximum = true;

  TILEWRIGHT_INLINE explicit LogSoftmax(const LineTile& /*tile*/) {}

  static TILEWRIGHT_INLINE V term(const auto& cells) {
    return exp_without_overflow(cells.x() - cells.factor(SoftmaxArrays::kMaximum));
  }
  static TILEWRIGHT_INLINE V factor(V sum) { return log_of_positive(sum); }
  // Adding the maximum to the logarithm first would round the logarithm away.
  static TILEWRIGHT_INLINE V map(const auto& cells) {
    return (cells.x() - cells.factor(SoftmaxArrays::kMaximum)) - cells.factor(SoftmaxArrays::kSum);
  }
};

// The gradients read y as their x.

template <class In, class Out>
struct SoftmaxGrad : SumOfTerms<SoftmaxGrad<In, Out>, In, Out> {
  using V = Vec<Wide<In>>;
  static constexpr std::size_t kInputs = 2;

  TILEWRIGHT_INLINE explicit SoftmaxGrad(const LineTile& /*tile*/) {}

  static TILEWRIGHT_INLINE V term(const auto& cells) { return cells.x() * cells.grad(); }
  // grad - sum could overflow where the result does not.
  static TILEWRIGHT_INLINE V map(const auto& cells) {
    return hn::NegMulAdd(cells.x(), cells.factor(SoftmaxArrays::kSum), term(cells));
  }
};

template <class In, class Out>
struct LogSoftmaxGrad : SumOfTerms<LogSoftmaxGrad<In, Out>, In, Out> {
  using V = Vec<Wide<In>>;
  static constexpr std::size_t kInputs = 2;
  static constexpr bool kLight = false;

  TILEWRIGHT_INLINE explicit LogSoftmaxGrad(const LineTile& /*tile*/) {}

  static TILEWRIGHT_INLINE V term(const auto& cells) { return cells.grad(); }
  static TILEWRIGHT_INLINE V map(const auto& cells) {
    return hn::NegMulAdd(exp(cells.x()), cells.factor(SoftmaxArrays::kSum), cells.grad());
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
