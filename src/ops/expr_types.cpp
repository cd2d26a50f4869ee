#include "ops/expr_types.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/dtype_kinds.h"

namespace tilewright {
namespace {

using Op = Expr::Op;
using Instructions = std::span<const Expr::Instruction>;

/// With the sign, as ValueType::bits counts.
constexpr int kBitsOfTruth = 2;
constexpr int kBitsExactInFloat32 = 25;

ValueType integer_type(DType dtype, long double bits) {
  return {dtype, dtype == DType::u64 ? Arithmetic::unsigned_integers : Arithmetic::signed_integers,
          static_cast<std::uint8_t>(std::min(bits, 64.0L))};
}

ValueType type_of_element(DType dtype) {
  if (dtype == DType::boolean) return integer_type(dtype, kBitsOfTruth);
  if (!is_integer(dtype)) return {dtype};
  return integer_type(dtype, 8 * size_of(dtype) + (is_signed_integer(dtype) ? 0 : 1));
}

ValueType type_of_constant(const Expr::Instruction& constant) {
  if (constant.dtype == DType::opaque) return {};
  const long double magnitude = constant.constant < 0 ? -1 - constant.constant : constant.constant;
  return integer_type(constant.dtype, std::bit_width(static_cast<std::uint64_t>(magnitude)) + 1);
}

/// Whether float32 could not hold all its values.
bool is_wide_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

bool holds(DType dtype, long double integer) {
  if (!is_integer(dtype)) return false;
  const bool is_signed = is_signed_integer(dtype);
  const long double beyond = std::ldexp(1.0L, static_cast<int>(8 * size_of(dtype)) - (is_signed ? 1 : 0));
  return integer < beyond && integer >= (is_signed ? -beyond : 0);
}

/// The narrowest float type that holds both, of which the second may be no float.
DType promoted_float(DType a, DType b) {
  if (!is_float(b)) return a;
  return a == DType::opaque || a == b ? b : std::max({a, b, DType::f32});
}

/// The narrowest integer type that holds both, or f64 if none does.
DType promoted_integer(DType a, DType b) {
  const auto [narrow, wide] = std::minmax(a, b);
  if (narrow == DType::boolean || is_signed_integer(wide) || !is_signed_integer(narrow)) return wide;
  // In the order of DType, the signed type of twice the size follows each unsigned one.
  return wide == DType::u64 ? DType::f64 : static_cast<DType>(static_cast<int>(wide) + 1);
}

/// The bits of an operation's result on integers, or 0 if it is no integer.
long double bits_of(const Expr::Instruction& step, Instructions steps, const ExprTypes& types) {
  const auto bits = [&](std::size_t i) -> long double { return types[step.arguments[i]].bits; };
  switch (step.op) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round:
    case Op::sign:
    case Op::relu: return std::max<long double>(bits(0), kBitsOfTruth);
    case Op::neg:
    case Op::abs: return bits(0) + 1;
    case Op::add:
    case Op::sub: return std::max(bits(0), bits(1)) + 1;
    case Op::mul: return bits(0) + bits(1);
    case Op::minimum:
    case Op::maximum: return std::max(bits(0), bits(1));
    case Op::where: return std::max(bits(1), bits(2));
    case Op::clamp: return std::max({bits(0), bits(1), bits(2)});
    case Op::pow: {
      const Expr::Instruction& exponent = steps[step.arguments[1]];
      if (exponent.op != Op::constant) return 64;
      return exponent.constant < 0 ? 0 : bits(0) * exponent.constant + kBitsOfTruth;
    }
    default: return 0;
  }
}

/// A constant takes the type of the other arguments, if that holds it.
DType common_integer(std::span<const std::uint8_t> places, Instructions steps, const ExprTypes& types) {
  DType dtype = DType::boolean;
  for (const bool constants : {false, true}) {
    for (const std::uint8_t place : places) {
      const Expr::Instruction& argument = steps[place];
      if ((argument.op == Op::constant) != constants || dtype == DType::f64) continue;
      if (!constants || !holds(dtype, argument.constant)) dtype = promoted_integer(dtype, types[place].dtype);
    }
  }
  return dtype;
}

ValueType type_of_operation(const Expr::Instruction& step, Instructions steps, const ExprTypes& types) {
  const Op op = step.op;
  if (is_logical(op)) return {DType::boolean, Arithmetic::floats, kBitsOfTruth};
  const auto places = std::span(step.arguments).first(arity_of(op)).subspan(op == Op::where ? 1 : 0);
  const bool has_only_integers = std::ranges::all_of(places, [&](auto place) { return types[place].is_integer(); });
  if (is_comparison(op)) {
    const bool is_unsigned = types[places[0]].dtype == DType::u64 || types[places[1]].dtype == DType::u64;
    const Arithmetic integers = is_unsigned ? Arithmetic::unsigned_integers : Arithmetic::signed_integers;
    return {DType::boolean, has_only_integers ? integers : Arithmetic::floats, kBitsOfTruth};
  }
  if (const long double bits = has_only_integers ? bits_of(step, steps, types) : 0; bits > 0) {
    const DType dtype = common_integer(places, steps, types);
    const bool counts = dtype == DType::boolean && (op == Op::add || op == Op::sub || op == Op::neg);
    return dtype == DType::f64 ? ValueType{dtype} : integer_type(counts ? DType::i64 : dtype, bits);
  }
  DType dtype = DType::opaque;
  for (const std::uint8_t place : places) dtype = promoted_float(dtype, types[place].dtype);
  return {dtype};
}

}  // namespace

ExprTypes::ExprTypes(const Expr& expr, std::span<const DType> operands)
    : has_wide_integer_operand_(std::ranges::any_of(operands, is_wide_integer)),
      needs_64_bits_(std::ranges::any_of(operands, [](DType dtype) { return size_of(dtype) == 8; })),
      is_modular_(!needs_64_bits_) {
  const Instructions steps = expr.instructions();
  for (std::size_t place = 0; place < steps.size(); ++place) {
    const Expr::Instruction& step = steps[place];
    last_ = types_[place] = step.op == Op::operand    ? type_of_element(operands[step.operand])
                            : step.op == Op::constant ? type_of_constant(step)
                            : step.op == Op::cast     ? type_of_element(step.dtype)
                                                      : type_of_operation(step, steps, *this);
    const bool is_ring_step = step.op == Op::neg || step.op == Op::add || step.op == Op::sub || step.op == Op::mul;
    is_modular_ &= last_.is_integer() &&
                   (is_ring_step || step.op == Op::operand || (step.op == Op::constant && last_.bits <= 32));
    // A constant takes 64 bits only where it is read as an integer: as a float it is rounded, like any other.
    if (step.op != Op::constant || place + 1 == steps.size())
      needs_64_bits_ |= last_.dtype == DType::f64 || last_.bits > 32;
    for (std::size_t i = 0; i < arity_of(step.op); ++i) {
      const int bits = types_[step.arguments[i]].bits;
      if (is_condition(step.op, i)) continue;
      if (step.op == Op::cast || last_.arithmetic != Arithmetic::floats) {
        needs_64_bits_ |= bits > 32;
      } else if (steps[step.arguments[i]].op != Op::constant) {
        needs_64_bits_ |= bits > kBitsExactInFloat32;
      }
    }
  }
}

DType ExprTypes::default_dtype() const {
  return last_.dtype != DType::opaque ? last_.dtype : has_wide_integer_operand_ ? DType::f64 : DType::f32;
}

DType ExprTypes::working_dtype(DType result) const {
  if (is_modular_ && is_integer(result) && size_of(result) <= 4) return DType::f32;
  const bool fills_wide_integers = is_wide_integer(result) && !last_.is_integer();
  return needs_64_bits_ || size_of(result) == 8 || fills_wide_integers ? DType::f64 : DType::f32;
}

}  // namespace tilewright
