#pragma once

#include <string>
#include <vector>

#include "support/calls.h"

namespace tilewright::testing {

/// The operators of the nodes that are not folded, with a space between.
inline std::string operators_of(const Graph& graph) {
  std::string names;
  const std::string text = to_string(graph);
  for (std::size_t at = text.find(" = "); at != std::string::npos; at = text.find(" = ", text.find('\n', at))) {
    const std::string name = text.substr(at + 3, text.find_first_of("( ", at + 3) - at - 3);
    const bool is_folded = text.find(" while planning", at) < text.find('\n', at);
    if (name != "input" && name != "constant" && !is_folded) names += (names.empty() ? "" : " ") + name;
  }
  return names;
}

/// Small whole numbers, so that sums are exact in any order.
inline Values whole_numbers(Random& random, const TensorDesc& desc) {
  Values values(desc.elements());
  for (double& value : values) value = static_cast<double>(random.between(-3, 3));
  return values;
}

inline Graph::Value random_constant(Graph& graph, Random& random, DType dtype, const Dims& shape) {
  return graph.constant(Tensor(dtype, shape, whole_numbers(random, {dtype, shape})).view());
}

/// On inputs that depend only on their descriptions.
std::vector<Values> results_of(const Plan& plan);

inline const GraphOptions kNoPasses{std::vector<std::string>{}};

/// Against the nodes as they were added, run one by one on dense tensors by the reference back end.
void expect_same_results(const Graph& graph, const GraphOptions& options = {}, const PlanOptions& how = {});

/// As Graph::optimized, but with the passes that only a plan for this machine's CPU runs.
Graph optimized_for_cpu(const Graph& graph, const GraphOptions& options = {});

/// The operators of a plan's steps, with a space between.
std::string steps_of(const Plan& plan);

}  // namespace tilewright::testing
