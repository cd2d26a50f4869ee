// What several of the reference's formulas share.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "backends/reference/expr.h"

namespace tilewright::reference {

/// Adds pairwise, as even a long double would lose an f64's last bits over millions of terms.
class Sum {
 public:
  void add(long double term) {
    std::size_t level = 0;
    for (; (count_ >> level & 1) != 0; ++level) term += partial_[level];
    partial_[level] = term;
    ++count_;
  }

  long double total() const {
    long double sum = 0;
    for (std::size_t level = 0; count_ >> level != 0; ++level)
      sum += (count_ >> level & 1) != 0 ? partial_[level] : 0;
    return sum;
  }

 private:
  std::uint64_t count_ = 0;
  std::array<long double, 64> partial_{};  ///< Of 2^level terms, for each bit of the count that is set.
};

inline long double activated(const Activation& activation, long double x) {
  if (activation.kind == Activation::Kind::relu) return x < 0 ? 0 : x;
  if (activation.kind == Activation::Kind::none) return x;
  if (activation.kind != Activation::Kind::silu) return value_of(activation(Expr()), DType::f64, {&x, 1});
  const long double denominator = 1 + std::exp(-activation.slope * x);
  return std::isinf(denominator) ? 0 : x / denominator;
}

/// The gradient with respect to the activation's input x.
inline long double through_activation(const Activation& activation, long double x, long double grad) {
  if (activation.kind == Activation::Kind::relu) return x <= 0 ? 0 : grad;
  if (activation.kind == Activation::Kind::none) return grad;
  require_basic("reference", activation);
  const long double t = activation.slope * x;
  return grad / (1 + std::exp(-t)) * (1 + t / (1 + std::exp(t)));
}

}  // namespace tilewright::reference
