#include "graph/passes.h"
#include "plan/signature.h"

namespace tilewright::graph {

void pack_weights(State& graph) {
  for (Node& node : graph.nodes) {
    node.holds_weight = node.op->packs_weight && graph.tensors[node.inputs[kWeightInput]].constant != nullptr;
  }
}

}  // namespace tilewright::graph
