#include "backends/cpu/expr/program.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/expr/integer_kernels.h"
#include "backends/cpu/expr/lowering.h"
#include "core/dtype_kinds.h"

namespace tilewright::cpu {
namespace {

using Op = Expr::Op;
using Nodes = std::vector<ExprNode>;

/// `outer`, with an `inner` that nothing else uses as one of its arguments, becomes `fused`. That takes the inner's
/// arguments and then the outer's other ones.
struct Fusion {
  Primitive outer;
  std::size_t argument;
  Primitive inner;
  Fused fused;
};

constexpr auto kFusions = std::to_array<Fusion>({
    {Op::add, 0, Op::mul, Fused::mul_add},
    {Op::add, 1, Op::mul, Fused::mul_add},
    {Op::sub, 0, Op::mul, Fused::mul_sub},
    {Op::sub, 1, Op::mul, Fused::neg_mul_add},
    {Op::add, 0, Op::add, Fused::add_add},
    {Op::add, 1, Op::add, Fused::add_add},
    {Op::mul, 0, Op::add, Fused::add_mul},
    {Op::mul, 1, Op::add, Fused::add_mul},
    {Op::mul, 0, Op::sub, Fused::sub_mul},
    {Op::mul, 1, Op::sub, Fused::sub_mul},
    {Op::mul, 0, Op::mul, Fused::mul_mul},
    {Op::mul, 1, Op::mul, Fused::mul_mul},
    {Op::relu, 0, Op::add, Fused::add_relu},
    {Op::relu, 0, Fused::mul_add, Fused::mul_add_relu},
    {Op::relu, 0, Fused::add_add, Fused::add_add_relu},
    {Fused::silu, 0, Op::add, Fused::add_silu},
    {Op::gelu, 0, Op::add, Fused::add_gelu},
    {Fused::mul_add, 0, Fused::mul_sub, Fused::normalise},
    {Op::relu, 0, Fused::normalise, Fused::normalise_relu},
    {Op::leaky_relu, 0, Fused::normalise, Fused::normalise_leaky_relu},
    {Fused::silu, 0, Fused::normalise, Fused::normalise_silu},
});

void fuse(ExprNode& node, Nodes& earlier) {
  for (const auto& [outer, argument, inner, fused] : kFusions) {
    if (node.primitive != outer) continue;
    ExprNode& producer = earlier[node.arguments[argument]];
    if (producer.primitive != inner || producer.uses != 1 || producer.must_round) continue;
    node.arguments.erase(node.arguments.begin() + static_cast<std::ptrdiff_t>(argument));
    node.arguments.insert(node.arguments.begin(), producer.arguments.begin(), producer.arguments.end());
    node.primitive = fused;
    producer.uses = 0;
    return fuse(node, earlier);
  }
}

/// Takes a cheaper primitive where constant arguments allow one.
void specialise(ExprNode& node, const Nodes& earlier) {
  const auto constant = [&](std::size_t argument) {
    const ExprNode& given = earlier[node.arguments[argument]];
    return given.primitive == Primitive(Op::constant) ? given.constant : std::nan("");
  };
  if (node.primitive == Primitive(Op::clamp) && constant(1) <= constant(2)) node.primitive = Fused::bounded;
  if (node.primitive == Primitive(Op::maximum) && !std::isnan(constant(1))) node.primitive = Fused::at_least;
  if (node.primitive == Primitive(Op::minimum) && !std::isnan(constant(1))) node.primitive = Fused::at_most;
  const auto repeat_first = [&](Primitive primitive, std::size_t times) {
    node.primitive = primitive;
    node.arguments = std::vector(times, node.arguments[0]);
  };
  if (node.primitive == Primitive(Op::silu) && constant(1) == 1) repeat_first(Fused::silu, 1);
  if (node.primitive == Primitive(Op::pow) && constant(1) == 2) repeat_first(Op::mul, 2);
  if (node.primitive == Primitive(Op::pow) && constant(1) == 3) repeat_first(Fused::mul_mul, 3);
}

bool converts_to_float(const ExprNode& node, const Nodes& nodes) {
  return node.primitive == Primitive(Op::cast) && node.through == node.dtype && !is_integer(node.dtype) &&
         is_integer(nodes[node.arguments[0]].dtype);
}

/// An integer operand that is only ever read as a float is converted as it is loaded.
void convert_on_loading(ExprNode& node, Nodes& earlier) {
  ExprNode& source = earlier[node.arguments[0]];
  if (source.primitive != Primitive(Op::operand) || source.uses != 1) return;
  source.uses = 0;
  node.primitive = Op::operand;
  node.operand = source.operand;
  node.arguments.clear();
}

void optimise(Nodes& nodes) {
  for (ExprNode& node : nodes) {
    if (!is_integer(node.through)) specialise(node, nodes);
    for (const std::size_t argument : node.arguments) ++nodes[argument].uses;
  }
  nodes.back().uses = 1;
  for (ExprNode& node : nodes) {
    if (converts_to_float(node, nodes)) convert_on_loading(node, nodes);
    if (!is_integer(node.through)) fuse(node, nodes);
  }
}

StepLoop loop_of(const ExprNode& node, const Nodes& nodes, const Target& target) {
  const auto& floats = kernels_for<ExprKernels>(target);
  const auto& integers = kernels_for<IntegerExprKernels>(target);
  if (converts_to_float(node, nodes)) return integers.to_float(nodes[node.arguments[0]].dtype);
  const Op* const op = std::get_if<Op>(&node.primitive);
  if (op == nullptr) return floats.of_fused(std::get<Fused>(node.primitive), node.through);
  if (*op == Op::cast) return nullptr;
  return is_integer(node.through) ? integers.of_op(*op, node.through) : floats.of_op(*op, node.through);
}

std::uint64_t bytes_of_constant(const ExprNode& node) {
  std::uint64_t bytes = 0;
  const auto put = [&](auto element) { std::memcpy(&bytes, &element, sizeof element); };
  switch (node.dtype) {
    case DType::f32: put(static_cast<float>(node.constant)); break;
    case DType::f64: put(static_cast<double>(node.constant)); break;
    case DType::i32: put(static_cast<std::int32_t>(node.constant)); break;
    case DType::i64: put(static_cast<std::int64_t>(node.constant)); break;
    default: put(static_cast<std::uint64_t>(node.constant));
  }
  return bytes;
}

/// In the units of plan_workers, per byte of the working type.
int64_t cost_of(const Primitive& primitive) {
  const Op* const op = std::get_if<Op>(&primitive);
  if (op == nullptr) {
    const Fused fused = std::get<Fused>(primitive);
    if (fused >= Fused::normalise) return fused == Fused::normalise_silu ? 6 : 2;
    return fused >= Fused::silu && fused <= Fused::add_gelu ? 4 : 1;
  }
  if (*op == Op::pow) return 16;
  const bool is_function = (*op >= Op::sqrt && *op <= Op::softplus) || *op == Op::silu || *op == Op::elu;
  return is_function && *op != Op::relu ? 4 : 1;
}

}  // namespace

ExprProgram compile(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result,
                    const Target& target) {
  Nodes nodes = lower(expr, working_dtype, operands, result);
  optimise(nodes);
  ExprProgram program;
  program.operand_dtypes.assign(operands.size(), working_dtype);
  program.result_dtype = nodes.back().dtype;
  std::vector<std::uint16_t> view_of(nodes.size());
  const std::size_t first_constant = ExprProgram::kFirstOperand + operands.size();
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    const ExprNode& node = nodes[place];
    if (node.uses > 0 && node.primitive == Primitive(Op::operand)) {
      view_of[place] = ExprProgram::kFirstOperand + node.operand;
      program.operand_dtypes[node.operand] = node.dtype;
    } else if (node.uses > 0 && node.primitive == Primitive(Op::constant)) {
      const std::uint64_t bytes = bytes_of_constant(node);
      const auto index = std::ranges::find(program.constants, bytes) - program.constants.begin();
      if (index == std::ssize(program.constants)) program.constants.push_back(bytes);
      view_of[place] = first_constant + index;
    }
  }

  const std::size_t first_buffer = first_constant + program.constants.size();
  std::vector<std::uint16_t> free_buffers;
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    const ExprNode& node = nodes[place];
    if (node.uses == 0 || node.arguments.empty()) continue;
    ExprProgram::Step step{
        loop_of(node, nodes, target), {}, nodes[node.arguments[0]].dtype, node.through, node.dtype};
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
      const std::uint16_t view = step.views.arguments[i] = view_of[node.arguments[i]];
      if (--nodes[node.arguments[i]].uses == 0 && view >= first_buffer) free_buffers.push_back(view);
    }
    if (place + 1 < nodes.size()) {
      if (free_buffers.empty()) free_buffers.push_back(first_buffer + program.buffers++);
      step.views.result = view_of[place] = free_buffers.back();
      free_buffers.pop_back();
    }
    program.steps.push_back(step);
    program.cost += cost_of(node.primitive) * size_of(working_dtype);
  }
  program.copied = view_of.back();
  return program;
}

}  // namespace tilewright::cpu
