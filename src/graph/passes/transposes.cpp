#include "graph/passes.h"

namespace tilewright::graph {
namespace {

/// Without negative entries.
Dims perm_of(const Node& transpose, const State& graph) {
  const auto rank = static_cast<std::int64_t>(graph.tensors[transpose.inputs[0]].desc.rank());
  Dims perm = transpose.option_or("perm", Dims{});
  for (std::int64_t& axis : perm) axis = (axis + rank) % rank;
  if (!perm.empty()) return perm;
  for (std::int64_t axis = rank; axis-- > 0;) perm.push_back(axis);
  return perm;
}

}  // namespace

void permute_to_transpose(State& graph) {
  for (Node& node : graph.nodes) {
    if (!node.is("permute") || !(node.has("perm") || node.has("order"))) continue;
    node.options = {node.option_or("perm", node.option_or("order", Dims{}))};
    node.op = &find_operator("transpose");
  }
}

void merge_transposes(State& graph) {
  for (Node& second : graph.nodes) {
    const Node* const first = second.is("transpose") ? graph.producer(second.inputs[0]) : nullptr;
    if (first == nullptr || !first->is("transpose")) continue;
    const Dims before = perm_of(*first, graph);
    Dims perm = perm_of(second, graph);
    for (std::int64_t& axis : perm) axis = before[static_cast<std::size_t>(axis)];
    second.option("perm") = perm;
    second.inputs = first->inputs;
  }
}

void drop_identities(State& graph) {
  for (std::size_t i = 0; i < graph.nodes.size();) {
    const Node& node = graph.nodes[i];
    const Id from = node.inputs[0];
    const Id to = node.results[0];
    if (node.is("transpose") && std::ranges::is_sorted(perm_of(node, graph)) &&
        graph.tensors[from].desc == graph.tensors[to].desc) {
      graph.nodes.erase(graph.nodes.begin() + static_cast<std::ptrdiff_t>(i));
      graph.replace_uses(to, from);
    } else {
      ++i;
    }
  }
}

}  // namespace tilewright::graph
