#pragma once

#include <cstdint>

#include "tilewright/plan.h"

namespace tilewright {

/// A function of one element, which an operator applies to its result before rounding it. NaN stays NaN.
struct Activation {
  enum class Kind : std::uint8_t {
    none,
    relu,  ///< max(x, 0)
    silu,  ///< x * sigmoid(slope * x)
  };

  Kind kind = Kind::none;
  double slope = 1;  ///< Only silu may have another.

  static constexpr Activation relu() { return {Kind::relu}; }
  static constexpr Activation silu(double slope = 1) { return {Kind::silu, slope}; }

  friend bool operator==(const Activation&, const Activation&) = default;
};

struct ActivateOptions {
  Activation activation{};
};

/// Takes f16, bf16, f32 and f64. The result keeps x's memory order by default, and may be x itself.
Plan plan_activate(const TensorDesc& x, const ActivateOptions& options, const PlanOptions& how = {});
void activate(const TensorView& x, const TensorView& y, const ActivateOptions& options,
              const RunContext& context = {});

}  // namespace tilewright
