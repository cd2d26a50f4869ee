#include "graph/passes.h"

namespace tilewright::graph {
namespace {

using Outputs = std::vector<Output>;

/// Whether it reads the sums, with its channels where the convolution has them.
bool quantizes(const Node& node, const Node& conv) {
  if (!node.is("quantize") || node.inputs[0] != conv.results[0]) return false;
  const Output output = node.option_or("output", Outputs{}).front();
  return node.is_channels_last() == conv.is_channels_last() ||
         (output.scale.size() == 1 && output.zero_point.size() == 1);
}

}  // namespace

void fold_quantizers(State& graph) {
  // The nodes that go are later ones, so the index stays good.
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node conv = graph.nodes[i];
    const Outputs sums = conv.option_or("outputs", Outputs{});
    if (!conv.is("quantized_conv_transpose") || sums.size() != 1 || sums[0].dtype != DType::i32) continue;

    Node fused = conv;
    Outputs outputs;
    fused.results.clear();
    for (const Node& node : graph.nodes) {
      if (!quantizes(node, conv)) continue;
      outputs.push_back(node.option_or("output", Outputs{}).front());
      outputs.back().relu |= sums[0].relu;
      fused.results.push_back(node.results[0]);
    }
    if (outputs.empty()) continue;
    if (graph.uses(conv.results[0]) > outputs.size()) {
      outputs.push_back(sums[0]);
      fused.results.push_back(conv.results[0]);
    }
    fused.option("outputs") = outputs;
    if (!graph.is_sound(fused)) continue;
    graph.nodes[i] = std::move(fused);
    std::erase_if(graph.nodes, [&](const Node& node) { return quantizes(node, conv); });
  }
}

}  // namespace tilewright::graph
