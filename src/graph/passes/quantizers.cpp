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

/// Leaves the quantizers that it folds without an operator.
void fold_readers(const State& graph, Node& conv, std::vector<Node*> readers) {
  const Output sums = conv.option_or("outputs", Outputs{}).front();
  const std::size_t others =
      std::erase_if(readers, [&](const Node* reader) { return reader == nullptr || !quantizes(*reader, conv); });
  if (readers.empty()) return;
  Node fused = conv;
  Outputs outputs;
  fused.results.clear();
  for (const Node* const quantizer : readers) {
    outputs.push_back(quantizer->option_or("output", Outputs{}).front());
    outputs.back().relu |= sums.relu;
    fused.results.push_back(quantizer->results[0]);
  }
  if (others > 0) {
    outputs.push_back(sums);
    fused.results.push_back(conv.results[0]);
  }
  fused.option("outputs") = outputs;
  if (!graph.is_sound(fused)) return;
  conv = std::move(fused);
  for (Node* const quantizer : readers) quantizer->op = nullptr;
}

}  // namespace

void fold_quantizers(State& graph) {
  const auto gives_sums = [](const Node& node) {
    if (!node.is("quantized_conv_transpose")) return false;
    const Outputs sums = node.option_or("outputs", Outputs{});
    return sums.size() == 1 && sums[0].dtype == DType::i32;
  };
  if (std::ranges::none_of(graph.nodes, gives_sums)) return;
  // A null reader stands for a use as an output.
  std::vector<std::vector<Node*>> readers(graph.tensors.size());
  for (const GraphOutput& output : graph.outputs) readers[output.value].push_back(nullptr);
  for (Node& node : graph.nodes) {
    for (const Id input : node.inputs) readers[input].push_back(&node);
  }
  for (Node& conv : graph.nodes) {
    if (conv.op != nullptr && gives_sums(conv)) fold_readers(graph, conv, readers[conv.results[0]]);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
}

}  // namespace tilewright::graph
