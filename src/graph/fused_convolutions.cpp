#include "graph/fused_convolutions.h"

#include "api/fused_conv.h"
#include "graph/preferences.h"
#include "plan/signature.h"

namespace tilewright::graph {

Node as_fused(const Node& convolution) {
  return convolution.as(fused_conv_operator(convolution.is("conv_transpose")));
}

StrategyForecast::StrategyForecast(const State& graph, Target target)
    : graph_(graph), target_(std::move(target)), layouts_(likely_layouts(graph)), budget_(graph) {
  // Fusion changes bits, so it must not follow from the number of cores.
  target_.cores = 1;
}

const TensorDesc& StrategyForecast::layout_of(Id value) const {
  return value < layouts_.size() ? layouts_[value] : graph_.tensors[value].desc;
}

std::string_view StrategyForecast::strategy_of(const Node& convolution) const {
  std::vector<TensorDesc> inputs;
  std::vector<Dims> strides;
  inputs.reserve(convolution.inputs.size());
  strides.reserve(convolution.results.size());
  for (const Id input : convolution.inputs) inputs.push_back(layout_of(input));
  for (const Id result : convolution.results) strides.push_back(layout_of(result).strides);
  PlanOptions how;
  if (graph_.tensors[convolution.inputs[kWeightInput]].is_constant())
    budget_.expect_constant_weight(convolution, how);
  return convolution.strategy(inputs, strides, how, target_);
}

bool has_convolutions(const State& graph) { return std::ranges::any_of(graph.nodes, is_convolution); }

}  // namespace tilewright::graph
