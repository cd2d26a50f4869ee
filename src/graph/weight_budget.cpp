#include "graph/weight_budget.h"

#include "graph/preferences.h"
#include "plan/signature.h"

namespace tilewright::graph {

WeightBudget::WeightBudget(const State& graph) : graph_(graph) {
  for (const Node& node : graph.nodes) {
    if (node.is_folded || !node.op->packs_weight) continue;
    all_multiply_adds_ += multiply_adds(node);
    all_bytes_ += weight_bytes(node);
  }
}

double WeightBudget::weight_bytes(const Node& node) const {
  return static_cast<double>(graph_.tensors[node.inputs[kWeightInput]].desc.dense_bytes());
}

double WeightBudget::multiply_adds(const Node& node) const {
  const auto elements = [](const TensorDesc& desc) { return static_cast<double>(desc.elements()); };
  const TensorDesc& result = graph_.tensors[node.results[0]].desc;
  if (!is_convolution(node) && !node.is("matmul")) return 0;
  const TensorDesc& x = graph_.tensors[node.inputs[0]].desc;
  if (node.is("matmul")) return elements(result) * static_cast<double>(x.shape[x.rank() - 1]);
  // The weight's first axis is the channels of the tensor that lies on the windows.
  const TensorDesc& weight = graph_.tensors[node.inputs[kWeightInput]].desc;
  return elements(node.is("conv") ? result : x) * elements(weight) /
         static_cast<double>(std::max<int64_t>(weight.shape[0], 1));
}

void WeightBudget::expect_constant_weight(const Node& node, PlanOptions& how) const {
  // A layer may add this many times its share of the work to the size of all the weights. That lowered a large 3-D
  // U-Net's peak memory by three tenths, and cost it and a VAE decoder a few percent of their time on Zen 5.
  constexpr double kMemoryPerWork = 8;
  how.expects_constant_weight = true;
  if (!is_convolution(node)) return;
  const double added = kMemoryPerWork * all_bytes_ * multiply_adds(node) / std::max(all_multiply_adds_, 1.0);
  how.most_packed_bytes = static_cast<int64_t>(std::min(weight_bytes(node) + added, double{kMaxBytes}));
}

}  // namespace tilewright::graph
