#include "backends/reference/expr.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backends/reference/elements.h"

namespace tilewright::reference {
namespace {

using Op = Expr::Op;
using Real = long double;

Real minimum(Real a, Real b) { return b < a || std::isnan(b) ? b : a; }
Real maximum(Real a, Real b) { return b > a || std::isnan(b) ? b : a; }
Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
Real softplus(Real x) { return maximum(x, 0) + std::log1p(std::exp(-std::abs(x))); }
Real hardsigmoid(Real x) { return minimum(maximum(x + 3, 0), 6) / 6; }

/// x times a gate between 0 and 1. An infinite x that is shut out gives zero, which is the limit.
Real gated(Real x, Real gate) { return gate == 0 ? std::copysign(Real{0}, x) : x * gate; }

Real gelu_tanh(Real x) {
  const Real scale = std::numbers::sqrt2_v<Real> * std::numbers::inv_sqrtpi_v<Real>;
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel.
  return gated(x, sigmoid(2 * scale * (x + 0.044715L * x * x * x)));
}

Real apply(const Expr::Instruction& instruction, Real a, Real b, Real c) {
  switch (instruction.op) {
    case Op::operand:
    case Op::constant: break;
    case Op::cast: return rounded(a, instruction.dtype);
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::sign: return a > 0 ? 1 : a < 0 ? -1 : 0;
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::round: return std::abs(a - std::trunc(a)) == 0.5L ? 2 * std::round(a / 2) : std::round(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::rsqrt: return 1 / std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::erf: return std::erf(a);
    case Op::tanh: return std::tanh(a);
    case Op::sigmoid: return sigmoid(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::relu: return maximum(a, 0);
    case Op::gelu: return gated(a, std::erfc(-a / std::numbers::sqrt2_v<Real>) / 2);
    case Op::gelu_tanh: return gelu_tanh(a);
    case Op::hardswish: return gated(a, hardsigmoid(a));
    case Op::hardsigmoid: return hardsigmoid(a);
    case Op::mish: return gated(a, std::tanh(softplus(a)));
    case Op::softplus: return softplus(a);
    case Op::logical_not: return a == 0 ? 1 : 0;
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::minimum: return minimum(a, b);
    case Op::maximum: return maximum(a, b);
    case Op::pow: return std::pow(a, b);
    case Op::lt: return a < b ? 1 : 0;
    case Op::le: return a <= b ? 1 : 0;
    case Op::gt: return a > b ? 1 : 0;
    case Op::ge: return a >= b ? 1 : 0;
    case Op::eq: return a == b ? 1 : 0;
    case Op::ne: return a != b ? 1 : 0;
    case Op::logical_and: return a != 0 && b != 0 ? 1 : 0;
    case Op::logical_or: return a != 0 || b != 0 ? 1 : 0;
    case Op::silu: return gated(a, sigmoid(b * a));
    case Op::leaky_relu: return a > 0 ? a : a * b;
    case Op::elu: return a > 0 ? a : b * std::expm1(a);
    case Op::where: return a != 0 ? b : c;
    case Op::clamp: return minimum(maximum(a, b), c);
  }
  return 0;
}

}  // namespace

Real rounded(Real x, DType dtype) {
  if (dtype == DType::f32) return static_cast<float>(x);
  if (dtype == DType::f64) return static_cast<double>(x);
  alignas(8) std::array<std::byte, 8> element{};
  write_element(dtype, element.data(), {x});
  return read_element(dtype, element.data()).real;
}

Real value_of(const Expr& expr, DType working_dtype, std::span<const Real> operands) {
  std::array<Real, Expr::kMaxInstructions> values;
  Real* next = values.data();
  Real exact = 0;
  for (const Expr::Instruction& instruction : expr.instructions()) {
    if (instruction.op == Op::operand) {
      *next++ = exact = operands[instruction.operand];
    } else if (instruction.op == Op::constant) {
      *next++ = exact = rounded(instruction.constant, working_dtype);
    } else {
      const auto [a, b, c] = instruction.arguments;
      exact = apply(instruction, values[a], values[b], values[c]);
      *next++ = rounded(exact, working_dtype);
    }
  }
  return exact;
}

Real EpilogueEvaluator::operator()(Real x, const Dims& coordinates) const {
  std::array<Real, Expr::kMaxOperands> operands{x};
  const std::size_t count = epilogue_.operands.size();
  for (std::size_t i = 0; i < count; ++i) {
    const TensorDesc& operand = epilogue_.operands[i];
    int64_t offset = 0;
    for (std::size_t axis = 0; axis < operand.rank(); ++axis) offset += coordinates[axis] * operand.strides[axis];
    const std::byte* const data = launch_.input(launch_.inputs.size() - count + i);
    operands[i + 1] = read_element(operand.dtype, data + offset * size_of(operand.dtype)).real;
  }
  return value_of(epilogue_.expr, epilogue_.working_dtype(), operands);
}

Real EpilogueEvaluator::operator()(Real x, int64_t index) const {
  Dims coordinates = epilogue_.shape;
  for (std::size_t axis = coordinates.size(); axis-- > 0; index /= epilogue_.shape[axis])
    coordinates[axis] = index % epilogue_.shape[axis];
  return (*this)(x, coordinates);
}

}  // namespace tilewright::reference
