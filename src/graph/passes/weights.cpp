#include "graph/passes.h"
#include "plan/signature.h"

namespace tilewright::graph {

void pack_weights(State& graph) {
  for (Node& node : graph.nodes) {
    const std::vector<std::string_view>& names = node.op->inputs;
    node.holds_weight = names.size() > kWeightInput && names[kWeightInput] == "weight" &&
                        graph.tensors[node.inputs[kWeightInput]].constant != nullptr;
  }
}

}  // namespace tilewright::graph
