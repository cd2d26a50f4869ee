#include "graph/state.h"

#include <atomic>

#include "api/op_def.h"
#include "core/lazy.h"
#include "ops/copy.h"

namespace tilewright::graph {
namespace {

std::size_t option_index(const Operator& op, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(op.options, name, &OptionInfo::name) - op.options.begin());
}

struct PermuteOptions {
  std::optional<Dims> perm{};
  Dims order{0};
};

Operation<CopyProblem> describe_permute(ops::OutputStrides strides, const TensorDesc& x,
                                        const PermuteOptions& options) {
  const Dims perm = options.perm.value_or(options.order);
  if (perm.empty() && x.rank() > 0) fail("transpose", "perm is (), but must have ", x.rank(), " entries");
  return ops::transpose(strides, x, {perm});
}

constexpr OpDef<PermuteOptions> kPermute{
    .name = "permute",
    .summary = "Permute the axes",
    .describe = described_by<describe_permute>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&PermuteOptions::perm>("perm", "The input axis of each output axis"),
                option<&PermuteOptions::order>("order", "The same, if there is no perm")},
};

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

std::vector<TensorDesc> State::infer(const Node& node, std::span<const Dims> output_strides) const {
  std::vector<TensorDesc> read;
  read.reserve(node.inputs.size());
  for (const Id input : node.inputs) read.push_back(tensors[input].desc);
  std::vector<OptionValue> options = node.options;
  const Descs required = bind_inputs(read, options);
  return node.op->infer(required, options, output_strides);
}

bool State::is_sound(const Node& node) const try {
  std::vector<TensorDesc> written;
  std::vector<Dims> strides;
  for (const Id result : node.results) {
    written.push_back(tensors[result].desc);
    strides.push_back(written.back().strides);
  }
  return infer(node, strides) == written;
} catch (const Error& error) {
  if (error.code() == ErrorCode::out_of_memory) throw;
  return false;
}

Plan plan_node(const Node& node, const std::vector<TensorDesc>& inputs, const PlanOptions& how) {
  std::vector<OptionValue> options = node.options;
  const Descs required = bind_inputs(inputs, options);
  return node.op->plan(required, options, how);
}

const Operator& permute_operator() {
  static constinit Lazy<Operator> op;
  return op.get(catalog_entry<kPermute>);
}

Node copy_node(const Dims& shape) { return {.op = &find_operator("broadcast_to"), .options = {shape}}; }

}  // namespace tilewright::graph
