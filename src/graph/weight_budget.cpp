#include "graph/weight_budget.h"

#include "graph/preferences.h"
#include "plan/signature.h"

namespace tilewright::graph {

WeightBudget::WeightBudget(const State& graph) : graph_(graph) {
  double largest_result = 0;
  for (const Node& node : graph.nodes) {
    if (node.is_folded) continue;
    all_multiply_adds_ += multiply_adds(node);
    largest_result = std::max(largest_result, static_cast<double>(graph.tensors[node.results[0]].desc.dense_bytes()));
    // The caller has the weight, and the plan a packed copy.
    if (node.holds_weight) bytes_ += 2 * static_cast<double>(graph.tensors[node.inputs[kWeightInput]].desc.dense_bytes());
  }
  bytes_ += 2 * largest_result;
}

double WeightBudget::multiply_adds(const Node& node) const {
  const auto elements = [](const TensorDesc& desc) { return static_cast<double>(desc.elements()); };
  const TensorDesc& result = graph_.tensors[node.results[0]].desc;
  if (!is_convolution(node) && !node.is("matmul")) return 0;
  const TensorDesc& x = graph_.tensors[node.inputs[0]].desc;
  if (node.is("matmul")) return elements(result) * static_cast<double>(x.shape[x.rank() - 1]);
  // The weight's first axis is the channels of the tensor that lies on the windows.
  const TensorDesc& weight = graph_.tensors[node.inputs[kWeightInput]].desc;
  return elements(node.is("conv") ? result : x) * elements(weight) / static_cast<double>(std::max<int64_t>(weight.shape[0], 1));
}

double WeightBudget::most_packed_bytes(const Node& node) const {
  // A layer may add this many times its share of the work to the graph's memory. On Zen 5, that took about 3% more
  // time than no limit for a 3-D U-Net and a VAE decoder, and a third less memory.
  constexpr double kMemoryPerWork = 4;
  const auto own = static_cast<double>(graph_.tensors[node.inputs[kWeightInput]].desc.dense_bytes());
  return own + kMemoryPerWork * bytes_ * multiply_adds(node) / std::max(all_multiply_adds_, 1.0);
}

}  // namespace tilewright::graph
