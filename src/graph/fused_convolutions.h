// What the passes share that move work into a convolution on the CPU.
#pragma once

#include "graph/weight_budget.h"

namespace tilewright::graph {

/// A convolution's node with the operator of ops/fused_conv.h, which has further options.
Node as_fused(const Node& convolution);

/// Tells which strategy a convolution is likely to take once the graph is laid out. The fused operator is right
/// with any layout, so a wrong guess costs only time.
class StrategyForecast {
 public:
  /// The graph may change afterwards, as long as the values that it has keep their meaning.
  StrategyForecast(const State& graph, Target target);

  const TensorDesc& layout_of(Id value) const;
  std::string_view strategy_of(const Node& convolution) const;

 private:
  const State& graph_;
  Target target_;
  std::vector<TensorDesc> layouts_;
  WeightBudget budget_;
};

/// Whether any node is a convolution. Without one there is no need for a forecast.
bool has_convolutions(const State& graph);

}  // namespace tilewright::graph
