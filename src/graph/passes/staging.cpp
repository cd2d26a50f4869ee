// Most convolutions copy each tile of x into a buffer. A pad or a formula before them can be done by that copy, so
// that its result is never stored.
#include "core/layout.h"
#include "graph/formulas.h"
#include "graph/fused_convolutions.h"
#include "graph/passes.h"
#include "graph/preferences.h"
#include "ops/elementwise.h"

namespace tilewright::graph {
namespace {

/// The convolution with the work of the node before it, which it reads as x; or nothing, if it cannot do that work
/// or should not. Each of that node's `readers` would repeat the work.
using Fusion = std::optional<Node> (*)(const State& graph, const Node& before, const Node& convolution,
                                       std::size_t readers);

/// Removes each node whose readers are all convolutions that can do its work. If one reader could not, the result
/// would have to be stored anyway. No convolution may lose its strategy by it: on Zen 5, making `in_place` stage
/// its input cost as much as the pass that it saved, or more.
void fuse_into_readers(State& graph, const Target& target, Fusion fuse) {
  if (!has_convolutions(graph)) return;
  const StrategyForecast forecast(graph, target);
  const Readers readers(graph);
  std::vector<bool> is_output(graph.tensors.size());
  for (const GraphOutput& output : graph.outputs) is_output[output.value] = true;
  std::vector<bool> is_fused(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const Id value = node.results[0];
    if (is_output[value] || graph.tensors[value].is_constant() || is_empty(graph.tensors[value].desc)) continue;
    std::vector<Node> fused;
    for (const Node* const reader : readers.of(value)) {
      if (!is_convolution(*reader) || reader->inputs[0] != value || std::ranges::count(reader->inputs, value) > 1 ||
          is_empty(graph.tensors[reader->results[0]].desc))
        break;
      std::optional<Node> both = fuse(graph, node, *reader, readers.of(value).size());
      if (!both || !graph.is_sound(*both) || forecast.strategy_of(*both) != forecast.strategy_of(*reader)) break;
      fused.push_back(std::move(*both));
    }
    if (fused.empty() || fused.size() < readers.of(value).size()) continue;
    for (std::size_t i = 0; i < fused.size(); ++i)
      graph.nodes[readers.of(value)[i] - graph.nodes.data()] = std::move(fused[i]);
    is_fused[value] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return is_fused[node.results[0]]; });
}

std::optional<Node> with_pads(const State& /*graph*/, const Node& pad, const Node& convolution,
                              std::size_t /*readers*/) {
  const auto mode = pad.option_or<std::string>("mode", "constant");
  if (!pad.is("pad") || mode == "constant" || convolution.has("pads")) return std::nullopt;
  Node fused = as_fused(convolution).with("pads", pad.option_or("pads", Margins{})).with("pad_mode", mode);
  fused.inputs[0] = pad.inputs[0];
  return fused;
}

/// Whether a copy hides its arithmetic. On Zen 5, three convolutions gained by each applying a leaky ReLU, and lost
/// up to a tenth by each applying Snake.
bool is_cheap(const Expr& expr) {
  using enum Expr::Op;
  constexpr std::array kCheap{operand, constant, add, sub, mul, relu, leaky_relu, clamp};
  return std::ranges::all_of(
      expr.instructions(), [&](const Expr::Instruction& step) { return std::ranges::count(kCheap, step.op) > 0; });
}

std::optional<Node> with_prologue(const State& graph, const Node& formula, const Node& convolution,
                                  std::size_t readers) {
  // The formula's vectors run along the channels. Fewer than an AVX-512 vector of them would have to be gathered.
  constexpr int64_t kLeastChannels = 16;
  const TensorDesc& result = graph.tensors[formula.results[0]].desc;
  if (!(formula.is("elementwise") || formula.is("activate")) || convolution.has("prologue") ||
      result.shape[channel_axis(convolution, result.rank())] < kLeastChannels)
    return std::nullopt;
  const auto x = std::ranges::find_if(formula.inputs, [&](Id input) {
    return graph.tensors[input].desc.shape == result.shape && graph.tensors[input].desc.dtype == result.dtype;
  });
  if (x == formula.inputs.end()) return std::nullopt;

  std::vector<Id> operands{*x};
  std::vector<Expr> terms;
  std::vector<DType> dtypes;
  for (const Id input : formula.inputs) {
    terms.push_back(operand_for(input, operands));
    dtypes.push_back(graph.tensors[input].desc.dtype);
  }
  const Expr own = formula.is("activate") ? activation_of(formula)(Expr()) : formula.option_or("expr", Expr());
  if (readers > 1 && !is_cheap(own)) return std::nullopt;
  // A constant in a comparison is rounded to its operand's type, but a prologue sees x in the type of the sums.
  const Expr expr = ops::checked_expr("graph", own, dtypes, result.dtype).substitute(terms);
  const auto further = std::span(operands).subspan(1);
  Node fused = as_fused(convolution);
  fused.inputs[0] = *x;
  fused.set_inputs("prologue", Epilogue{expr, graph.descs_of(further)}, further);
  return fused;
}

}  // namespace

void fold_repeating_pads(State& graph, const Target& target) { fuse_into_readers(graph, target, with_pads); }

void fold_prologues(State& graph, const Target& target) { fuse_into_readers(graph, target, with_prologue); }

}  // namespace tilewright::graph
