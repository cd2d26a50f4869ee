// Elementwise work as a value: what `elementwise` computes, and what an Epilogue does to an operator's result.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tilewright/dtype.h"

namespace tilewright {

/// A formula in one element of each of some operands. Immutable and cheap to copy.
///
///     const Expr a = Expr::operand(0), b = Expr::operand(1);
///     assert((a * b + 1).tanh() == parse_expr("tanh(a * b + 1)"));
///
/// Its floats have one working type, float32 or float64, which the operator chooses. Each step rounds to that type,
/// except that a product which only feeds a sum may be fused with it. NaN, infinities and signed zeros behave as in
/// C and PyTorch. A comparison gives 0 or 1, and a condition holds if it is not 0.
///
/// Integers are exact, and wrap only at 64 bits. They stay integers through every operation that is closed over
/// them, and become floats in any other, or when they meet one. So `a * 2` and `a * 2.0` differ, as in NumPy.
///
/// On the CPU, each function is within these ulps of its exact result, for any arguments and in both working types.
/// The other operations are correctly rounded.
///
///     2   exp, log, log1p, rsqrt, pow, hardsigmoid
///     3   expm1, sin, cos, hardswish, elu
///     4   tanh, erf, softplus
///     5   mish, sigmoid, silu
///     3   gelu and gelu_tanh; for a negative argument these are ulps of the argument, as the formula cancels
///
/// silu with a slope rounds slope * x first.
class Expr {
 public:
  static constexpr std::size_t kMaxOperands = 16;
  /// Counts distinct steps, operands and constants. Building a longer expression throws.
  static constexpr std::size_t kMaxInstructions = 256;

  enum class Op : std::uint8_t {
    operand,
    constant,
    // Of one argument.
    cast,
    neg,
    abs,
    sign,
    floor,
    ceil,
    trunc,
    round,
    sqrt,
    rsqrt,
    exp,
    expm1,
    log,
    log1p,
    erf,
    tanh,
    sigmoid,
    sin,
    cos,
    relu,
    gelu,
    gelu_tanh,
    hardswish,
    hardsigmoid,
    mish,
    softplus,
    logical_not,
    // Of two.
    add,
    sub,
    mul,
    div,
    minimum,
    maximum,
    pow,
    lt,
    le,
    gt,
    ge,
    eq,
    ne,
    logical_and,
    logical_or,
    silu,
    leaky_relu,
    elu,
    // Of three.
    where,
    clamp,
  };

  /// One step of the program, in single-assignment form. The members that its `op` does not use are zero.
  struct Instruction {
    Op op = Op::operand;
    DType dtype = DType::opaque;              ///< Of a cast. For a constant that is an integer, i64 or else u64.
    std::array<std::uint8_t, 3> arguments{};  ///< The places of earlier instructions.
    std::uint8_t operand = 0;
    long double constant = 0;  ///< A double, or an integer of up to 64 bits.

    /// As constants, 0 and -0 differ, and NaN equals NaN.
    friend bool operator==(const Instruction& a, const Instruction& b) noexcept;
  };

  /// A name that `call` and `parse_expr` know.
  struct Function {
    std::string_view name;
    std::size_t least_arguments;
    std::size_t most_arguments;
  };

  /// Operand 0 as it is.
  Expr() noexcept = default;
  /// A constant. It is never made from a bool, so that `a == b` cannot be mistaken for `a.eq(b)`.
  template <class Number>
    requires(std::is_arithmetic_v<Number> && !std::same_as<Number, bool>)
  Expr(Number value) : Expr(std::is_integral_v<Number> ? integer(value) : constant(static_cast<double>(value))) {}

  static Expr operand(std::size_t index);
  static Expr constant(double value);
  /// A constant that is an integer, if int64 or uint64 holds the value; otherwise the nearest float.
  static Expr integer(long double value);

  /// Applies a function by its name: that of an Op or of a method below, or a type's for a cast.
  static Expr call(std::string_view name, std::span<const Expr> arguments);
  /// All of those names but the types'.
  static std::span<const Function> functions();

  /// The last one is the result. No two are equal, and each is used.
  std::span<const Instruction> instructions() const noexcept;
  /// One more than the highest operand that it reads.
  std::size_t operands() const noexcept;
  /// The same formula with operand i replaced by replacements[i], for each of its operands.
  Expr substitute(std::span<const Expr> replacements) const;

  /// Converts to a real type, as the operator `cast` does.
  Expr cast(DType dtype) const;

  Expr abs() const { return apply(Op::abs, {*this}); }
  /// -1, 0 or 1; 0 for NaN.
  Expr sign() const { return apply(Op::sign, {*this}); }
  Expr floor() const { return apply(Op::floor, {*this}); }
  Expr ceil() const { return apply(Op::ceil, {*this}); }
  Expr trunc() const { return apply(Op::trunc, {*this}); }
  /// To nearest even.
  Expr round() const { return apply(Op::round, {*this}); }
  Expr square() const { return *this * *this; }
  Expr reciprocal() const { return 1 / *this; }
  Expr sqrt() const { return apply(Op::sqrt, {*this}); }
  Expr rsqrt() const { return apply(Op::rsqrt, {*this}); }
  Expr exp() const { return apply(Op::exp, {*this}); }
  Expr expm1() const { return apply(Op::expm1, {*this}); }
  Expr log() const { return apply(Op::log, {*this}); }
  Expr log1p() const { return apply(Op::log1p, {*this}); }
  Expr erf() const { return apply(Op::erf, {*this}); }
  Expr tanh() const { return apply(Op::tanh, {*this}); }
  Expr sigmoid() const { return apply(Op::sigmoid, {*this}); }
  Expr sin() const { return apply(Op::sin, {*this}); }
  Expr cos() const { return apply(Op::cos, {*this}); }
  Expr pow(const Expr& exponent) const { return apply(Op::pow, {*this, exponent}); }

  /// These three give NaN if any argument is NaN. Of two equal arguments, such as 0 and -0, they give the first.
  Expr minimum(const Expr& other) const { return apply(Op::minimum, {*this, other}); }
  Expr maximum(const Expr& other) const { return apply(Op::maximum, {*this, other}); }
  Expr clamp(const Expr& low, const Expr& high) const { return apply(Op::clamp, {*this, low, high}); }

  /// The activations: Activation::Kind has their formulas.
  Expr relu() const { return apply(Op::relu, {*this}); }
  Expr relu6() const { return clamp(0, 6); }
  Expr leaky_relu(const Expr& slope = 0.01) const { return apply(Op::leaky_relu, {*this, slope}); }
  Expr silu(const Expr& slope = 1.0) const { return apply(Op::silu, {*this, slope}); }
  Expr elu(const Expr& slope = 1.0) const { return apply(Op::elu, {*this, slope}); }
  Expr gelu() const { return apply(Op::gelu, {*this}); }
  Expr gelu_tanh() const { return apply(Op::gelu_tanh, {*this}); }
  Expr hardswish() const { return apply(Op::hardswish, {*this}); }
  Expr hardsigmoid() const { return apply(Op::hardsigmoid, {*this}); }
  Expr mish() const { return apply(Op::mish, {*this}); }
  Expr softplus() const { return apply(Op::softplus, {*this}); }

  Expr eq(const Expr& other) const { return apply(Op::eq, {*this, other}); }
  Expr ne(const Expr& other) const { return apply(Op::ne, {*this, other}); }
  Expr isnan() const { return ne(*this); }

  friend Expr where(const Expr& condition, const Expr& then, const Expr& otherwise) {
    return apply(Op::where, {condition, then, otherwise});
  }

  friend Expr operator-(const Expr& a) { return apply(Op::neg, {a}); }
  friend Expr operator+(const Expr& a, const Expr& b) { return apply(Op::add, {a, b}); }
  friend Expr operator-(const Expr& a, const Expr& b) { return apply(Op::sub, {a, b}); }
  friend Expr operator*(const Expr& a, const Expr& b) { return apply(Op::mul, {a, b}); }
  friend Expr operator/(const Expr& a, const Expr& b) { return apply(Op::div, {a, b}); }
  friend Expr operator<(const Expr& a, const Expr& b) { return apply(Op::lt, {a, b}); }
  friend Expr operator<=(const Expr& a, const Expr& b) { return apply(Op::le, {a, b}); }
  friend Expr operator>(const Expr& a, const Expr& b) { return apply(Op::gt, {a, b}); }
  friend Expr operator>=(const Expr& a, const Expr& b) { return apply(Op::ge, {a, b}); }
  /// These three are logical, not bitwise.
  friend Expr operator~(const Expr& a) { return apply(Op::logical_not, {a}); }
  friend Expr operator&(const Expr& a, const Expr& b) { return apply(Op::logical_and, {a, b}); }
  friend Expr operator|(const Expr& a, const Expr& b) { return apply(Op::logical_or, {a, b}); }

  /// Whether the two are the same program.
  friend bool operator==(const Expr& a, const Expr& b) noexcept;

 private:
  static Expr apply(Op op, std::initializer_list<Expr> arguments);
  /// The arguments' instructions, each once, and then `last`.
  static Expr ending_in(Instruction last, std::span<const Expr> arguments);

  std::shared_ptr<const std::vector<Instruction>> instructions_;  ///< Null for operand 0.
};

std::string_view name_of(Expr::Op op);
/// How many of an Instruction's arguments it uses.
std::size_t arity_of(Expr::Op op);

/// Infix text, in which the operands are a, b, c and so on. A step that is used more than once gets a name:
/// "t0 = sin(a * b); a + t0 * t0 / b".
std::string to_string(const Expr& expr);

/// Reads such text. The operators, loosest first: `|`, `&`, the comparisons, `+ -`, `* /`, unary `- ~`, and `**`.
/// A number without a point or an exponent is an integer.
Expr parse_expr(std::string_view text);

}  // namespace tilewright
