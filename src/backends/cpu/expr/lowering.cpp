#include "backends/cpu/expr/lowering.h"

#include <algorithm>
#include <utility>

#include "core/dtype_kinds.h"
#include "ops/expr_types.h"

namespace tilewright::cpu {
namespace {

using Op = Expr::Op;

class Lowering {
 public:
  Lowering(const Expr& expr, DType working_dtype, std::span<const DType> operands)
      : steps_(expr.instructions()), types_(expr, operands), floats_(working_dtype) {}

  std::vector<ExprNode> nodes_for(DType result) && {
    // Storing the result does a last cast to its own type.
    const bool ends_in_that_cast = steps_.back().op == Op::cast && steps_.back().dtype == result;
    const std::size_t last = ends_in_that_cast ? steps_.back().arguments[0] : steps_.size() - 1;
    for (std::size_t place = 0; place <= last; ++place) node_of_.push_back(lower(place));
    nodes_.resize(node_of_.back() + 1);
    return std::move(nodes_);
  }

 private:
  DType dtype_for(Arithmetic arithmetic) const {
    if (arithmetic == Arithmetic::floats) return floats_;
    return floats_ == DType::f32 ? DType::i32 : arithmetic == Arithmetic::signed_integers ? DType::i64 : DType::u64;
  }

  /// The node's place, which is an earlier one's if that is the same conversion.
  std::size_t add(ExprNode node) {
    const auto same = std::ranges::find_if(nodes_, [&](const ExprNode& earlier) {
      return node.primitive == Primitive(Op::cast) && earlier.primitive == node.primitive &&
             earlier.arguments == node.arguments && earlier.dtype == node.dtype && earlier.through == node.through;
    });
    if (same != nodes_.end()) return same - nodes_.begin();
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  std::size_t add_constant(long double value, DType dtype) {
    return add({.primitive = Op::constant, .arguments = {}, .dtype = dtype, .constant = value});
  }

  /// Signed and unsigned integers share their bits.
  std::size_t converted(std::size_t node, DType dtype) {
    if (is_integer(nodes_[node].dtype) == is_integer(dtype)) return node;
    if (nodes_[node].primitive == Primitive(Op::constant)) return add_constant(nodes_[node].constant, dtype);
    return add({Op::cast, {node}, dtype});
  }

  std::size_t lower(std::size_t place) {
    const Expr::Instruction& step = steps_[place];
    const DType dtype = dtype_for(types_[place].arithmetic);
    if (step.op == Op::operand)
      return add({.primitive = Op::operand, .arguments = {}, .dtype = dtype, .operand = step.operand});
    if (step.op == Op::constant) return add_constant(step.constant, dtype);
    if (step.op == Op::cast) return lower_cast(node_of_[step.arguments[0]], step.dtype, dtype);

    ExprNode node{step.op, {}, gives_truth(step.op) ? floats_ : dtype, dtype};
    for (std::size_t i = 0; i < arity_of(step.op); ++i)
      node.arguments.push_back(converted(node_of_[step.arguments[i]], is_condition(step.op, i) ? floats_ : dtype));
    return is_comparison(step.op) && dtype == DType::u64 ? compare_unsigned(step, node) : add(node);
  }

  std::size_t lower_cast(std::size_t argument, DType through, DType dtype) {
    if (nodes_[argument].dtype != through) return add({Op::cast, {argument}, dtype, through});
    nodes_[argument].must_round = true;
    return argument;
  }

  /// Where one side is a negative integer, that side is the less, whatever its bits say.
  std::size_t compare_unsigned(const Expr::Instruction& step, const ExprNode& comparison) {
    const std::size_t by_bits = add(comparison);
    for (std::size_t side = 0; side < 2; ++side) {
      const Expr::Instruction& argument = steps_[step.arguments[side]];
      const bool is_never_negative = types_[step.arguments[side]].dtype == DType::u64 ||
                                     (argument.op == Op::constant && argument.constant >= 0);
      if (is_never_negative) continue;
      const bool asks_if_less = step.op == Op::lt || step.op == Op::le;
      const bool holds = step.op == Op::ne || (step.op != Op::eq && asks_if_less == (side == 0));
      const std::size_t is_negative =
          add({Op::lt, {comparison.arguments[side], add_constant(0, DType::i64)}, floats_, DType::i64});
      return add({Op::where, {is_negative, add_constant(holds ? 1 : 0, floats_), by_bits}, floats_});
    }
    return by_bits;
  }

  std::span<const Expr::Instruction> steps_;
  ExprTypes types_;
  DType floats_;
  std::vector<ExprNode> nodes_;
  std::vector<std::size_t> node_of_;  ///< For each instruction so far.
};

}  // namespace

std::vector<ExprNode> lower(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result) {
  return Lowering(expr, working_dtype, operands).nodes_for(result);
}

}  // namespace tilewright::cpu
