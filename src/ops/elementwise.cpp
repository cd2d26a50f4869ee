#include "ops/elementwise.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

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

bool gives_truth(Op op) { return op == Op::logical_not || (op >= Op::lt && op <= Op::logical_or); }

/// The narrowest float type that holds both, of which either may be no float.
std::optional<DType> promoted(std::optional<DType> a, std::optional<DType> b) {
  if (!b || !is_float(*b)) return a;
  if (!a || a == b) return b;
  return std::max({*a, *b, DType::f32});
}

/// Whether float32 could not hold all its values.
bool is_wide_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

/// NumPy and PyTorch read `&`, `|` and `~` of integers bit by bit, which a float cannot follow.
void refuse_bitwise(const Expr& expr, std::span<const TensorDesc> operands) {
  const std::span<const Expr::Instruction> steps = expr.instructions();
  for (const Expr::Instruction& step : steps) {
    if (step.op != Op::logical_not && step.op != Op::logical_and && step.op != Op::logical_or) continue;
    for (const std::uint8_t place : std::span(step.arguments).first(arity_of(step.op))) {
      const Expr::Instruction& argument = steps[place];
      if (gives_truth(argument.op) || argument.dtype == DType::boolean) continue;
      if (argument.op == Op::operand && !is_integer(operands[argument.operand].dtype)) continue;
      if (argument.op == Op::constant && (argument.constant == 0 || argument.constant == 1)) continue;
      fail(kOp, "the expression ", to_string(expr),
           " has & | or ~ of a number, but they take only conditions; write x != 0");
    }
  }
}

/// A constant that is compared with a float operand is first rounded to that operand's type, as in NumPy and
/// PyTorch. Otherwise the answer would depend on the working type, and so on the other operands.
Expr with_comparable_constants(const Expr& expr, std::span<const TensorDesc> operands, DType working_dtype) {
  const std::span<const Expr::Instruction> steps = expr.instructions();
  std::vector<Expr> values;
  for (const Expr::Instruction& step : steps) {
    std::vector<Expr> arguments;
    arguments.reserve(arity_of(step.op));
    for (std::size_t i = 0; i < arity_of(step.op); ++i) arguments.push_back(values[step.arguments[i]]);
    for (std::size_t i = 0; i < 2 && step.op >= Op::lt && step.op <= Op::ne; ++i) {
      const Expr::Instruction& other = steps[step.arguments[1 - i]];
      if (steps[step.arguments[i]].op != Op::constant || other.op != Op::operand) continue;
      const DType dtype = operands[other.operand].dtype;
      if (is_float(dtype) && dtype != working_dtype && size_of(dtype) > 1) arguments[i] = arguments[i].cast(dtype);
    }
    values.push_back(step.op == Op::operand    ? Expr::operand(step.operand)
                     : step.op == Op::constant ? Expr::constant(step.constant)
                     : step.op == Op::cast     ? arguments[0].cast(step.dtype)
                                               : Expr::call(name_of(step.op), arguments));
  }
  return values.back();
}

DType default_dtype(const Expr& expr, std::span<const TensorDesc> operands) {
  // Constants have no type, and neither has arithmetic that has not met a float yet.
  std::vector<std::optional<DType>> types;
  for (const auto& [op, dtype, arguments, operand, constant] : expr.instructions()) {
    std::optional<DType> type;
    for (std::size_t i = op == Op::where ? 1 : 0; i < arity_of(op); ++i) type = promoted(type, types[arguments[i]]);
    if (op == Op::operand) type = operands[operand].dtype;
    if (op == Op::cast) type = dtype;
    if (gives_truth(op)) type = DType::boolean;
    types.push_back(type);
  }
  // A copy of a 64-bit integer passes through float64, and its type must not hide that.
  if (expr.instructions().back().op == Op::operand && size_of(types.back().value_or(DType::f32)) == 8)
    return DType::f64;
  return types.back().value_or(std::ranges::any_of(operands, is_wide_integer, &TensorDesc::dtype) ? DType::f64
                                                                                                  : DType::f32);
}

DType working_dtype_of(const Expr& expr, std::span<const TensorDesc> operands, DType result) {
  const auto needs_f64 = [](DType dtype) { return dtype == DType::f64 || is_wide_integer(dtype); };
  const bool casts_to_f64 = std::ranges::count(expr.instructions(), DType::f64, &Expr::Instruction::dtype) > 0;
  return needs_f64(result) || casts_to_f64 || std::ranges::any_of(operands, needs_f64, &TensorDesc::dtype)
             ? DType::f64
             : DType::f32;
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

std::string_view ops::operand_name(std::size_t index) {
  static constexpr std::array<std::string_view, Expr::kMaxOperands> kNames{
      "operand a", "operand b", "operand c", "operand d", "operand e", "operand f", "operand g", "operand h",
      "operand i", "operand j", "operand k", "operand l", "operand m", "operand n", "operand o", "operand p"};
  return kNames[index];
}

void ops::check_operand_count(std::string_view op, const Expr& expr, std::size_t count) {
  if (count < 1 || count > Expr::kMaxOperands)
    fail(op, "the expression got ", count, " operands, but takes 1 to ", Expr::kMaxOperands);
  if (count < expr.operands()) {
    fail(op, "the expression ", to_string(expr), " reads ", operand_name(expr.operands() - 1), ", but the last is ",
         operand_name(count - 1));
  }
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
  check_operand_count(kOp, options.expr, operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    signature.add_input(operand_name(i), operands[i]);
    check_real(kOp, operand_name(i), operands[i].dtype);
  }
  refuse_bitwise(options.expr, operands);
  const DType dtype = options.dtype.value_or(default_dtype(options.expr, operands));
  if (!is_real(dtype)) fail(kOp, "dtype is ", dtype, ", but must be bool, an integer or a float");
  const Dims shape = common_shape(operands);
  check_shape(kOp, "the operands' common shape", shape, size_of(dtype));

  std::vector<TensorDesc> tensors;
  tensors.reserve(operands.size() + 1);
  for (std::size_t i = 0; i < operands.size(); ++i)
    tensors.push_back(broadcast_operand(kOp, operand_name(i), operands[i], shape));
  tensors.insert(tensors.begin(), signature.add_output("out", dense_in_order_of(leading(tensors), dtype)));
  signature.allow_in_place(operands.size());
  const DType working_dtype = working_dtype_of(options.expr, operands, dtype);
  return {std::move(signature),
          elementwise_problem(with_comparable_constants(options.expr, operands, working_dtype), working_dtype,
                              tensors)};
}

}  // namespace tilewright
