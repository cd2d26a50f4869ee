#include "graph/state.h"

#include <atomic>
#include <ranges>

#include "api/make_plan.h"
#include "core/integers.h"
#include "graph/views.h"
#include "tilewright/error.h"

namespace tilewright::graph {
namespace {

/// A result of constants is kept if it takes no more than twice their memory, as a widened weight does, or is
/// small. So a large mask or outer product is computed in each run, and is not held for every shape that a model
/// has seen.
std::optional<std::int64_t> constant_bytes_of(const State& graph, const Node& node, const TensorDesc& result) {
  constexpr std::int64_t kSmallBytes = std::int64_t{1} << 20;
  std::int64_t read = 0;
  for (const Id input : node.inputs) {
    const std::optional<std::int64_t> bytes = graph.tensors[input].constant_bytes;
    if (!bytes) return std::nullopt;
    read = std::min(read + *bytes, kMaxBytes);
  }
  const std::int64_t bytes = result.dense_bytes();
  if (is_view(node)) return std::min(bytes, read);
  return bytes <= std::max(2 * read, kSmallBytes) ? std::optional(bytes) : std::nullopt;
}

/// Calls use(required inputs, options), with the optional inputs' descriptions in the options. They seldom differ
/// from those that are there, and copying the options costs as much as checking them.
template <class Use>
auto with_inputs_bound(const Node& node, std::span<const TensorDesc> descs, Use use) {
  std::size_t required = descs.size();
  bool are_bound = true;
  for (const OptionValue& option : std::views::reverse(node.options)) {
    for (const TensorDesc& desc : std::views::reverse(inputs_in(option))) are_bound &= desc == descs[--required];
  }
  if (are_bound) return use(descs.first(required), std::span(node.options));
  std::vector<OptionValue> options = node.options;
  return use(bind_inputs(descs, options), std::span<const OptionValue>(options));
}

}  // namespace

Node Node::of(std::string_view op, std::vector<Id> inputs) {
  const Operator* const own = find_view_operator(op);
  Node node{own != nullptr ? own : &find_operator(op), std::move(inputs)};
  node.options.resize(node.op->options.size());
  return node;
}

Node Node::as(const Operator& other) const {
  Node node{&other, inputs, std::vector<OptionValue>(other.options.size()), results};
  for (std::size_t i = 0; i < options.size(); ++i) node.option(op->options[i].name) = options[i];
  return node;
}

std::size_t Node::index_of(std::string_view option) const {
  return static_cast<std::size_t>(std::ranges::find(op->options, option, &OptionInfo::name) - op->options.begin());
}

bool Node::takes(std::string_view option) const { return index_of(option) < options.size(); }

bool Node::has(std::string_view option) const {
  const std::size_t index = index_of(option);
  return index < options.size() && !std::holds_alternative<std::monostate>(options[index]);
}

std::span<const Id> Node::inputs_of(std::string_view option) const {
  const std::size_t index = index_of(option);
  if (index == options.size()) return {};
  std::size_t from_end = 0;
  for (const OptionValue& value : std::span(options).subspan(index)) from_end += inputs_in(value).size();
  return std::span(inputs).last(from_end).first(inputs_in(options[index]).size());
}

void Node::set_inputs(std::string_view option, OptionValue described, std::span<const Id> values) {
  const std::span<const Id> old = inputs_of(option);
  const auto first = inputs.begin() + (old.data() - inputs.data());
  inputs.insert(inputs.erase(first, first + std::ssize(old)), values.begin(), values.end());
  this->option(option) = std::move(described);
}

std::vector<TensorDesc> Node::infer(std::span<const TensorDesc> descs) const {
  if (op->definition == nullptr) return {infer_view(*this, descs.front())};
  return with_inputs_bound(*this, descs, [&](auto required, auto values) { return op->infer(required, values); });
}

Plan Node::plan(std::span<const TensorDesc> descs, const PlanOptions& how) const {
  return with_inputs_bound(*this, descs,
                           [&](auto required, auto values) { return op->plan(required, values, how); });
}

std::string_view Node::strategy(std::span<const TensorDesc> descs, std::span<const Dims> result_strides,
                                const PlanOptions& how, const Target& target) const {
  return with_inputs_bound(*this, descs, [&](auto required, auto values) {
    return preferred_strategy(op->definition->describe(required, values, result_strides), how, target);
  });
}

std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> serials{0};
  return serials++;
}

Id State::add_tensor(const TensorDesc& desc) {
  tensors.push_back({desc, next_serial()});
  return tensors.size() - 1;
}

void State::add_results(Node& node) {
  const std::vector<TensorDesc> results = node.infer(descs_of(node.inputs));
  // A node is folded whole or not at all.
  const bool is_constant = std::ranges::all_of(
      results, [&](const TensorDesc& result) { return constant_bytes_of(*this, node, result).has_value(); });
  node.results.clear();
  for (const TensorDesc& result : results) {
    node.results.push_back(add_tensor(result));
    if (is_constant) tensors.back().constant_bytes = constant_bytes_of(*this, node, result);
  }
}

std::vector<TensorDesc> State::descs_of(std::span<const Id> values) const {
  std::vector<TensorDesc> descs;
  descs.reserve(values.size());
  for (const Id value : values) descs.push_back(tensors[value].desc);
  return descs;
}

bool State::is_sound(const Node& node) const try {
  const auto is_alike = [&](const TensorDesc& inferred, Id result) {
    return inferred.dtype == tensors[result].desc.dtype && inferred.shape == tensors[result].desc.shape;
  };
  return std::ranges::equal(node.infer(descs_of(node.inputs)), node.results, is_alike);
} catch (const Error& error) {
  if (error.code() == ErrorCode::out_of_memory) throw;
  return false;
}

Node copy_node(const Dims& shape) { return Node::of("broadcast_to", {}).with("shape", shape); }

}  // namespace tilewright::graph
