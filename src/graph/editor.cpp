#include "graph/editor.h"

#include <ranges>
#include <utility>

#include "graph/views.h"

namespace tilewright::graph {

Editor::Editor(State& graph, std::span<const Rule> rules)
    : graph_(graph), rules_(rules), facts_(graph.tensors.size()) {
  for (const Node& node : graph.nodes) {
    retain(node.inputs);
    if (!is_view(node)) largest_bytes_ = std::max(largest_bytes_, desc(node.results[0]).dense_bytes());
  }
  for (const GraphOutput& output : graph.outputs) ++facts_[output.value].uses;
}

void Editor::sweep(State& graph, std::span<const Rule> rules) {
  Editor editor(graph, rules);
  for (Node& node : graph.nodes) {
    for (Id& input : node.inputs) input = editor.current(input);
    editor.rewrite(std::move(node));
  }
  graph.nodes.clear();
  for (Entry& entry : editor.entries_) {
    if (!entry.is_removed) graph.nodes.push_back(std::move(entry.node));
  }
  for (GraphOutput& output : graph.outputs) output.value = editor.current(output.value);
}

void Editor::rewrite(Node node) {
  std::vector<Node> followers;
  while (node.op != nullptr && apply_one_rule(node)) {
    if (follower_) followers.push_back(*std::exchange(follower_, std::nullopt));
  }
  finish(std::move(node));
  for (Node& follower : std::views::reverse(followers)) {
    follower.inputs[0] = current(follower.inputs[0]);
    rewrite(std::move(follower));
  }
}

void Editor::finish(Node node) {
  if (node.op == nullptr) {
    Facts& gone = facts_[node.results[0]];
    gone.replacement = node.inputs[0];
    facts_[node.inputs[0]].uses += std::exchange(gone.uses, 0);
    return release(node.inputs);
  }
  const std::size_t number = entries_.size() + 1;
  for (const Id result : node.results) facts_[result].producer = number;
  const std::size_t previous_reader = std::exchange(facts_[node.inputs[0]].last_reader, number);
  entries_.push_back({std::move(node), previous_reader});
}

bool Editor::apply_one_rule(Node& node) {
  std::vector<Id> unused = node.inputs;
  const auto first_added = std::ssize(added_);
  const bool changed = std::ranges::any_of(rules_, [&](const Rule rule) { return rule(*this, node); });
  if (!changed && first_added == std::ssize(added_)) return false;
  retain(node.inputs);
  unused.insert(unused.end(), added_.begin() + first_added, added_.end());
  added_.resize(first_added);
  release(std::move(unused));
  return changed;
}

void Editor::retain(std::span<const Id> values) {
  for (const Id value : values) ++facts_[value].uses;
}

void Editor::release(std::vector<Id> values) {
  while (!values.empty()) {
    Facts& facts = facts_[values.back()];
    values.pop_back();
    if (--facts.uses > 0 || facts.producer == kNone) continue;
    Entry& entry = entries_[facts.producer - 1];
    if (std::ranges::any_of(entry.node.results, [&](Id result) { return uses(result) > 0; })) continue;
    entry.is_removed = true;
    values.insert(values.end(), entry.node.inputs.begin(), entry.node.inputs.end());
  }
}

const Node* Editor::producer(Id value) const {
  const std::size_t number = facts_[value].producer;
  return number != kNone ? &entries_[number - 1].node : nullptr;
}

const Node* Editor::producer(Id value, std::string_view op) const {
  const Node* const node = producer(value);
  return node != nullptr && node->is(op) ? node : nullptr;
}

const Node* Editor::producer_for(const Node& reader, Id value) const {
  const Node* const node = producer(value);
  const bool is_alone = std::cmp_equal(uses(value), std::ranges::count(reader.inputs, value));
  return node != nullptr && is_alone && node->results[0] == value ? node : nullptr;
}

std::vector<const Node*> Editor::recent_readers(Id value) const {
  // Without a limit, a value with thousands of readers would make a sweep quadratic.
  constexpr int kMostReaders = 8;
  std::vector<const Node*> readers;
  std::size_t number = facts_[value].last_reader;
  for (int seen = 0; seen < kMostReaders && number != kNone; ++seen) {
    const Entry& entry = entries_[number - 1];
    if (!entry.is_removed) readers.push_back(&entry.node);
    number = entry.previous_reader;
  }
  return readers;
}

Id Editor::add(Node node) {
  graph_.add_results(node);
  facts_.resize(graph_.tensors.size());
  const Id result = node.results[0];
  facts_[result].uses = 1;
  retain(node.inputs);
  rewrite(std::move(node));
  return added_.emplace_back(current(result));
}

Id Editor::reshape(Id value, const Dims& shape) {
  return shape == this->shape(value) ? value : add(Node::of("reshape", {value}).with("shape", shape));
}

Id Editor::transpose(Id value, const Dims& perm) {
  if (std::ranges::is_sorted(perm)) return value;
  if (const Node* const first = producer(value, "transpose"))
    return transpose(first->inputs[0], permuted(perm_of(*first, perm.size()), perm));
  return add(Node::of("transpose", {value}).with("perm", perm));
}

Id Editor::elementwise(const Expr& expr, std::vector<Id> operands, DType dtype) {
  return add(Node::of("elementwise", std::move(operands)).with("expr", expr).with("dtype", dtype));
}

void Editor::set_input(Node& node, std::string_view option, Id value) const {
  node.set_inputs(option, desc(value), {&value, 1});
}

bool Editor::replace(Node& node, Node other) {
  other.results = std::move(node.results);
  node = std::move(other);
  return true;
}

bool Editor::bypass(Node& node, Id value) { return replace(node, {nullptr, {value}}); }

bool Editor::split(Node& node, Node first, Node second) {
  graph_.add_results(first);
  facts_.resize(graph_.tensors.size());
  second.inputs[0] = first.results[0];
  second.results = std::move(node.results);
  retain(second.inputs);
  follower_ = std::move(second);
  node = std::move(first);
  return true;
}

bool Editor::absorb(Node& node, Id value, Node extended) {
  if (extended.results.size() == 1) return replace(node, std::move(extended));
  entries_[facts_[value].producer - 1].node = std::move(extended);
  return bypass(node, value);
}

}  // namespace tilewright::graph
