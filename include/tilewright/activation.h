#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tilewright/expr.h"
#include "tilewright/plan.h"

namespace tilewright {

/// A function of one element, which an operator applies to its result before rounding it. NaN stays NaN, and an
/// infinity gives the function's limit. CUDA, Ascend and group_norm_grad have only relu and silu, and refuse the
/// rest.
struct Activation {
  /// New ones are added at the end.
  enum class Kind : std::uint8_t {
    none,
    relu,         ///< max(x, 0)
    silu,         ///< x * sigmoid(slope * x)
    gelu,         ///< x * (1 + erf(x / sqrt(2))) / 2
    gelu_tanh,    ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
    leaky_relu,   ///< x if x > 0, else slope * x
    sigmoid,      ///< 1 / (1 + exp(-x))
    tanh,         ///< tanh(x)
    hardswish,    ///< x * hardsigmoid(x)
    hardsigmoid,  ///< clamp(x / 6 + 1 / 2, 0, 1)
    relu6,        ///< clamp(x, 0, 6)
    elu,          ///< x if x > 0, else slope * (exp(x) - 1)
    mish,         ///< x * tanh(softplus(x))
    softplus,     ///< log(1 + exp(x))
  };

  Kind kind = Kind::none;
  double slope = 1;  ///< Only silu, leaky_relu and elu may have another.

  static constexpr Activation relu() { return {Kind::relu}; }
  static constexpr Activation silu(double slope = 1) { return {Kind::silu, slope}; }
  static constexpr Activation gelu() { return {Kind::gelu}; }
  static constexpr Activation gelu_tanh() { return {Kind::gelu_tanh}; }
  static constexpr Activation leaky_relu(double slope = 0.01) { return {Kind::leaky_relu, slope}; }
  static constexpr Activation sigmoid() { return {Kind::sigmoid}; }
  static constexpr Activation tanh() { return {Kind::tanh}; }
  static constexpr Activation hardswish() { return {Kind::hardswish}; }
  static constexpr Activation hardsigmoid() { return {Kind::hardsigmoid}; }
  static constexpr Activation relu6() { return {Kind::relu6}; }
  static constexpr Activation elu(double slope = 1) { return {Kind::elu, slope}; }
  static constexpr Activation mish() { return {Kind::mish}; }
  static constexpr Activation softplus() { return {Kind::softplus}; }

  /// The activation of x, as an expression.
  Expr operator()(const Expr& x) const;

  friend bool operator==(const Activation&, const Activation&) = default;
};

/// The names of the kinds, in their order. All but the first are also functions of an Expr.
inline constexpr auto kActivationNames =
    std::to_array<std::string_view>({"none", "relu", "silu", "gelu", "gelu_tanh", "leaky_relu", "sigmoid", "tanh",
                                     "hardswish", "hardsigmoid", "relu6", "elu", "mish", "softplus"});

std::string_view name_of(Activation::Kind kind);
/// The kind of that name, with its default slope.
Activation parse_activation(std::string_view name);

struct ActivateOptions {
  Activation activation{};
};

/// Takes f16, bf16, f32 and f64. The result keeps x's memory order by default, and may be x itself.
Plan plan_activate(const TensorDesc& x, const ActivateOptions& options, const PlanOptions& how = {});
void activate(const TensorView& x, const TensorView& y, const ActivateOptions& options,
              const RunContext& context = {});

}  // namespace tilewright
