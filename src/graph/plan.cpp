// A graph as one Kernel, which launches the kernels of its program's steps in their order.
#include <array>
#include <memory_resource>

#include "api/make_plan.h"
#include "core/fail.h"
#include "graph/buffers.h"
#include "graph/constants.h"
#include "graph/order.h"
#include "graph/passes.h"

namespace tilewright {
namespace graph {
namespace {

class Steps final : public Kernel {
 public:
  /// The plan's signature gains its tensors, whose names the kernel keeps. With an accelerator, all its data lies
  /// there.
  Steps(const State& graph, const GraphOptions& options, const PlanOptions& how, detail::PlanState& plan)
      : device_(plan.accelerator != nullptr ? plan.accelerator->device() : Device{}) {
    describe(graph, plan.signature);
    Program program = lay_out(graph, plan.signature.outputs().descs, layout_options(how, plan));
    std::erase_if(program.steps,
                  [](const Step& step) { return !detail::state_of(step.plan).signature.has_work(); });

    Constants constants(graph, program, options.executor);
    std::vector<int64_t> scratch_bytes;
    steps_.reserve(program.steps.size());
    for (const Step& step : program.steps) {
      const detail::PlanState& state = detail::state_of(step.plan);
      const Bound& bound = steps_.emplace_back(Bound{step.plan, constants.packed_weight_of(step)});
      scratch_bytes.push_back(bound.packed_weight ? state.kernel->workspace_bytes() : state.workspace_bytes);
      threads_ = std::max(threads_, state.kernel->threads());
    }
    const Workspace workspace(program, scratch_bytes);
    workspace_bytes_ = workspace.bytes;
    constants_.resize(program.storages.size());
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      steps_[i].scratch_offset = workspace.scratch_offsets[i];
      const Step& step = program.steps[i];
      for (std::size_t operand = 0; operand < step.operands.size(); ++operand) {
        if (steps_[i].packed_weight && operand == kWeightInput) continue;
        const auto [index, offset] = step.operands[operand];
        const Storage& storage = program.storages[index];
        if (storage.is_constant() && !constants_[index])
          constants_[index] = placed(constants.data_of(index), storage, graph, plan.accelerator);
        const std::size_t inputs = step.inputs().size();
        steps_[i].operands.push_back(
            {storage.kind, storage.is_constant() ? index : storage.index, offset + workspace.storage_offsets[index],
             operand < inputs ? &step.plan.inputs()[operand] : &step.plan.outputs()[operand - inputs]});
      }
    }
    store_entries_ = std::move(constants).take_entries();
  }

  // The steps' tensors were laid out for them, so Plan::run has nothing to check. It would also refuse the parts of
  // a concatenation, which interleave without overlapping.
  void run(const Launch& launch) const override {
    for (const Bound& step : steps_) {
      alignas(TensorView) std::array<std::byte, kUsualOperands * sizeof(TensorView)> storage;
      std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
      std::pmr::vector<TensorView> views(&memory);
      views.reserve(step.operands.size());
      for (const Operand& operand : step.operands)
        views.emplace_back(address_of(operand, launch), *operand.desc, device_);
      const std::size_t inputs = views.size() - step.plan.outputs().size();
      if (launch.observer != nullptr) launch.observer->before(step.plan);
      detail::state_of(step.plan).launch(
          {std::span(views).first(inputs), std::span(views).subspan(inputs), launch.workspace + step.scratch_offset,
           launch.stream, launch.executor, launch.simulation},
          step.packed_weight.get());
      if (launch.observer != nullptr) launch.observer->after(step.plan);
    }
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  int threads() const override { return threads_; }

  Tiling tiling() const override {
    Tiling tiling;
    tiling.reserve(steps_.size());
    for (const Bound& step : steps_) {
      tiling.push_back(
          {concat("step ", tiling.size() + 1, ", ", step.plan.op(), " by ", step.plan.strategy(), ", writes bytes"),
           {step.plan.outputs()[0].dense_bytes()}});
    }
    return tiling;
  }

 private:
  /// Only a long concatenation has more, so a run without one allocates nothing.
  static constexpr std::size_t kUsualOperands = 24;

  struct Operand {
    Storage::Kind kind;
    std::size_t index;  ///< Of an input, an output, or among the constants.
    int64_t offset;
    const TensorDesc* desc;  ///< Within the step's plan.
  };

  struct Bound {
    Plan plan;
    DeviceBytes packed_weight;
    std::vector<Operand> operands{};  ///< Without a weight that is packed.
    int64_t scratch_offset = 0;
  };

  void describe(const State& graph, Signature& signature) {
    names_.reserve(graph.inputs.size() + graph.outputs.size());
    for (const Id input : graph.inputs)
      signature.add_input(names_.emplace_back(graph.tensors[input].name), graph.tensors[input].desc);
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
      TensorDesc desc = graph.tensors[graph.outputs[i].value].desc;
      desc.strides = graph.outputs[i].strides;
      signature.add_output(names_.emplace_back(i == 0 ? "out" : concat("out", i)), desc);
    }
    signature.finish();
  }

  static LayoutOptions layout_options(PlanOptions how, const detail::PlanState& plan) {
    how.output_strides.clear();
    how.start_threads = false;
    const bool is_on_host = plan.runs_here && (plan.backend == Backend::cpu || plan.backend == Backend::reference);
    return {how, is_on_host ? how : PlanOptions{.start_threads = false}, plan.backend == Backend::cpu};
  }

  static std::shared_ptr<const std::byte> placed(std::shared_ptr<const std::byte> data, const Storage& storage,
                                                 const State& graph, const Accelerator* accelerator) {
    if (accelerator == nullptr) return data;
    const ByteRange range = storage.kind == Storage::Kind::folded
                                ? ByteRange{0, storage.bytes}
                                : byte_range(graph.tensors[storage.index].desc).value_or(ByteRange{});
    const DeviceBytes copy = accelerator->constant({data.get() + range.begin, data.get() + range.end});
    return {copy, copy.get() - range.begin};
  }

  void* address_of(const Operand& operand, const Launch& launch) const {
    switch (operand.kind) {
      case Storage::Kind::input: return const_cast<std::byte*>(launch.input(operand.index)) + operand.offset;
      case Storage::Kind::output: return launch.output(operand.index) + operand.offset;
      case Storage::Kind::buffer: return launch.workspace + operand.offset;
      default: return const_cast<std::byte*>(constants_[operand.index].get()) + operand.offset;
    }
  }

  Device device_;
  std::vector<std::string> names_;
  std::vector<Bound> steps_;
  std::vector<std::shared_ptr<const std::byte>> constants_;  ///< For each storage that is one, if a step reads it.
  std::vector<std::shared_ptr<Derived>> store_entries_;
  int64_t workspace_bytes_ = 0;
  int threads_ = 1;
};

}  // namespace
}  // namespace graph

Plan plan_graph(const Graph& graph, const GraphOptions& options, const PlanOptions& how) try {
  graph::State state = graph.state();
  if (state.outputs.empty()) fail("graph", "it has no output, but needs one");
  if (!how.strategy.empty()) fail("graph", "strategy is '", how.strategy, "', but a graph has none to force");
  const std::size_t nodes_before = state.nodes.size();
  const std::shared_ptr<detail::PlanState> plan = start_plan(Signature("graph", {}), how);
  graph::run_passes(state, options, plan->backend == Backend::cpu ? &plan->target : nullptr);
  graph::order_for_low_peak(state);
  plan->signature = Signature("graph", how.output_strides);
  auto steps = std::make_unique<graph::Steps>(state, options, how, *plan);
  plan->explanation.problem = concat(state.nodes.size(), " nodes, from ", nodes_before);
  attach_kernel(*plan, "steps", std::move(steps), how);
  return Plan(plan);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace tilewright
