#include "ops/epilogue.h"

#include "core/numbered_names.h"
#include "ops/elementwise.h"

namespace tilewright {

std::string to_string(const CheckedEpilogue& epilogue) {
  return epilogue.after_activation == Expr() ? to_string(epilogue.activation) : to_string(epilogue.expr);
}

void require_basic(std::string_view who, const CheckedEpilogue& epilogue) {
  require_basic(who, epilogue.activation);
  if (epilogue.after_activation != Expr())
    unsupported(who, "epilogue is ", to_string(epilogue.after_activation),
                ", but only relu and silu can follow here");
}

CheckedEpilogue ops::check_epilogue(Signature& signature, const Activation& activation, const Epilogue& epilogue,
                                    const TensorDesc& result) {
  const std::string_view op = signature.op();
  check_activation(op, activation);
  CheckedEpilogue checked{.expr = activation(Expr()),
                          .operands = {},
                          .dtype = result.dtype,
                          .shape = result.shape,
                          .activation = activation,
                          .after_activation = epilogue.expr};
  if (epilogue.empty()) return checked;
  // The result is an operand too, and a back end may make one of the bias.
  constexpr std::size_t kMostOperands = Expr::kMaxOperands - 2;
  if (epilogue.operands.size() > kMostOperands)
    fail(op, "epilogue has ", epilogue.operands.size(), " operands, but may have up to ", kMostOperands);
  if (epilogue.expr.operands() > epilogue.operands.size() + 1) {
    fail(op, "epilogue is ", to_string(epilogue.expr), ", which reads ", epilogue.expr.operands() - 1,
         " operands after the result, a, but comes with ", epilogue.operands.size());
  }
  std::vector<Expr> replacements{checked.expr};
  std::vector<DType> dtypes{checked.working_dtype()};
  for (const TensorDesc& operand : epilogue.operands) {
    const std::string_view name = numbered_name(replacements.size());
    signature.add_input(name, operand);
    check_real(op, name, operand.dtype);
    dtypes.push_back(operand.dtype);
    checked.operands.push_back(broadcast_operand(op, name, operand, result.shape));
    replacements.push_back(Expr::operand(replacements.size()));
  }
  checked.expr = checked_expr(op, epilogue.expr, dtypes, result.dtype).substitute(replacements);
  return checked;
}

}  // namespace tilewright
