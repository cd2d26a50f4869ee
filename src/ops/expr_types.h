// The types of an expression's values, given those of its operands. Every back end follows them.
#pragma once

#include <array>
#include <span>

#include "tilewright/expr.h"

namespace tilewright {

/// What a step computes with. Floats have the working type, and integers wrap at 64 bits.
enum class Arithmetic : std::uint8_t { floats, signed_integers, unsigned_integers };

struct ValueType {
  /// What NumPy would call it. It is `opaque` for a float that nothing has given a type, such as 0.5 * an integer.
  DType dtype = DType::opaque;
  /// A condition of `where` or of a logical operator counts as a float, and a cast reads its argument as it is. A
  /// comparison is unsigned if either side is a uint64, and a negative integer is then below all the others.
  Arithmetic arithmetic = Arithmetic::floats;
  /// A signed integer of this many bits, up to 64, holds every value of an integer or a bool. It is 0 for a float.
  std::uint8_t bits = 0;

  bool is_integer() const { return bits > 0; }
};

constexpr bool is_comparison(Expr::Op op) { return op >= Expr::Op::lt && op <= Expr::Op::ne; }
constexpr bool is_logical(Expr::Op op) {
  return op == Expr::Op::logical_not || op == Expr::Op::logical_and || op == Expr::Op::logical_or;
}
constexpr bool gives_truth(Expr::Op op) { return is_comparison(op) || is_logical(op); }
/// Whether that argument only counts as zero or not.
constexpr bool is_condition(Expr::Op op, std::size_t argument) {
  return is_logical(op) || (op == Expr::Op::where && argument == 0);
}

/// It allocates nothing, so that the reference back end can make one in a run.
class ExprTypes {
 public:
  ExprTypes(const Expr& expr, std::span<const DType> operands);

  /// That of the instruction at that place.
  const ValueType& operator[](std::size_t place) const { return types_[place]; }

  /// The result's type, unless the caller chooses one.
  DType default_dtype() const;
  /// f32 if floats need no more, and 32 bits of every integer will do; otherwise f64.
  DType working_dtype(DType result) const;

 private:
  std::array<ValueType, Expr::kMaxInstructions> types_;
  ValueType last_;
  bool has_wide_integer_operand_ = false;
  bool needs_64_bits_ = false;
  bool is_modular_;  ///< Whether the result's low 32 bits follow from sums and products of 32 bits.
};

}  // namespace tilewright
