// A constant weight may be packed into a form that is faster, but up to nine times as large. The deep layers of a
// network have most of its weights and little of its work, so doing that everywhere would cost much memory for a
// few percent of the time. This file decides where it is worth it.
#pragma once

#include "graph/state.h"

namespace tilewright::graph {

class WeightBudget {
 public:
  explicit WeightBudget(const State& graph);

  /// Tells the node's planner that its weight is constant, and how large it may grow.
  void expect_constant_weight(const Node& node, PlanOptions& how) const;

 private:
  double multiply_adds(const Node& node) const;
  double weight_bytes(const Node& node) const;

  const State& graph_;
  double all_multiply_adds_ = 0;
  double all_bytes_ = 0;
};

}  // namespace tilewright::graph
