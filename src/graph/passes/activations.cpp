#include "graph/passes.h"

namespace tilewright::graph {
namespace {

bool can_take_activation(const Node& node) {
  // The operators that can have an epilogue are those whose activation is applied to their result. An epilogue that
  // is there would have to come first.
  return std::ranges::count(node.op->options, OptionKind::epilogue, &OptionInfo::kind) > 0 &&
         !node.has("epilogue") && node.option_or<std::string>("activation", "none") == "none";
}

}  // namespace

void fold_activations(State& graph) {
  for (std::size_t i = 0; i < graph.nodes.size();) {
    Node& activate = graph.nodes[i];
    const Id between = activate.inputs[0];
    Node* const producer = activate.is("activate") ? graph.producer(between) : nullptr;
    if (producer == nullptr || !can_take_activation(*producer) || producer->results[0] != between ||
        graph.uses(between) > 1) {
      ++i;
      continue;
    }
    for (const std::string_view name : {"activation", "slope"}) producer->option(name) = activate.option(name);
    producer->results[0] = activate.results[0];
    graph.nodes.erase(graph.nodes.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

}  // namespace tilewright::graph
