#include <cstring>

#include "graph/formulas.h"
#include "graph/passes.h"
#include "plan/signature.h"

namespace tilewright::graph {
namespace {

template <class Float>
double read_float(const std::byte* data) {
  Float number;
  std::memcpy(&number, data, sizeof number);
  return number;
}

}  // namespace

// A formula runs faster with a number in it than with an operand, and patterns are found by their numbers.
bool inline_numbers(Editor& graph, Node& node) {
  if (!node.is("elementwise") || node.inputs.size() == 1) return false;
  const TensorDesc& result = graph.desc(node.results[0]);
  const auto has_that_type = [&](Id input) { return graph.desc(input).dtype == result.dtype; };
  const auto suits = [&](Id input) { return has_that_type(input) || graph.desc(input).dtype == DType::boolean; };
  if ((result.dtype != DType::f32 && result.dtype != DType::f64) || !std::ranges::all_of(node.inputs, suits))
    return false;
  const auto is_number = [&](Id input) {
    return graph.tensor(input).data && has_that_type(input) && graph.desc(input).elements() == 1;
  };
  const auto gives_rank = [&](Id input) { return !is_number(input) && graph.desc(input).rank() == result.rank(); };
  if (std::ranges::none_of(node.inputs, is_number) || std::ranges::none_of(node.inputs, gives_rank)) return false;

  const auto read = result.dtype == DType::f32 ? read_float<float> : read_float<double>;
  std::vector<Id> operands;
  std::vector<Expr> terms;
  terms.reserve(node.inputs.size());
  for (const Id input : node.inputs)
    terms.push_back(is_number(input) ? Expr(read(graph.tensor(input).data.get())) : operand_for(input, operands));
  const Expr expr = node.option_or("expr", Expr()).substitute(terms);
  Node inlined = Node::of("elementwise", std::move(operands)).with("expr", expr).with("dtype", result.dtype);
  inlined.results = node.results;
  return graph.state().is_sound(inlined) && Editor::replace(node, std::move(inlined));
}

void fold_constants(State& graph) {
  std::vector<bool> is_known(graph.tensors.size());
  const auto can_be_read = [&](Id input) { return is_known[input] || graph.tensors[input].data != nullptr; };
  for (Node& node : graph.nodes) {
    node.is_folded = graph.tensors[node.results[0]].is_constant() && std::ranges::all_of(node.inputs, can_be_read);
    for (const Id result : node.results) is_known[result] = node.is_folded;
  }
}

void pack_weights(State& graph) {
  std::vector<bool> is_folded(graph.tensors.size());
  for (Node& node : graph.nodes) {
    for (const Id result : node.results) is_folded[result] = node.is_folded;
    if (!node.op->packs_weight || node.is_folded) continue;
    const Id weight = node.inputs[kWeightInput];
    node.holds_weight = is_folded[weight] || graph.tensors[weight].data != nullptr;
  }
}

}  // namespace tilewright::graph
