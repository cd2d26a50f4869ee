#include "graph/graphs.h"

#include <cmath>
#include <map>

#include "graph/passes.h"

namespace tilewright::testing {
namespace {

std::deque<Tensor> inputs_for(std::span<const TensorDesc> descs) {
  Random random(7);
  std::deque<Tensor> tensors;
  for (const TensorDesc& desc : descs) {
    Values values = whole_numbers(random, desc);
    for (double& value : values) value = desc.dtype == DType::boolean ? static_cast<double>(value > 0) : value;
    tensors.emplace_back(desc).assign(values);
  }
  return tensors;
}

/// Python's slice, with bounds that are given and within the axis, or else left out.
Values sliced(const graph::Node& node, const Tensor& x, const Dims& result) {
  const Dims& shape = x.desc().shape;
  const auto axis = static_cast<std::size_t>(node.option_or<std::int64_t>("axis", 0));
  const auto step = node.option_or<std::int64_t>("step", 1);
  const auto first = node.option_or<std::int64_t>("start", step > 0 ? 0 : shape[axis] - 1);
  std::int64_t inner = 1;
  for (std::size_t later = axis + 1; later < shape.size(); ++later) inner *= shape[later];
  const Values all = x.values();
  Values some(TensorDesc(DType::u8, result).elements());
  for (std::int64_t i = 0; i < std::ssize(some); ++i) {
    const std::int64_t cell = first + i / inner % result[axis] * step;
    some[i] = all[(i / inner / result[axis] * shape[axis] + cell) * inner + i % inner];
  }
  return some;
}

/// It shares nothing with the graph's planner but the operators.
std::vector<Values> interpreted(const graph::State& graph) {
  std::map<graph::Id, Tensor> tensors;
  const auto add = [&](graph::Id id) -> Tensor& {
    return tensors.try_emplace(id, TensorDesc(graph.tensors[id].desc.dtype, graph.tensors[id].desc.shape))
        .first->second;
  };
  const std::deque<Tensor> inputs = inputs_for(graph.descs_of(graph.inputs));
  for (std::size_t i = 0; i < inputs.size(); ++i) add(graph.inputs[i]).assign(inputs[i].values());
  for (graph::Id id = 0; id < graph.tensors.size(); ++id) {
    const graph::Tensor& tensor = graph.tensors[id];
    if (tensor.data) cast({tensor.data.get(), tensor.desc}, add(id).view(), {tensor.desc.dtype});
  }
  for (graph::Node node : graph.nodes) {
    const Tensor& x = tensors.at(node.inputs[0]);
    if (node.is("reshape") || node.is("slice")) {
      Tensor& result = add(node.results[0]);
      result.assign(node.is("reshape") ? x.values() : sliced(node, x, result.desc().shape));
      continue;
    }
    if (node.is("permute")) {
      node.options = {node.option_or("perm", node.option_or("order", Dims{0}))};
      node.op = &find_operator("transpose");
    }
    PlanOptions how{.backend = Backend::reference};
    std::vector<TensorDesc> descs;
    std::vector<TensorView> views;
    std::vector<TensorView> results;
    descs.reserve(node.inputs.size());
    for (const graph::Id input : node.inputs) descs.push_back(views.emplace_back(tensors.at(input).view()).desc());
    for (const graph::Id id : node.results)
      how.output_strides.push_back(results.emplace_back(add(id).view()).desc().strides);
    node.plan(descs, how).run(views, results);
  }
  std::vector<Values> outputs;
  outputs.reserve(graph.outputs.size());
  for (const graph::GraphOutput& output : graph.outputs) outputs.push_back(tensors.at(output.value).values());
  return outputs;
}

}  // namespace

std::vector<Values> results_of(const Plan& plan) {
  const std::deque<Tensor> inputs = inputs_for(plan.inputs());
  std::deque<Tensor> outputs(plan.outputs().begin(), plan.outputs().end());
  std::vector<TensorView> views;
  views.reserve(inputs.size() + outputs.size());
  for (const Tensor& input : inputs) views.push_back(input.view());
  for (Tensor& output : outputs) views.push_back(output.view());
  run_exactly(plan, std::span(views).first(inputs.size()), std::span(views).subspan(inputs.size()));
  EXPECT_TRUE(std::ranges::equal(inputs, inputs_for(plan.inputs()), same_memory)) << "an input was changed";
  std::vector<Values> results;
  for (const Tensor& output : outputs) {
    EXPECT_TRUE(gaps_are_untouched(output));
    results.push_back(output.values());
  }
  return results;
}

void expect_same_results(const Graph& graph, const GraphOptions& options, const PlanOptions& how) {
  const Plan plan = plan_graph(graph, options, how);
  const std::vector<Values> exact = interpreted(graph.state());
  const std::vector<Values> results = results_of(plan);
  for (std::size_t output = 0; output < exact.size(); ++output) {
    TensorDesc declared = graph.state().tensors[graph.state().outputs[output].value].desc;
    declared.strides = graph.state().outputs[output].strides;
    ASSERT_EQ(plan.outputs()[output], declared);
    const double share = declared.dtype == DType::f64 ? 1e-9 : declared.dtype == DType::f32 ? 2e-5 : 0;
    const double allowed = share * std::max(largest_magnitude(exact[output]), 1.0);
    for (std::size_t i = 0; i < exact[output].size(); ++i) {
      if (std::isnan(results[output][i]) && std::isnan(exact[output][i])) continue;
      ASSERT_NEAR(results[output][i], exact[output][i], allowed)
          << to_string(graph) << to_string(optimized_for_cpu(graph, options)) << plan.explain();
    }
  }
}

Graph optimized_for_cpu(const Graph& graph, const GraphOptions& options) {
  Graph result = graph;  // NOLINT(performance-unnecessary-copy-initialization): the passes change its state.
  const Target target = host_target();
  graph::run_passes(const_cast<graph::State&>(result.state()), options, &target);
  return result;
}

std::string steps_of(const Plan& plan) {
  std::string names;
  for (const Explanation::Figure& step : plan.explanation().tiling) {
    const std::size_t first = step.name.find(", ") + 2;
    names += (names.empty() ? "" : " ") + step.name.substr(first, step.name.find(' ', first) - first);
  }
  return names;
}

}  // namespace tilewright::testing
