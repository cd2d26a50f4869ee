// Factors and addends for each channel, which become part of the weight and the bias of the operator before them.

#include "core/dtype_kinds.h"
#include "core/layout.h"
#include "graph/formulas.h"
#include "graph/passes.h"
#include "plan/signature.h"
#include "tilewright/norm.h"

namespace tilewright::graph {
namespace {

/// The producer of a value that only `reader` reads, if its result is its bias away from its sums.
const Node* affine_producer(const Editor& graph, const Node& reader, Id value) {
  const Node* const node = graph.producer_for(reader, value);
  if (node == nullptr || !node->takes("epilogue") || !node->is_plain() || node->results.size() > 1 ||
      !is_float(graph.desc(value).dtype))
    return nullptr;
  return node->is("matmul") && graph.shape(node->inputs[kWeightInput]).size() < 2 ? nullptr : node;
}

/// The adjacent axes of a node's result that its bias runs along.
struct Channels {
  Channels(const Node& node, const Dims& result) : rank(result.size()) {
    const std::size_t count = node.option_or("normalized_shape", Dims{0}).size();
    first = node.takes("layout") && !node.is_channels_last() ? 1 : rank - count;
    shape = std::span(result.data() + first, count);
  }

  /// The shape of a tensor with an entry for each channel, when it is broadcast against the result.
  Dims spread() const {
    Dims all = Dims::filled(rank, 1);
    std::ranges::copy(shape, all.begin() + first);
    return all;
  }
  bool are_all_of(const Dims& operand) const {
    const Dims all = spread();
    return operand.size() <= rank && operand.size() >= rank - first &&
           std::equal(operand.begin(), operand.end(), all.end() - operand.size());
  }

  std::size_t rank;
  std::size_t first;
  Dims shape;
};

/// The weight times a factor for each output channel.
Id scaled_weight(Editor& graph, const Node& node, Id factors) {
  const Id weight = node.inputs[kWeightInput];
  const TensorDesc& desc = graph.desc(weight);
  const auto times = [&](Id value, const Dims& spread) {
    return graph.elementwise(Expr() * Expr::operand(1), {value, graph.reshape(factors, spread)}, desc.dtype);
  };
  if (node.is("matmul")) return times(weight, {desc.shape.end()[-1]});
  if (node.is("conv")) {
    Dims spread = Dims::filled(desc.rank(), 1);
    spread[0] = desc.shape[0];
    return times(weight, spread);
  }
  // A transposed convolution's weight has the axes (groups and inputs, outputs of a group, taps...).
  const auto groups = node.option_or<int64_t>("groups", 1);
  const Id grouped = graph.reshape(weight, {groups, desc.shape[0] / groups, desc.shape[1], -1});
  return graph.reshape(times(grouped, {groups, 1, desc.shape[1], 1}), desc.shape);
}

bool fold_factors(Editor& graph, Node& node, const Node& producer, Id factors) {
  Node scaled = producer;
  const std::span<const Id> bias = producer.inputs_of("bias");
  if (!producer.op->packs_weight) {
    if (producer.has("weight") || !bias.empty()) return false;
    graph.set_input(scaled, "weight", factors);
    return Editor::replace(node, std::move(scaled));
  }
  // Rounding a 16-bit weight again would cost accuracy, and a weight that others read would be held twice.
  const Id weight = producer.inputs[kWeightInput];
  const DType dtype = graph.desc(weight).dtype;
  if (dtype != sum_dtype(dtype) || !graph.is_constant(weight) || !graph.is_constant(factors) ||
      graph.uses(weight) > 1 || is_empty(graph.desc(weight)) || !(bias.empty() || graph.is_constant(bias[0])))
    return false;
  scaled.inputs[kWeightInput] = scaled_weight(graph, producer, factors);
  if (!bias.empty())
    graph.set_input(scaled, "bias", graph.elementwise(Expr() * Expr::operand(1), {bias[0], factors}, dtype));
  return Editor::replace(node, std::move(scaled));
}

bool fold_addends(Editor& graph, Node& node, const Node& producer, Id addends) {
  const DType sums = sum_dtype(graph.desc(node.results[0]).dtype);
  const std::span<const Id> bias = producer.inputs_of("bias");
  if (!producer.takes("bias") || (!bias.empty() && graph.shape(bias[0]) != graph.shape(addends))) return false;
  Node shifted = producer;
  graph.set_input(shifted, "bias",
                  bias.empty() ? addends : graph.elementwise(Expr() + Expr::operand(1), {bias[0], addends}, sums));
  return Editor::replace(node, std::move(shifted));
}

}  // namespace

// With given statistics a batch norm is a factor and an addend. The passes that follow fold those into a constant
// weight, or else into an epilogue.
bool fold_batch_norms(Editor& graph, Node& node) {
  if (!node.is("batch_norm") || !node.has("mean") || !node.is_plain()) return false;
  const Id x = node.inputs[0];
  const Node* const producer = affine_producer(graph, node, x);
  if (producer == nullptr || !producer->op->packs_weight) return false;

  const DType dtype = graph.desc(x).dtype;
  const Expr first;
  const Expr second = Expr::operand(1);
  const auto with = [&](std::vector<Id> operands, std::string_view parameter) {
    std::ranges::copy(node.inputs_of(parameter), std::back_inserter(operands));
    return operands;
  };
  const Expr deviation = (first + real_of(node.option_or("eps", Scalar(BatchNormOptions{}.eps)))).sqrt();
  const Id factors = graph.elementwise((node.has("weight") ? second : 1.0) / deviation,
                                       with({node.inputs_of("variance")[0]}, "weight"), sum_dtype(dtype));
  const Id addends = graph.elementwise((node.has("bias") ? Expr::operand(2) : 0.0) - first * second,
                                       with({node.inputs_of("mean")[0], factors}, "bias"), sum_dtype(dtype));
  const Dims spread = Channels(node, graph.shape(x)).spread();
  return Editor::replace(
      node, Node::of("elementwise", {x, graph.reshape(factors, spread), graph.reshape(addends, spread)})
                .with("expr", first * second + Expr::operand(2))
                .with("dtype", dtype));
}

bool fold_scales(Editor& graph, Node& node) {
  if (!node.is("elementwise") || node.inputs.size() < 2 || node.inputs.size() > 3) return false;
  const Expr expr = node.option_or("expr", Expr());
  const Expr a;
  const Expr b = Expr::operand(1);
  const bool is_both = node.inputs.size() == 3;
  const bool multiplies = expr == (is_both ? a * b + Expr::operand(2) : a * b);
  if (!multiplies && (is_both || expr != a + b)) return false;

  const TensorDesc& result = graph.desc(node.results[0]);
  for (std::size_t own = 0; own < 2; ++own) {
    const Id x = node.inputs[own];
    const Id other = node.inputs[1 - own];
    const Node* const producer = affine_producer(graph, node, x);
    const DType dtype = graph.desc(other).dtype;
    if (producer == nullptr || graph.uses(x) > 1 || graph.shape(x) != result.shape ||
        graph.desc(x).dtype != result.dtype || (dtype != result.dtype && dtype != sum_dtype(result.dtype)))
      continue;
    const Channels channels(*producer, result.shape);
    if (!channels.are_all_of(graph.shape(other))) continue;
    const Id entries = graph.reshape(other, channels.shape);
    if (!multiplies) return fold_addends(graph, node, *producer, entries);
    if (!is_both) return fold_factors(graph, node, *producer, entries);
    Node scaled = node;
    if (!fold_factors(graph, scaled, *producer, entries)) return false;
    const std::vector operands{graph.add(std::move(scaled)), node.inputs[2]};
    return Editor::replace(node, Node::of("elementwise", operands).with("expr", a + b).with("dtype", result.dtype));
  }
  return false;
}

}  // namespace tilewright::graph
