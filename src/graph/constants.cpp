#include "graph/constants.h"

#include "plan/plan_cache.h"
#include "plan/plan_state.h"
#include "plan/scratch.h"

namespace tilewright::graph {
namespace {

struct OptionKey {
  PlanKey& key;

  void operator()(std::monostate /*none*/) const {}
  void operator()(const TensorDesc& /*among the plan's inputs*/) const {}
  void operator()(const Epilogue& epilogue) const { key.add_all(epilogue.expr, epilogue.operands.size()); }
  void operator()(const std::string& word) const { key.add(std::string_view(word)); }
  void operator()(const std::vector<Output>& outputs) const {
    key.add(outputs.size());
    for (const Output& output : outputs) key.add(output);
  }
  void operator()(const auto& other) const { key.add(other); }
};

void add_options(PlanKey& key, const Node& node) {
  for (const OptionValue& option : node.options) {
    key.add(option.index());
    std::visit(OptionKey{key}, option);
  }
}

/// Bits may differ between back ends and instruction sets, and so do packed forms. The cores make no difference.
void add_operator(PlanKey& key, const Plan& plan) {
  Target target = plan.target();
  target.cores = 1;
  key.add_all(plan.op(), plan.backend(), target);
}

std::shared_ptr<const std::byte> as_data(const DeviceBytes& bytes) { return {bytes, bytes.get()}; }

}  // namespace

Constants::Constants(const State& graph, const Program& program, Executor* executor)
    : graph_(graph),
      program_(program),
      executor_(executor),
      serials_(program.storages.size()),
      entries_(program.storages.size()) {
  for (std::size_t i = 0; i < serials_.size(); ++i) {
    const Storage& storage = program.storages[i];
    if (storage.kind == Storage::Kind::given) serials_[i] = graph.tensors[storage.index].data_serial;
  }
  for (const Step& step : program.folded_steps) {
    PlanKey key;
    add_operator(key, step.plan);
    key.add(step.node != nullptr);
    if (step.node != nullptr) add_options(key, *step.node);
    for (std::size_t i = 0; i < step.inputs().size(); ++i)
      key.add_all(serials_[step.operands[i].storage], step.operands[i].offset, step.plan.inputs()[i]);
    for (std::size_t i = 0; i < step.outputs().size(); ++i) {
      key.add(step.plan.outputs()[i]);
      const std::size_t storage = step.outputs()[i].storage;
      entries_[storage] = Derived::find(key.bytes());
      serials_[storage] = entries_[storage]->serial();
    }
  }
}

std::shared_ptr<const std::byte> Constants::data_at_hand(std::size_t storage) const {
  return entries_[storage] ? as_data(entries_[storage]->bytes())
                           : graph_.tensors[program_.storages[storage].index].data;
}

void Constants::run(const Step& step, std::vector<std::shared_ptr<const std::byte>>& held) const {
  std::vector<TensorView> inputs;
  for (const Address& input : step.inputs())
    inputs.emplace_back(data_at_hand(input.storage).get() + input.offset, step.plan.inputs()[inputs.size()]);
  std::vector<DeviceBytes> results;
  std::vector<TensorView> outputs;
  for (const Address& output : step.outputs()) {
    results.push_back(allocate_aligned(program_.storages[output.storage].bytes));
    outputs.emplace_back(results.back().get(), step.plan.outputs()[outputs.size()]);
  }
  step.plan.run(inputs, outputs, {.executor = executor_});
  for (std::size_t i = 0; i < results.size(); ++i)
    held.push_back(as_data(entries_[step.outputs()[i].storage]->publish(results[i])));
}

std::shared_ptr<const std::byte> Constants::data_of(std::size_t storage) const {
  std::vector<std::shared_ptr<const std::byte>> held;
  const auto hold = [&](std::size_t wanted) { return held.emplace_back(data_at_hand(wanted)) != nullptr; };
  for (std::vector pending{storage}; !pending.empty();) {
    if (hold(pending.back())) {
      pending.pop_back();
      continue;
    }
    const Step& step = program_.folded_steps[program_.storages[pending.back()].index];
    const std::size_t waiting = pending.size();
    for (const Address& input : step.inputs()) {
      if (!hold(input.storage)) pending.push_back(input.storage);
    }
    if (pending.size() == waiting) run(step, held);
  }
  return held.back();
}

DeviceBytes Constants::packed_weight_of(const Step& step) {
  const detail::PlanState& plan = detail::state_of(step.plan);
  if (step.node == nullptr || !step.node->holds_weight || !plan.kernel) return nullptr;
  const Address weight = step.operands[kWeightInput];
  const Storage& storage = program_.storages[weight.storage];
  if (!storage.is_constant() || (storage.kind == Storage::Kind::given && !plan.kernel->packing_pays()))
    return nullptr;

  const TensorDesc& desc = step.plan.inputs()[kWeightInput];
  const auto pack = [&] {
    const std::shared_ptr<const std::byte> data = data_of(weight.storage);
    return detail::state_of(
               step.plan.with_constant_weight({data.get() + weight.offset, desc}, {.executor = executor_}))
        .held;
  };
  const std::string form = plan.kernel->packed_form();
  if (form.empty()) return pack();
  PlanKey key;
  key.add_all(std::string_view(form), plan.kernel->packed_bytes(), serials_[weight.storage], weight.offset, desc);
  add_operator(key, step.plan);
  key.add(step.node->option_or<int64_t>("groups", 1));
  key.add(std::string_view(step.node->option_or<std::string>("precision", "")));
  Derived& entry = *entries_.emplace_back(Derived::find(key.bytes()));
  DeviceBytes packed = entry.bytes();
  return packed ? packed : entry.publish(pack());
}

}  // namespace tilewright::graph
