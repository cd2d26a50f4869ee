#include "backends/cpu/expr/epilogue.h"

#include <algorithm>

#include "ops/expr_types.h"

namespace tilewright::cpu {
namespace {

using Op = Expr::Op;

/// The bias is the last operand.
Evaluator evaluator_of(const CheckedEpilogue& epilogue, TileBias bias, const Target& target) {
  std::vector<DType> dtypes{epilogue.working_dtype()};
  std::vector<Expr> operands{Expr()};
  for (const TensorDesc& operand : epilogue.operands) {
    dtypes.push_back(operand.dtype);
    operands.push_back(Expr::operand(operands.size()));
  }
  if (bias != TileBias::none) {
    operands[0] = Expr() + Expr::operand(operands.size());
    dtypes.push_back(epilogue.working_dtype());
  }
  const Expr expr = epilogue.expr.substitute(operands);
  return {expr, ExprTypes(expr, dtypes).working_dtype(epilogue.dtype), dtypes, epilogue.dtype, target};
}

Axes merged_axes(const TensorDesc& operand, const Dims& group) {
  const Dims strides = byte_strides(operand);
  Axes axes;
  for (const int64_t axis : group) axes.push_back({operand.shape[axis], {strides[axis]}});
  axes = merged(axes);
  return axes.empty() ? Axes(1) : axes;
}

int64_t offset_of(const Axes& axes, int64_t index) {
  int64_t offset = 0;
  for (std::size_t axis = axes.size() - 1; axis > 0; index /= axes[axis--].length)
    offset += index % axes[axis].length * axes[axis].stride[kOut];
  return offset + index * axes[0].stride[kOut];
}

/// How many of the range's indices, `step` apart, lie at even distances in the operand.
int64_t even_run(const Axes& axes, Range range, int64_t step) {
  if (axes.size() == 1) return range.count;
  const int64_t length = axes.back().length;
  return std::min(range.count, ceil_div(length - range.first % length, step));
}

}  // namespace

TileEpilogue::TileEpilogue(const CheckedEpilogue& epilogue, const TileLayout& layout, const Target& target)
    : bias_(layout.bias),
      size_(size_of(epilogue.working_dtype())),
      evaluator_(evaluator_of(epilogue, bias_, target)) {
  Dims outer_axes;
  for (int64_t axis = 0; axis < std::ssize(epilogue.shape); ++axis) {
    if (std::ranges::count(layout.row_axes, axis) + std::ranges::count(layout.column_axes, axis) == 0)
      outer_axes.push_back(axis);
  }
  for (const TensorDesc& operand : epilogue.operands) {
    operands_.push_back({merged_axes(operand, outer_axes), merged_axes(operand, layout.row_axes),
                         merged_axes(operand, layout.column_axes)});
  }
  simple_ = find_simple(epilogue);
}

std::optional<SimpleEpilogue> TileEpilogue::find_simple(const CheckedEpilogue& epilogue) {
  using Function = SimpleEpilogue::Function;
  const std::span<const Expr::Instruction> instructions = epilogue.expr.instructions();
  const Expr::Instruction* last = &instructions.back();
  const auto argument = [&](std::size_t i) -> const Expr::Instruction& { return instructions[last->arguments[i]]; };
  const auto constant = [&](std::size_t i) { return static_cast<double>(argument(i).constant); };
  const auto is_constant = [&](std::size_t i) { return argument(i).op == Op::constant; };

  SimpleEpilogue simple;
  if (last->op == Op::relu) {
    simple.function = Function::relu;
  } else if (last->op == Op::leaky_relu && is_constant(1)) {
    simple = {.function = Function::leaky_relu, .slope = constant(1)};
  } else if (last->op == Op::clamp && is_constant(1) && is_constant(2) && constant(1) <= constant(2)) {
    simple = {.function = Function::clamp, .low = constant(1), .high = constant(2)};
  }
  if (simple.function != Function::none) last = &argument(0);
  if (*last == Expr().instructions()[0]) return simple;

  if (last->op != Op::add || argument(0).op != Op::operand || argument(1).op != Op::operand) return std::nullopt;
  const auto [first, second] = std::minmax({argument(0).operand, argument(1).operand});
  if (first != 0 || second == 0) return std::nullopt;
  residual_ = second - 1;
  const auto& [outer, rows, columns] = operands_[residual_];
  const bool has_rows = rows.size() == 1 && columns.size() == 1 && columns[0].stride[kOut] == size_;
  if (!has_rows || epilogue.operands[residual_].dtype != epilogue.working_dtype()) return std::nullopt;
  simple.adds_residual = true;
  return simple;
}

BlockIn TileEpilogue::view_of(std::size_t operand, const Launch& launch, const TilePlace& place) const {
  const auto& [outer, rows, columns] = operands_[operand];
  const int64_t offset =
      offset_of(outer, place.outer) + offset_of(rows, place.rows.first) + offset_of(columns, place.columns.first);
  return {launch.input(launch.inputs.size() - operands_.size() + operand) + offset,
          rows.back().stride[kOut] * place.row_step, columns.back().stride[kOut] * place.column_step};
}

BlockIn TileEpilogue::residual(const Launch& launch, const TilePlace& place) const {
  return view_of(residual_, launch, place);
}

void TileEpilogue::run(const Launch& launch, const TilePlace& place, BlockIn sums, BlockOut out,
                       const std::byte* bias) const {
  const BlockIn biases{bias, bias_ == TileBias::per_row ? size_ : 0, bias_ == TileBias::per_column ? size_ : 0};
  std::array<BlockIn, Evaluator::kMaxOperands> views;
  // The tile is cut wherever an operand's rows or columns jump, which they seldom do.
  TilePlace part = place;
  for (int64_t row = 0; row < place.rows.count; row += part.rows.count) {
    part.rows = {place.rows.first + row * place.row_step, place.rows.count - row};
    for (const Operand& operand : operands_) part.rows.count = even_run(operand.rows, part.rows, place.row_step);
    for (int64_t column = 0; column < place.columns.count; column += part.columns.count) {
      part.columns = {place.columns.first + column * place.column_step, place.columns.count - column};
      for (const Operand& operand : operands_)
        part.columns.count = even_run(operand.columns, part.columns, place.column_step);
      std::size_t count = 0;
      views[count++] = sums.from_cell(row, column);
      for (std::size_t i = 0; i < operands_.size(); ++i) views[count++] = view_of(i, launch, part);
      if (bias_ != TileBias::none) views[count++] = biases.from_cell(row, column);
      evaluator_.run({views.data(), count}, out.from_cell(row, column), {part.rows.count, part.columns.count});
    }
  }
}

}  // namespace tilewright::cpu
