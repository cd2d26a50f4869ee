// A graph as one Kernel, which runs its nodes' plans in their order.
#include <array>
#include <memory_resource>

#include "api/make_plan.h"
#include "core/fail.h"
#include "graph/buffers.h"
#include "graph/state.h"
#include "tilewright/graph.h"

namespace tilewright {
namespace graph {
namespace {

/// Gives each output a tensor of its own that a node writes, by copying where it must.
void separate_outputs(State& graph) {
  for (auto output = graph.outputs.begin(); output != graph.outputs.end(); ++output) {
    if (graph.producer(*output) != nullptr && std::find(graph.outputs.begin(), output, *output) == output) continue;
    const TensorDesc from = graph.tensors[*output].desc;
    Node copy = copy_node(from.shape);
    copy.inputs = {*output};
    *output = graph.add_tensor(dense_in_order_of(from, from.shape));
    copy.results = {*output};
    graph.nodes.push_back(std::move(copy));
  }
}

class Steps final : public Kernel {
 public:
  /// The signature gains its tensors, whose names the kernel keeps. With an accelerator, all its data lies there.
  Steps(State graph, const PlanOptions& how, Signature& signature, const Accelerator* accelerator)
      : accelerator_(accelerator) {
    separate_outputs(graph);
    homes_.resize(graph.tensors.size());
    names_.reserve(graph.inputs.size() + graph.outputs.size());
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      const Tensor& input = graph.tensors[graph.inputs[i]];
      signature.add_input(names_.emplace_back(input.name), input.desc);
      homes_[graph.inputs[i]] = {Home::Kind::input, i};
    }
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
      TensorDesc& desc = graph.tensors[graph.outputs[i]].desc;
      desc = signature.add_output(names_.emplace_back(i == 0 ? "out" : concat("out", i)), desc);
      homes_[graph.outputs[i]] = {Home::Kind::output, i};
    }
    for (const Node& node : graph.nodes) add_step(node, graph, how);
    workspace_bytes_ = place_buffers(buffers_);
  }

  void run(const Launch& launch) const override {
    for (const Step& step : steps_) {
      alignas(TensorView) std::array<std::byte, kMostOperands * sizeof(TensorView)> storage;
      std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
      std::pmr::vector<TensorView> views(&memory);
      views.reserve(step.operands.size());
      const std::span<const TensorDesc> inputs = step.plan.inputs();
      for (std::size_t i = 0; i < step.operands.size(); ++i) {
        views.emplace_back(address_of(step.operands[i], launch),
                           i < inputs.size() ? inputs[i] : step.plan.outputs()[i - inputs.size()],
                           accelerator_ != nullptr ? accelerator_->device() : Device{});
      }
      const std::span workspace(launch.workspace + buffers_[step.workspace].offset, step.plan.workspace_bytes());
      step.plan.run(std::span(views).first(inputs.size()), std::span(views).subspan(inputs.size()),
                    {workspace, launch.stream, launch.executor, launch.simulation});
    }
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  Tiling tiling() const override {
    Tiling tiling;
    for (const Step& step : steps_) {
      tiling.push_back(
          {concat("step ", tiling.size() + 1, ", ", step.plan.op(), " by ", step.plan.strategy(), ", writes bytes"),
           {step.plan.outputs()[0].dense_bytes()}});
    }
    return tiling;
  }

 private:
  /// No operator has more, so a run allocates nothing.
  static constexpr std::size_t kMostOperands = 12;

  struct Home {
    enum class Kind : std::uint8_t { none, input, output, constant, buffer };
    Kind kind = Kind::none;
    std::size_t index = 0;
  };

  struct Step {
    Plan plan;
    std::vector<Id> operands;  ///< Its inputs, and then its results.
    std::size_t workspace;     ///< A buffer.
  };

  void add_step(const Node& node, const State& graph, PlanOptions how) {
    std::vector<TensorDesc> descs;
    descs.reserve(node.inputs.size());
    how.output_strides.clear();
    for (const Id input : node.inputs) descs.push_back(graph.tensors[input].desc);
    for (const Id result : node.results) how.output_strides.push_back(graph.tensors[result].desc.strides);
    Step step{plan_node(node, descs, how), node.inputs, 0};
    if (node.holds_weight) {
      const Tensor& weight = graph.tensors[node.inputs[kWeightInput]];
      step.plan = step.plan.with_constant_weight({weight.constant.get(), weight.desc});
      step.operands.erase(step.operands.begin() + kWeightInput);
    }
    step.operands.insert(step.operands.end(), node.results.begin(), node.results.end());

    const std::size_t now = steps_.size();
    for (const Id operand : step.operands) {
      const Tensor& tensor = graph.tensors[operand];
      Home& home = homes_[operand];
      if (home.kind == Home::Kind::buffer) buffers_[home.index].last_step = now;
      if (home.kind != Home::Kind::none) continue;
      if (tensor.constant) {
        home = {Home::Kind::constant, constants_.size()};
        constants_.push_back(placed(tensor));
      } else {
        home = {Home::Kind::buffer, buffers_.size()};
        buffers_.push_back({tensor.desc.dense_bytes(), now, now});
      }
    }
    step.workspace = buffers_.size();
    buffers_.push_back({static_cast<int64_t>(step.plan.workspace_bytes()), now, now});
    steps_.push_back(std::move(step));
  }

  std::shared_ptr<const std::byte> placed(const Tensor& tensor) const {
    if (accelerator_ == nullptr) return tensor.constant;
    const DeviceBytes copy =
        accelerator_->constant({tensor.constant.get(), static_cast<std::size_t>(tensor.desc.dense_bytes())});
    return {copy, copy.get()};
  }

  void* address_of(Id tensor, const Launch& launch) const {
    const auto [kind, index] = homes_[tensor];
    switch (kind) {
      case Home::Kind::input: return const_cast<std::byte*>(launch.input(index));
      case Home::Kind::output: return launch.output(index);
      case Home::Kind::constant: return const_cast<std::byte*>(constants_[index].get());
      default: return launch.workspace + buffers_[index].offset;
    }
  }

  const Accelerator* accelerator_;
  std::vector<std::string> names_;
  std::vector<Home> homes_;
  std::vector<std::shared_ptr<const std::byte>> constants_;
  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace
}  // namespace graph

Plan plan_graph(const Graph& graph, const GraphOptions& options, const PlanOptions& how) try {
  if (graph.state().outputs.empty()) fail("graph", "it has no output, but needs one");
  if (!how.strategy.empty()) fail("graph", "strategy is '", how.strategy, "', but a graph has none to force");
  const Graph optimized = graph.optimized(options);
  const std::shared_ptr<detail::PlanState> plan = start_plan(Signature("graph", {}), how);
  plan->signature = Signature("graph", how.output_strides);
  auto steps = std::make_unique<graph::Steps>(optimized.state(), how, plan->signature, plan->accelerator);
  plan->signature.finish();
  plan->explanation.problem = concat(optimized.state().nodes.size(), " nodes, from ", graph.state().nodes.size());
  attach_kernel(*plan, "steps", std::move(steps), how);
  return Plan(plan);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace tilewright
