#include "ops/elementwise.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/number_formats.h"
#include "core/numbered_names.h"
#include "ops/expr_types.h"

namespace tilewright {
namespace {

using Op = Expr::Op;

constexpr std::string_view kOp = "elementwise";

Dims common_shape(std::span<const TensorDesc> operands) {
  Dims shape = Dims::filled(std::ranges::max(operands, {}, &TensorDesc::rank).rank(), 1);
  for (const TensorDesc& operand : operands) {
    for (std::size_t axis = 0; axis < operand.rank(); ++axis) {
      int64_t& length = shape[shape.size() - operand.rank() + axis];
      if (length == 1) length = operand.shape[axis];
    }
  }
  return shape;
}

/// NumPy and PyTorch read `&`, `|` and `~` of integers bit by bit, and ours are logical.
void refuse_bitwise(std::string_view op, const Expr& expr, const ExprTypes& types) {
  const std::span<const Expr::Instruction> steps = expr.instructions();
  for (const Expr::Instruction& step : steps) {
    if (!is_logical(step.op)) continue;
    for (const std::uint8_t place : std::span(step.arguments).first(arity_of(step.op))) {
      const Expr::Instruction& argument = steps[place];
      if (types[place].dtype == DType::boolean) continue;
      if (argument.op == Op::operand && !types[place].is_integer()) continue;
      if (argument.op == Op::constant && (argument.constant == 0 || argument.constant == 1)) continue;
      fail(op, "the expression ", to_string(expr),
           " has & | or ~ of a number, but they take only conditions; write x != 0");
    }
  }
}

Expr constant_of(const Expr::Instruction& step) {
  return step.dtype == DType::opaque ? Expr::constant(static_cast<double>(step.constant))
                                     : Expr::integer(step.constant);
}

/// A constant that is compared with a float operand is first rounded to that operand's type, as in NumPy and
/// PyTorch. Otherwise the answer would depend on the working type, and so on the other operands.
Expr with_comparable_constants(const Expr& expr, std::span<const DType> operands, DType working_dtype) {
  const std::span<const Expr::Instruction> steps = expr.instructions();
  if (std::ranges::none_of(steps, is_comparison, &Expr::Instruction::op)) return expr;
  std::vector<Expr> values;
  for (const Expr::Instruction& step : steps) {
    std::vector<Expr> arguments;
    arguments.reserve(arity_of(step.op));
    for (std::size_t i = 0; i < arity_of(step.op); ++i) arguments.push_back(values[step.arguments[i]]);
    for (std::size_t i = 0; i < 2 && is_comparison(step.op); ++i) {
      const Expr::Instruction& own = steps[step.arguments[i]];
      const Expr::Instruction& other = steps[step.arguments[1 - i]];
      if (own.op != Op::constant || other.op != Op::operand) continue;
      const DType dtype = operands[other.operand];
      if (!is_float(dtype) || dtype == working_dtype) continue;
      const double rounded = dtype == DType::f32
                                 ? static_cast<float>(own.constant)
                                 : decode_narrow_float(dtype, encode_narrow_float(dtype, own.constant));
      if (rounded != own.constant) arguments[i] = rounded;
    }
    values.push_back(step.op == Op::operand    ? Expr::operand(step.operand)
                     : step.op == Op::constant ? constant_of(step)
                     : step.op == Op::cast     ? arguments[0].cast(step.dtype)
                                               : Expr::call(name_of(step.op), arguments));
  }
  return values.back();
}

/// The operand whose memory order the result takes: the first of those with the most elements of their own.
const TensorDesc& leading(std::span<const TensorDesc> views) {
  return *std::ranges::max_element(views, {}, [](const TensorDesc& view) {
    const Dims strides = byte_strides(view);
    int64_t elements = 1;
    for (std::size_t axis = 0; axis < view.rank(); ++axis) elements *= strides[axis] != 0 ? view.shape[axis] : 1;
    return elements;
  });
}

void check_operand_count(const Expr& expr, std::size_t count) {
  if (count < 1 || count > Expr::kMaxOperands)
    fail(kOp, "the expression got ", count, " operands, but takes 1 to ", Expr::kMaxOperands);
  if (count < expr.operands()) {
    const std::size_t last = expr.operands() - 1;
    fail(kOp, "the expression ", to_string(expr), " reads ", to_string(Expr::operand(last)), ", which is ",
         numbered_name(last), ", but the last operand is ", numbered_name(count - 1));
  }
}

}  // namespace

ElementwiseProblem elementwise_problem(Expr expr, DType working_dtype, std::span<const TensorDesc> tensors) {
  const Dims& shape = tensors[0].shape;
  std::vector<Dims> given;
  std::vector<NestOperand> nest;
  for (const TensorDesc& tensor : tensors) {
    given.push_back(byte_strides(tensor));
    nest.push_back({tensor.dtype, {}});
  }
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t axis) { return std::abs(given[0][axis]); });

  Dims lengths;
  for (const std::size_t axis : order) {
    if (shape[axis] <= 1) continue;
    bool continues = !lengths.empty();
    for (std::size_t i = 0; i < nest.size() && continues; ++i)
      continues = nest[i].strides.end()[-1] == given[i][axis] * shape[axis];
    if (!continues) {
      lengths.push_back(1);
      for (NestOperand& operand : nest) operand.strides.push_back(0);
    }
    lengths.end()[-1] *= shape[axis];
    for (std::size_t i = 0; i < nest.size(); ++i) nest[i].strides.end()[-1] = given[i][axis];
  }
  if (lengths.empty()) {
    lengths = {1};
    for (NestOperand& operand : nest) operand.strides = {size_of(operand.dtype)};
  }
  return {std::move(expr), working_dtype, lengths, nest[0], {nest.begin() + 1, nest.end()}};
}

std::string to_string(const ElementwiseProblem& problem) {
  std::string lengths;
  for (const int64_t length : problem.lengths) lengths += concat(lengths.empty() ? "" : " x ", length);
  return concat(to_string(problem.expr), " in ", problem.working_dtype, " on ", lengths, " elements");
}

Expr ops::checked_expr(std::string_view op, const Expr& expr, std::span<const DType> operands, DType result) {
  const ExprTypes types(expr, operands);
  refuse_bitwise(op, expr, types);
  return with_comparable_constants(expr, operands, types.working_dtype(result));
}

void ops::check_real(std::string_view op, std::string_view name, DType dtype) {
  if (!is_real(dtype)) fail(op, name, " has dtype ", dtype, ", but must be bool, an integer or a float");
}

TensorDesc ops::broadcast_operand(std::string_view op, std::string_view name, const TensorDesc& operand,
                                  const Dims& shape) {
  TensorDesc view(operand.dtype, shape, Dims::filled(shape.size(), 0));
  bool fits = operand.rank() <= shape.size();
  for (std::size_t axis = 0; axis < operand.rank() && fits; ++axis) {
    const std::size_t place = shape.size() - operand.rank() + axis;
    fits = operand.shape[axis] == shape[place] || operand.shape[axis] == 1;
    if (operand.shape[axis] == shape[place]) view.strides[place] = operand.strides[axis];
  }
  if (!fits) fail(op, name, " has shape ", operand.shape, ", but must broadcast to ", shape);
  return view;
}

Operation<ElementwiseProblem> ops::elementwise(OutputStrides strides, std::span<const TensorDesc> operands,
                                               const ElementwiseOptions& options) {
  Signature signature(kOp, strides);
  check_operand_count(options.expr, operands.size());
  std::vector<DType> dtypes;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    signature.add_input(numbered_name(i), operands[i]);
    check_real(kOp, numbered_name(i), operands[i].dtype);
    dtypes.push_back(operands[i].dtype);
  }
  const ExprTypes types(options.expr, dtypes);
  const DType dtype = options.dtype.value_or(types.default_dtype());
  if (!is_real(dtype)) fail(kOp, "dtype is ", dtype, ", but must be bool, an integer or a float");
  Expr expr = checked_expr(kOp, options.expr, dtypes, dtype);
  const Dims shape = common_shape(operands);
  check_shape(kOp, "the operands' common shape", shape, size_of(dtype));

  std::vector<TensorDesc> tensors;
  tensors.reserve(operands.size() + 1);
  for (std::size_t i = 0; i < operands.size(); ++i)
    tensors.push_back(broadcast_operand(kOp, numbered_name(i), operands[i], shape));
  tensors.insert(tensors.begin(), signature.add_output("out", dense_in_order_of(leading(tensors), dtype)));
  signature.allow_in_place(operands.size());
  return {std::move(signature), elementwise_problem(std::move(expr), types.working_dtype(dtype), tensors)};
}

}  // namespace tilewright
