#include <ranges>

#include "graph/passes.h"

namespace tilewright::graph {

void remove_dead_nodes(State& graph) {
  std::vector<bool> needed(graph.tensors.size());
  for (const Id output : graph.outputs) needed[output] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.results, [&](Id result) { return needed[result]; });
  };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (is_dead(node)) continue;
    for (const Id input : node.inputs) needed[input] = true;
  }
  std::erase_if(graph.nodes, is_dead);
  for (Id id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.tensors[id].constant = nullptr;
  }
}

}  // namespace tilewright::graph
