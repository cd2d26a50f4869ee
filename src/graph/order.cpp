#include "graph/order.h"

#include <numeric>
#include <ranges>

#include "graph/preferences.h"
#include "graph/views.h"

namespace tilewright::graph {
namespace {

using Order = std::vector<std::size_t>;

/// The input that the node's result can usually overwrite, if nothing reads it afterwards.
std::optional<Id> overwritable_input(const Node& node) {
  if (works_in_place(node)) return node.inputs[0];
  const std::span<const Id> operands = is_convolution(node) ? node.inputs_of("epilogue") : std::span<const Id>();
  return operands.empty() ? std::nullopt : std::optional(operands.back());
}

/// The most bytes that the results of nodes take at once. A view counts as part of what it views.
double peak_of(const State& graph, const Order& order) {
  std::vector<Id> owners(graph.tensors.size());
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<std::size_t> last_reads(owners.size());
  for (std::size_t time = 0; time < order.size(); ++time) {
    const Node& node = graph.nodes[order[time]];
    if (is_view(node)) owners[node.results[0]] = owners[node.inputs[0]];
    for (const Id input : node.inputs) last_reads[owners[input]] = time;
  }
  for (const GraphOutput& output : graph.outputs) last_reads[owners[output.value]] = order.size();

  std::vector<double> freed(order.size() + 1);
  std::vector<bool> is_result(owners.size());
  const auto bytes_of = [&](Id value) { return static_cast<double>(graph.tensors[value].desc.dense_bytes()); };
  double alive = 0;
  double peak = 0;
  for (std::size_t time = 0; time < order.size(); ++time) {
    const Node& node = graph.nodes[order[time]];
    for (const Id result : node.results) {
      if (node.is_folded || owners[result] != result) continue;
      is_result[result] = true;
      alive += bytes_of(result);
      freed[std::max(last_reads[result], time)] += bytes_of(result);
    }
    const std::optional<Id> input = overwritable_input(node);
    const bool is_in_place = input && is_result[*input] && last_reads[*input] == time;
    peak = std::max(peak, alive - (is_in_place ? std::min(bytes_of(*input), bytes_of(node.results[0])) : 0));
    alive -= freed[time];
  }
  return peak;
}

/// Each node comes as late as it can, and its inputs in the program's order or against it. Nodes that no output
/// needs come last.
Order depth_first(const State& graph, bool reverses_inputs) {
  const std::size_t none = graph.nodes.size();
  std::vector<std::size_t> producers(graph.tensors.size(), none);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const Id result : graph.nodes[index].results) producers[result] = index;
  }
  Order pending(graph.nodes.size());
  std::iota(pending.rbegin(), pending.rend(), 0);
  for (const GraphOutput& output : std::views::reverse(graph.outputs)) pending.push_back(producers[output.value]);

  enum class Visit : std::uint8_t { not_yet, open, done };
  std::vector<Visit> visits(graph.nodes.size(), Visit::not_yet);
  visits.push_back(Visit::done);
  Order order;
  while (!pending.empty()) {
    const std::size_t index = pending.back();
    if (visits[index] == Visit::not_yet) {
      visits[index] = Visit::open;
      const auto first = std::ssize(pending);
      for (const Id input : graph.nodes[index].inputs) pending.push_back(producers[input]);
      std::sort(pending.begin() + first, pending.end());
      if (!reverses_inputs) std::reverse(pending.begin() + first, pending.end());
      continue;
    }
    if (visits[index] == Visit::open) order.push_back(index);
    visits[index] = Visit::done;
    pending.pop_back();
  }
  return order;
}

}  // namespace

void order_for_low_peak(State& graph) {
  Order best(graph.nodes.size());
  std::iota(best.begin(), best.end(), 0);
  double least = peak_of(graph, best);
  for (const bool reverses_inputs : {false, true}) {
    Order other = depth_first(graph, reverses_inputs);
    const double peak = peak_of(graph, other);
    // The program's own order tends to use a value while it is in cache, which a small saving is not worth losing.
    constexpr double kWorthwhile = 0.95;
    if (peak >= kWorthwhile * least) continue;
    best = std::move(other);
    least = peak;
  }
  std::vector<Node> nodes;
  nodes.reserve(best.size());
  for (const std::size_t index : best) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace tilewright::graph
