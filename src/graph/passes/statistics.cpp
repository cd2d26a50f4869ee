// A norm reads its input twice: to measure it, and to normalise it. After a convolution, the first half moves into
// that. The second half is then a formula, which can become the prologue of the next convolution.
#include "core/dtype_kinds.h"
#include "core/layout.h"
#include "graph/formulas.h"
#include "graph/fused_convolutions.h"
#include "graph/passes.h"
#include "graph/preferences.h"
#include "tilewright/group_norm.h"
#include "tilewright/norm.h"

namespace tilewright::graph {
namespace {

/// Whether it is a group norm, or a batch norm by the batch's own statistics, and gives nothing but its result.
bool measures_channels(const Node& node) {
  return (node.is("group_norm") || (node.is("batch_norm") && !node.has("mean"))) && node.results.size() == 1;
}

bool is_worth_gathering(const TensorDesc& layout, std::size_t channel_axis) {
  // The sums' vectors run along the channels, and 16 fill one on AVX-512.
  constexpr int64_t kLeastChannels = 16;
  // On Zen 5, the work for each group outweighed the saved pass on planes of 8 x 8, and was level with it on 16
  // x 16.
  constexpr int64_t kLeastPositions = 512;
  const int64_t channels = layout.shape[channel_axis];
  return is_float(layout.dtype) && sum_dtype(layout.dtype) == DType::f32 && !is_empty(layout) &&
         innermost_axis(layout) == channel_axis && channels >= kLeastChannels &&
         layout.elements() / layout.shape[0] / channels >= kLeastPositions;
}

/// The convolution with the norm's factors as its further results.
Node with_statistics(State& graph, const Node& convolution, const Node& norm) {
  const Id x = norm.inputs[0];
  const Dims& shape = graph.tensors[x].desc.shape;
  const Dims statistics = norm.is("group_norm") ? Dims{shape[0], norm.option_or<int64_t>("groups", 1)}
                                                : Dims{1, shape[channel_axis(norm, shape.size())]};
  const double eps = norm.is("group_norm") ? GroupNormOptions{}.eps : BatchNormOptions{}.eps;
  Node fused = as_fused(convolution).with("statistics", statistics).with("eps", norm.option_or("eps", Scalar(eps)));
  graph.add_results(fused);
  fused.results[0] = x;
  return fused;
}

/// The nodes that give the norm's result from the results of that convolution. The last is the formula.
std::vector<Node> normalising_nodes(State& graph, const Node& convolution, const Node& norm) {
  std::vector<Node> nodes;
  const auto add = [&](Node node) {
    graph.add_results(node);
    return nodes.emplace_back(std::move(node)).results[0];
  };
  const auto per_channel = [&](Id parameter) {
    Dims shape = graph.tensors[convolution.results.back()].desc.shape;
    shape[0] = 1;
    return add(Node::of("reshape", {parameter}).with("shape", shape));
  };
  std::vector<Id> operands = convolution.results;
  for (const Id weight : norm.inputs_of("weight")) {
    operands.back() = add(Node::of("elementwise", {operands.back(), per_channel(weight)})
                              .with("expr", Expr() * Expr::operand(1))
                              .with("dtype", DType::f32));
  }
  // Adding a negative zero changes nothing, and keeps the form that the CPU evaluates in one step.
  const Expr bias = norm.has("bias") ? operand_for(per_channel(norm.inputs_of("bias")[0]), operands) : Expr(-0.0);
  const Expr normalised = (Expr() * Expr::operand(1) - Expr::operand(2)) * Expr::operand(3) + bias;
  std::vector<Expr> terms{activation_of(norm)(normalised)};
  for (const Id operand : norm.inputs_of("epilogue")) terms.push_back(operand_for(operand, operands));
  Node formula = Node::of("elementwise", std::move(operands))
                     .with("expr", norm.option_or("epilogue", Epilogue{}).expr.substitute(terms))
                     .with("dtype", graph.tensors[norm.results[0]].desc.dtype);
  formula.results = norm.results;
  nodes.push_back(std::move(formula));
  return nodes;
}

/// Whether a formula can hold the norm's epilogue beside its own terms.
bool leaves_room(const Node& norm) {
  constexpr std::size_t kOwnOperands = 5;
  constexpr std::size_t kOwnInstructions = 16;
  const Epilogue epilogue = norm.option_or("epilogue", Epilogue{});
  return epilogue.operands.size() + kOwnOperands <= Expr::kMaxOperands &&
         epilogue.expr.instructions().size() + kOwnInstructions <= Expr::kMaxInstructions;
}

}  // namespace

void gather_statistics(State& graph, const Target& target) {
  if (!has_convolutions(graph) || std::ranges::none_of(graph.nodes, measures_channels)) return;
  const StrategyForecast forecast(graph, target);
  std::vector<std::optional<std::size_t>> convolution_of(graph.tensors.size());
  std::vector<Node> nodes;
  // Returns whether it has put the norm's replacement among the nodes.
  const auto split = [&](Node& convolution, const Node& norm) {
    const TensorDesc& layout = forecast.layout_of(norm.inputs[0]);
    if (convolution.has("statistics") || convolution.is_channels_last() != norm.is_channels_last() ||
        graph.tensors[norm.inputs[0]].is_constant() || !leaves_room(norm) ||
        !is_worth_gathering(layout, channel_axis(norm, layout.rank())))
      return false;
    Node fused = with_statistics(graph, convolution, norm);
    if (forecast.strategy_of(fused) != forecast.strategy_of(convolution)) return false;
    std::vector<Node> rest = normalising_nodes(graph, fused, norm);
    if (!graph.is_sound(rest.back())) return false;
    convolution = std::move(fused);
    std::ranges::move(rest, std::back_inserter(nodes));
    return true;
  };
  for (Node& node : graph.nodes) {
    const std::optional<std::size_t> producer = convolution_of[node.inputs[0]];
    if (producer && measures_channels(node) && split(nodes[*producer], node)) continue;
    if (is_convolution(node)) convolution_of[node.results[0]] = nodes.size();
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace tilewright::graph
