#include "backends/reference/expr.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backends/reference/elements.h"
#include "core/dtype_kinds.h"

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
    case Op::constant:
    case Op::cast: break;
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

/// The integer modulo 2^64.
std::uint64_t bits_of(Real integer) {
  return integer < 0 ? static_cast<std::uint64_t>(static_cast<int64_t>(integer))
                     : static_cast<std::uint64_t>(integer);
}

/// The integer of that type which has the same low bits.
Real wrapped(std::uint64_t bits, DType dtype) {
  const int64_t unused = 64 - 8 * size_of(dtype);
  if (is_signed_integer(dtype)) return static_cast<int64_t>(bits << unused) >> unused;
  return bits << unused >> unused;
}

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
  if (exponent == 0) return 1;
  return wrapping_power(base * base, exponent / 2) * (exponent % 2 == 1 ? base : 1);
}

/// An operation that is closed over integers, in i64 or u64.
Real apply_to_integers(const Expr::Instruction& instruction, DType dtype, Real a, Real b, Real c) {
  const auto own = [&](Real x) { return wrapped(bits_of(x), dtype); };
  switch (instruction.op) {
    case Op::neg: return wrapped(0 - bits_of(a), dtype);
    case Op::add: return wrapped(bits_of(a) + bits_of(b), dtype);
    case Op::sub: return wrapped(bits_of(a) - bits_of(b), dtype);
    case Op::mul: return wrapped(bits_of(a) * bits_of(b), dtype);
    case Op::pow:
      return own(b) < 0 && std::abs(a) != 1 ? 0 : wrapped(wrapping_power(bits_of(a), bits_of(b)), dtype);
    case Op::where: return own(a != 0 ? b : c);
    default: return own(apply(instruction, own(a), own(b), own(c)));
  }
}

std::array<DType, Expr::kMaxOperands> dtypes_of(const CheckedEpilogue& epilogue) {
  std::array<DType, Expr::kMaxOperands> dtypes{epilogue.working_dtype()};
  std::ranges::transform(epilogue.operands, &dtypes[1], &TensorDesc::dtype);
  return dtypes;
}

}  // namespace

Real rounded(Real x, DType dtype) {
  if (dtype == DType::f32) return static_cast<float>(x);
  if (dtype == DType::f64) return static_cast<double>(x);
  alignas(8) std::array<std::byte, 8> element{};
  write_element(dtype, element.data(), {x});
  return read_element(dtype, element.data()).real;
}

Formula::Formula(const Expr& expr, std::span<const DType> operands, DType result)
    : instructions_(expr.instructions()),
      types_(expr, operands),
      result_(result),
      working_dtype_(types_.working_dtype(result)) {}

Real Formula::operator()(std::span<const Real> operands) const {
  std::array<Real, Expr::kMaxInstructions> values;
  Real exact = 0;
  for (std::size_t place = 0; place < instructions_.size(); ++place) {
    const Expr::Instruction& instruction = instructions_[place];
    const ValueType& type = types_[place];
    const auto argument = [&](std::size_t i) {
      const std::uint8_t from = instruction.arguments[i];
      const bool becomes_float =
          types_[from].is_integer() && type.arithmetic == Arithmetic::floats && instruction.op != Op::cast;
      return becomes_float ? rounded(values[from], working_dtype_) : values[from];
    };
    if (instruction.op == Op::operand) {
      values[place] = exact = operands[instruction.operand];
      continue;
    }
    if (instruction.op == Op::constant) {
      exact = type.is_integer() ? instruction.constant : rounded(instruction.constant, working_dtype_);
    } else if (instruction.op == Op::cast) {
      const bool wraps = types_[instruction.arguments[0]].is_integer() && is_integer(instruction.dtype);
      exact = wraps ? wrapped(bits_of(argument(0)), instruction.dtype) : rounded(argument(0), instruction.dtype);
    } else if (type.is_integer() && !gives_truth(instruction.op)) {
      // An argument that the operation does not have is the first instruction's value, which may be a float.
      const auto integer = [&](std::size_t i) { return i < arity_of(instruction.op) ? argument(i) : 0; };
      exact = apply_to_integers(instruction, type.dtype == DType::u64 ? DType::u64 : DType::i64, integer(0),
                                integer(1), integer(2));
    } else {
      exact = apply(instruction, argument(0), argument(1), argument(2));
    }
    values[place] = type.is_integer() ? exact : rounded(exact, working_dtype_);
  }
  const std::size_t last = instructions_.size() - 1;
  if (types_[last].is_integer() && is_integer(result_)) return wrapped(bits_of(exact), result_);
  // The result is a number of the working type first, which matters where it is truncated to an integer.
  return is_float(result_) ? exact : values[last];
}

Real value_of(const Expr& expr, DType dtype, std::span<const Real> operands) {
  std::array<DType, Expr::kMaxOperands> dtypes;
  dtypes.fill(dtype);
  return Formula(expr, std::span(dtypes).first(operands.size()), dtype)(operands);
}

EpilogueEvaluator::EpilogueEvaluator(const CheckedEpilogue& epilogue, const Launch& launch)
    : epilogue_(epilogue), launch_(launch), formula_(epilogue.expr, dtypes_of(epilogue), epilogue.dtype) {}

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
  return formula_(operands);
}

Real EpilogueEvaluator::operator()(Real x, int64_t index) const {
  Dims coordinates = epilogue_.shape;
  for (std::size_t axis = coordinates.size(); axis-- > 0; index /= epilogue_.shape[axis])
    coordinates[axis] = index % epilogue_.shape[axis];
  return (*this)(x, coordinates);
}

}  // namespace tilewright::reference
