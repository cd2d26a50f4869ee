#include "graph/state.h"

#include <atomic>

#include "api/option_values.h"
#include "core/lazy.h"

namespace tilewright::graph {
namespace {

std::size_t option_index(const Operator& op, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(op.options, name, &OptionInfo::name) - op.options.begin());
}

}  // namespace

OptionValue& Node::option(std::string_view name) { return options.at(option_index(*op, name)); }

bool Node::has(std::string_view name) const {
  const std::size_t index = option_index(*op, name);
  return index < options.size() && !std::holds_alternative<std::monostate>(options[index]);
}

Id State::add_tensor(const TensorDesc& desc) {
  static constinit std::atomic<std::uint64_t> serials{0};
  tensors.push_back({desc, serials++});
  return tensors.size() - 1;
}

Node* State::producer(Id tensor) {
  const auto found =
      std::ranges::find_if(nodes, [&](const Node& node) { return std::ranges::count(node.results, tensor) > 0; });
  return found == nodes.end() ? nullptr : &*found;
}

std::size_t State::uses(Id tensor) const {
  auto count = std::ranges::count(outputs, tensor);
  for (const Node& node : nodes) count += std::ranges::count(node.inputs, tensor);
  return static_cast<std::size_t>(count);
}

void State::replace_uses(Id tensor, Id by) {
  std::ranges::replace(outputs, tensor, by);
  for (Node& node : nodes) std::ranges::replace(node.inputs, tensor, by);
}

bool State::is_sound(const Node& node) const try {
  PlanOptions how = only_checking();
  std::vector<TensorDesc> read;
  std::vector<TensorDesc> written;
  read.reserve(node.inputs.size());
  for (const Id input : node.inputs) read.push_back(tensors[input].desc);
  for (const Id result : node.results) {
    written.push_back(tensors[result].desc);
    how.output_strides.push_back(written.back().strides);
  }
  return std::ranges::equal(plan_node(node, std::move(read), how).outputs(), written);
} catch (const Error& error) {
  if (error.code() == ErrorCode::out_of_memory) throw;
  return false;
}

Plan plan_node(const Node& node, std::vector<TensorDesc> inputs, const PlanOptions& how) {
  std::vector<OptionValue> options = node.options;
  const std::size_t required = std::min(node.op->inputs.size(), inputs.size());
  std::size_t next = required;
  for (OptionValue& option : options) {
    if (std::holds_alternative<TensorDesc>(option)) option = inputs[next++];
  }
  inputs.resize(required);
  return node.op->plan(inputs, options, how);
}

const Operator& permute_operator() {
  static constinit Lazy<Operator> op;
  return op.get([] {
    return Operator{"permute",
                    "Permute the axes",
                    {"x"},
                    {"out"},
                    {{"perm", OptionKind::integers, "The input axis of each output axis"},
                     {"order", OptionKind::integers, "The same, if there is no perm (default: 0)"}},
                    [](Descs in, Values v, const PlanOptions& how) {
                      const Dims perm = given<Dims>(v, 0).value_or(given<Dims>(v, 1).value_or(Dims{0}));
                      return plan_transpose(in[0], {perm_option(in[0], perm)}, how);
                    }};
  });
}

Node copy_node(const Dims& shape) { return {.op = &find_operator("broadcast_to"), .options = {shape}}; }

}  // namespace tilewright::graph
