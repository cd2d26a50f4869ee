#include <ranges>

#include "graph/passes.h"

namespace tilewright::graph {

void remove_dead_nodes(State& graph) {
  std::vector<bool> needed(graph.tensors.size());
  for (const GraphOutput& output : graph.outputs) needed[output.value] = true;
  const auto is_needed = [&](Id value) -> bool { return needed[value]; };
  const auto is_dead = [&](const Node& node) { return std::ranges::none_of(node.results, is_needed); };
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (is_dead(node)) continue;
    for (const Id input : node.inputs) needed[input] = true;
    if (node.results.size() == 1 || std::ranges::any_of(std::span(node.results).subspan(1), is_needed)) continue;
    for (const std::string_view flag : {"return_indices", "return_stats"}) {
      if (!node.takes(flag)) continue;
      node.option(flag) = {};
      node.results.resize(1);
    }
  }
  std::erase_if(graph.nodes, is_dead);
  for (Id id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.tensors[id].data = nullptr;
  }
}

}  // namespace tilewright::graph
