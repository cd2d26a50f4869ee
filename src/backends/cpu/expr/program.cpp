#include "backends/cpu/expr/program.h"

#include <algorithm>
#include <cmath>
#include <variant>

namespace tilewright::cpu {
namespace {

using Op = Expr::Op;
using Primitive = std::variant<Op, Fused>;

/// An instruction, or several that are fused. Arguments are the places of earlier nodes.
struct Node {
  Primitive primitive;
  std::vector<std::size_t> arguments;
  int uses = 0;  ///< Zero once it has been fused into its only user.
};

/// `outer`, with an `inner` that nothing else uses as one of its arguments, becomes `fused`. That takes the inner's
/// arguments and then the outer's other one.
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
});

void fuse(Node& node, std::vector<Node>& earlier) {
  for (const auto& [outer, argument, inner, fused] : kFusions) {
    if (node.primitive != outer) continue;
    Node& producer = earlier[node.arguments[argument]];
    if (producer.primitive != inner || producer.uses != 1) continue;
    node.arguments.erase(node.arguments.begin() + static_cast<std::ptrdiff_t>(argument));
    node.arguments.insert(node.arguments.begin(), producer.arguments.begin(), producer.arguments.end());
    node.primitive = fused;
    producer.uses = 0;
    return;
  }
}

/// Takes a cheaper primitive where constant arguments allow one.
void specialise(Node& node, std::span<const Expr::Instruction> instructions) {
  const auto constant = [&](std::size_t argument) {
    const Expr::Instruction& instruction = instructions[node.arguments[argument]];
    return instruction.op == Op::constant ? instruction.constant : std::nan("");
  };
  if (node.primitive == Primitive(Op::clamp) && constant(1) <= constant(2)) node.primitive = Fused::bounded;
  if (node.primitive == Primitive(Op::maximum) && !std::isnan(constant(1))) node.primitive = Fused::at_least;
  if (node.primitive == Primitive(Op::minimum) && !std::isnan(constant(1))) node.primitive = Fused::at_most;
  if (node.primitive == Primitive(Op::silu) && constant(1) == 1)
    node = {Fused::silu, {node.arguments[0]}, node.uses};
  if (node.primitive == Primitive(Op::pow)) {
    const std::size_t base = node.arguments[0];
    if (constant(1) == 2) {
      node = {Op::mul, {base, base}, node.uses};
    } else if (constant(1) == 3) {
      node = {Fused::mul_mul, {base, base, base}, node.uses};
    }
  }
}

std::vector<Node> fused_nodes(std::span<const Expr::Instruction> instructions) {
  std::vector<Node> nodes;
  for (const Expr::Instruction& instruction : instructions) {
    const auto arguments = std::span(instruction.arguments).first(arity_of(instruction.op));
    Node node{instruction.op, {arguments.begin(), arguments.end()}};
    specialise(node, instructions);
    for (const std::size_t argument : node.arguments) ++nodes[argument].uses;
    nodes.push_back(std::move(node));
  }
  nodes.back().uses = 1;
  for (Node& node : nodes) fuse(node, nodes);
  return nodes;
}

/// In the units of plan_workers, per byte of the working type.
int64_t cost_of(const Primitive& primitive) {
  const Op* const op = std::get_if<Op>(&primitive);
  if (op == nullptr) {
    const Fused fused = std::get<Fused>(primitive);
    return fused >= Fused::silu && fused <= Fused::add_gelu ? 4 : 1;
  }
  if (*op == Op::pow) return 16;
  const bool is_function = (*op >= Op::sqrt && *op <= Op::softplus) || *op == Op::silu || *op == Op::elu;
  return is_function && *op != Op::relu ? 4 : 1;
}

}  // namespace

ExprProgram compile(const Expr& expr, std::size_t operands, DType working_dtype, const ExprKernels& kernels) {
  const std::span<const Expr::Instruction> instructions = expr.instructions();
  std::vector<Node> nodes = fused_nodes(instructions);
  ExprProgram program;
  const std::size_t first_constant = ExprProgram::kFirstOperand + operands;
  const std::size_t first_buffer =
      first_constant + std::ranges::count(instructions, Op::constant, &Expr::Instruction::op);
  std::vector<std::uint16_t> view_of(nodes.size());
  std::vector<std::uint16_t> free_buffers;

  for (std::size_t place = 0; place < nodes.size(); ++place) {
    const Expr::Instruction& instruction = instructions[place];
    const Node& node = nodes[place];
    if (instruction.op == Op::operand) {
      view_of[place] = ExprProgram::kFirstOperand + instruction.operand;
    } else if (instruction.op == Op::constant) {
      view_of[place] = first_constant + program.constants.size();
      program.constants.push_back(instruction.constant);
    } else if (node.uses > 0) {
      const Op* const op = std::get_if<Op>(&node.primitive);
      ExprProgram::Step step{op != nullptr ? kernels.of_op(*op, working_dtype)
                                           : kernels.of_fused(std::get<Fused>(node.primitive), working_dtype),
                             {},
                             instruction.dtype};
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
  }
  program.copied = view_of.back();
  return program;
}

}  // namespace tilewright::cpu
