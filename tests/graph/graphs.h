#pragma once

#include <string>
#include <vector>

#include "support/calls.h"

namespace tilewright::testing {

/// The nodes' operators, with a space between.
inline std::string operators_of(const Graph& graph) {
  std::string names;
  const std::string text = to_string(graph);
  for (std::size_t at = text.find(" = "); at != std::string::npos; at = text.find(" = ", at + 1)) {
    const std::string name = text.substr(at + 3, text.find_first_of("( ", at + 3) - at - 3);
    if (name != "input" && name != "constant") names += (names.empty() ? "" : " ") + name;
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
inline std::vector<Values> results_of(const Plan& plan) {
  Random random(7);
  std::vector<Tensor> tensors;
  tensors.reserve(plan.inputs().size() + plan.outputs().size());
  for (const TensorDesc& desc : plan.inputs()) tensors.emplace_back(desc).assign(whole_numbers(random, desc));
  for (const TensorDesc& desc : plan.outputs()) tensors.emplace_back(desc);
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (Tensor& tensor : tensors) views.push_back(tensor.view());
  const std::size_t inputs = plan.inputs().size();
  run_exactly(plan, std::span(views).first(inputs), std::span(views).subspan(inputs));
  std::vector<Values> results;
  for (const Tensor& output : std::span(tensors).subspan(inputs)) results.push_back(output.values());
  return results;
}

inline const GraphOptions kNoPasses{std::vector<std::string>{}};

/// Against the graph as it was built, on the reference back end.
inline void expect_same_results(const Graph& graph, const GraphOptions& options = {}, const PlanOptions& how = {}) {
  const Plan plain = plan_graph(graph, kNoPasses, {.backend = Backend::reference});
  const Plan plan = plan_graph(graph, options, how);
  ASSERT_TRUE(std::ranges::equal(plan.outputs(), plain.outputs()));
  const std::vector<Values> exact = results_of(plain);
  const std::vector<Values> results = results_of(plan);
  for (std::size_t output = 0; output < exact.size(); ++output) {
    const DType dtype = plan.outputs()[output].dtype;
    const double share = dtype == DType::f64 ? 1e-9 : dtype == DType::f32 ? 2e-5 : 0;
    const double allowed = share * std::max(largest_magnitude(exact[output]), 1.0);
    for (std::size_t i = 0; i < exact[output].size(); ++i)
      ASSERT_NEAR(results[output][i], exact[output][i], allowed)
          << to_string(graph) << to_string(graph.optimized(options));
  }
}

}  // namespace tilewright::testing
