// Attention, where a model spells it out as two products around a softmax.
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/dtype_kinds.h"
#include "core/layout.h"
#include "graph/formulas.h"
#include "graph/passes.h"
#include "graph/views.h"

namespace tilewright::graph {
namespace {

using Op = Expr::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_plain_product(const Editor& graph, const Node& node) {
  return node.is("matmul") && node.inputs.size() == 2 && node.is_plain() &&
         graph.shape(node.inputs[0]).size() >= 2 && graph.shape(node.inputs[1]).size() >= 2;
}

/// The scores as `scale` times the product of the queries and the transposed keys, plus a mask that is a formula in
/// some values.
struct Scores {
  std::array<Id, 2> factors;
  double scale = 1;
  std::optional<Expr> mask{};
  std::vector<Id> mask_operands{};
};

/// For attention in that type.
Id mask_of(Editor& graph, const Scores& scores, const Expr& formula, DType dtype) {
  const Id first = scores.mask_operands.front();
  if (formula == Expr() && graph.desc(first).dtype == dtype) return first;
  return graph.elementwise(formula, scores.mask_operands, sum_dtype(dtype));
}

/// Models often scale the queries, and not their product.
Scores scores_of_product(const Editor& graph, const Node& product) {
  Scores scores{{product.inputs[0], product.inputs[1]}};
  const auto scaled = Term(graph, product.inputs[0]).with_constant(Op::mul);
  const std::optional<Id> queries = scaled ? scaled->first.value() : std::nullopt;
  if (queries && graph.shape(*queries) == graph.shape(product.inputs[0]) && std::isnormal(scaled->second)) {
    scores.factors[0] = *queries;
    scores.scale = scaled->second;
  }
  return scores;
}

/// The same scores with other leading axes, as windows have them before a mask for each is added.
std::optional<Scores> reshaped_scores(Editor& graph, Scores scores, const TensorDesc& from, const Dims& to) {
  for (Id& factor : scores.factors) {
    const Dims& shape = graph.shape(factor);
    if (shape != with_batch_of(from.shape, shape)) return std::nullopt;
    factor = graph.reshape(factor, with_batch_of(to, shape));
  }
  if (!scores.mask) return scores;
  Id mask = mask_of(graph, scores, *scores.mask, from.dtype);
  const std::optional<Dims> shape = reshaped_operand(graph.shape(mask), from.shape, to);
  if (!shape) mask = graph.add(Node::of("broadcast_to", {mask}).with("shape", from.shape));
  scores.mask = Expr();
  scores.mask_operands = {graph.reshape(mask, shape.value_or(to))};
  return scores;
}

/// Only values that nothing else reads are followed, since all the scores would have to be stored otherwise.
std::optional<Scores> scores_in(Editor& graph, Id value, int depth = 0) {
  constexpr int kMostDepth = 10;
  const Node* const node = graph.producer(value);
  if (node == nullptr || graph.uses(value) > 1 || depth == kMostDepth) return std::nullopt;
  if (is_plain_product(graph, *node)) return scores_of_product(graph, *node);
  if (node->is("reshape")) {
    const TensorDesc& from = graph.desc(node->inputs[0]);
    const Dims& to = graph.shape(value);
    if (from.rank() < 2 || to.size() < 2 || with_batch_of(to, from.shape) != to) return std::nullopt;
    const std::optional<Scores> scores = scores_in(graph, node->inputs[0], depth + 1);
    return scores ? reshaped_scores(graph, *scores, from, to) : std::nullopt;
  }
  if (const std::optional<Id> source = before_cast(graph, value)) return scores_in(graph, *source, depth + 1);
  if (!node->is("elementwise") || !is_float(graph.desc(value).dtype)) return std::nullopt;

  const Expr expr = node->option_or("expr", Expr());
  const std::span<const Expr::Instruction> steps = expr.instructions();
  const Expr::Instruction& last = steps.back();
  if (steps.size() != arity_of(last.op) + 1) return std::nullopt;
  const auto argument = [&](std::size_t i) -> const Expr::Instruction& { return steps[last.arguments[i]]; };
  for (std::size_t own = last.op == Op::where ? 1 : 0; own < arity_of(last.op); ++own) {
    if (argument(own).op != Op::operand) continue;
    const Id inner = node->inputs[argument(own).operand];
    std::optional<Scores> scores =
        graph.shape(inner) == graph.shape(value) ? scores_in(graph, inner, depth + 1) : std::nullopt;
    if (!scores) continue;
    const Expr::Instruction& other = argument(last.op == Op::where ? 3 - own : 1 - own % 2);
    const auto number = static_cast<double>(other.constant);
    if (other.op == Op::constant && (last.op == Op::mul || (last.op == Op::div && own == 0))) {
      const double factor = last.op == Op::mul ? number : 1 / number;
      if (!(factor > 0) || std::isinf(factor)) return std::nullopt;
      scores->scale *= factor;
      if (scores->mask) scores->mask = *scores->mask * factor;
      return scores;
    }
    if (other.op == Op::operand && last.op == Op::add) {
      const Expr addend = operand_for(node->inputs[other.operand], scores->mask_operands);
      scores->mask = scores->mask ? *scores->mask + addend : addend;
      return scores;
    }
    // No addend does what a finite fill does, which also replaces a NaN, and ties with other masks in a hidden row.
    const bool hides = other.op == Op::constant && number == -kInfinity;
    if (last.op != Op::where || !hides || argument(0).op != Op::operand) return std::nullopt;
    const Expr condition = operand_for(node->inputs[argument(0).operand], scores->mask_operands);
    const Expr seen = scores->mask.value_or(0.0);
    scores->mask = own == 1 ? where(condition, seen, number) : where(condition, number, seen);
    return scores;
  }
  return std::nullopt;
}

/// The value before each of its heads was repeated, as grouped-query attention spells that.
std::optional<Id> before_repeating_heads(const Editor& graph, Id value) {
  const Node* const merging = graph.producer(value, "reshape");
  const Node* const repeating = merging != nullptr ? graph.producer(merging->inputs[0]) : nullptr;
  if (repeating == nullptr || !is_broadcast(*repeating)) return std::nullopt;
  const Dims& shape = graph.shape(value);
  Dims apart = graph.shape(repeating->results[0]);
  if (shape.size() != 4 || apart.size() != 5 || apart[0] != shape[0] || apart[3] != shape[2] ||
      apart[4] != shape[3])
    return std::nullopt;
  apart[2] = 1;
  return graph.shape(repeating->inputs[0]) == apart ? std::optional(repeating->inputs[0]) : std::nullopt;
}

}  // namespace

bool recognize_attention(Editor& graph, Node& node) {
  if (!is_plain_product(graph, node) || graph.uses(node.inputs[0]) > 1) return false;
  const Id weights = before_cast(graph, node.inputs[0]).value_or(node.inputs[0]);
  const Node* const softmax = graph.producer(weights, "softmax");
  if (softmax == nullptr || graph.uses(weights) > 1) return false;
  const Dims& shape = graph.shape(weights);
  const auto axis = softmax->option_or<int64_t>("axis", -1);
  if ((axis != -1 && axis != std::ssize(shape) - 1) || is_empty(graph.desc(weights))) return false;
  const std::optional<Scores> scores = scores_in(graph, softmax->inputs[0]);
  if (!scores) return false;

  const auto [queries, keys] = scores->factors;
  Dims swap = Dims::filled(graph.shape(keys).size(), 0);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap.end()[-1], swap.end()[-2]);
  const DType dtype = graph.desc(node.results[0]).dtype;
  Node attention = Node::of("attention", {queries, graph.transpose(keys, swap), node.inputs[1]})
                       .with("scale", Scalar(scores->scale));
  if (scores->mask) graph.set_input(attention, "mask", mask_of(graph, *scores, *scores->mask, dtype));
  attention.results = node.results;
  if (!graph.state().is_sound(attention)) return false;
  if (!scores->mask || softmax->option_or<std::string>("masked", "nan") != "nan")
    return Editor::replace(node, std::move(attention));

  // A query that sees no key gives zeros in attention, but NaN in the softmax.
  Id most = attention.inputs.back();
  if (graph.desc(most).rank() > 0)
    most = graph.add(Node::of("amax", {most}).with("axes", Dims{-1}).with("keepdims", true));
  const Expr restored = where(Expr::operand(1).eq(-kInfinity), std::numeric_limits<double>::quiet_NaN(), Expr());
  return Editor::bypass(node, graph.elementwise(restored, {graph.add(std::move(attention)), most}, dtype));
}

bool share_heads(Editor& graph, Node& node) {
  if (!node.is("attention") || graph.shape(node.inputs[0]).size() != 4) return false;
  for (Id& input : std::span(node.inputs).subspan(1, 2)) {
    const std::optional<Id> source = before_repeating_heads(graph, input);
    if (!source || graph.shape(input)[1] != graph.shape(node.inputs[0])[1] || is_empty(graph.desc(input))) continue;
    input = graph.reshape(*source, permuted(graph.shape(*source), {0, 1, 3, 4}));
    return true;
  }
  return false;
}

}  // namespace tilewright::graph
