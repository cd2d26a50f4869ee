// From an Expr to nodes that each compute in one type, with the conversions between integers and floats spelt out.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "backends/cpu/expr/kernels.h"

namespace tilewright::cpu {

using Primitive = std::variant<Expr::Op, Fused>;

/// An instruction, or several that are fused. Its types are the working type or an integer of the same size.
struct ExprNode {
  Primitive primitive;
  std::vector<std::size_t> arguments;  ///< The places of earlier nodes.
  DType dtype = DType::f32;            ///< Of its value.
  /// What an operation computes in, which differs from `dtype` for a comparison of integers. For a cast, it is the
  /// type that the value passes through.
  DType through = dtype;
  std::size_t operand = 0;
  long double constant = 0;
  bool must_round = false;  ///< A cast asked for this value's rounding, so it may not be fused away.
  int uses = 0;             ///< Zero if it has been fused into its only user, or was not needed.
};

/// The last node is the result, still to be converted to the type `result`. The nodes' uses are not counted.
std::vector<ExprNode> lower(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result);

}  // namespace tilewright::cpu
