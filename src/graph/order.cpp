#include "graph/order.h"

#include <numeric>
#include <ranges>

#include "graph/views.h"

namespace tilewright::graph {
namespace {

using Order = std::vector<std::size_t>;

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
  double alive = 0;
  double peak = 0;
  for (std::size_t time = 0; time < order.size(); ++time) {
    const Node& node = graph.nodes[order[time]];
    for (const Id result : node.results) {
      if (node.is_folded || owners[result] != result) continue;
      const auto bytes = static_cast<double>(graph.tensors[result].desc.dense_bytes());
      alive += bytes;
      freed[std::max(last_reads[result], time)] += bytes;
    }
    peak = std::max(peak, alive);
    alive -= freed[time];
  }
  return peak;
}

/// Each node comes as late as it can, and its inputs in the program's order. Nodes that no output needs come last.
Order depth_first(const State& graph) {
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
      std::sort(pending.begin() + first, pending.end(), std::greater{});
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
  Order given(graph.nodes.size());
  std::iota(given.begin(), given.end(), 0);
  const Order other = depth_first(graph);
  if (peak_of(graph, other) >= peak_of(graph, given)) return;
  std::vector<Node> nodes;
  nodes.reserve(other.size());
  for (const std::size_t index : other) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace tilewright::graph
