// One sweep of rewrites over a graph's nodes, in their order. It keeps each value's producer and its number of uses
// at hand, so a sweep takes time in proportion to the nodes.
#pragma once

#include "graph/state.h"

namespace tilewright::graph {

class Editor;

/// Looks at one node, whose inputs have been rewritten already, and returns whether it has changed the node. It may
/// put any other node in its place that has the same results, and may add nodes for that to read. Nodes that no
/// longer have a use are then removed.
using Rule = bool (*)(Editor& graph, Node& node);

class Editor {
 public:
  /// Applies the rules to each node, and to each that they add, until none of them changes it.
  static void sweep(State& graph, std::span<const Rule> rules);

  const State& state() const { return graph_; }
  const Tensor& tensor(Id value) const { return graph_.tensors[value]; }
  const TensorDesc& desc(Id value) const { return tensor(value).desc; }
  const Dims& shape(Id value) const { return desc(value).shape; }
  bool is_constant(Id value) const { return tensor(value).is_constant(); }

  /// The most bytes that a node's result had when the sweep began.
  std::int64_t largest_bytes() const { return largest_bytes_; }

  /// By nodes and as an output.
  std::size_t uses(Id value) const { return facts_[value].uses; }
  /// Null for an input or a constant with data.
  const Node* producer(Id value) const;
  /// Null also if it is another operator.
  const Node* producer(Id value, std::string_view op) const;
  /// The producer of a value that is its first result, if `reader` alone reads the value.
  const Node* producer_for(const Node& reader, Id value) const;
  /// Whether the first value is computed after the second.
  bool comes_after(Id value, Id other) const { return facts_[value].producer > facts_[other].producer; }
  /// The latest few of the nodes before this one whose first input is that value.
  std::vector<const Node*> recent_readers(Id value) const;

  /// Adds a node before the one at hand, and returns its first result.
  Id add(Node node);
  Id reshape(Id value, const Dims& shape);
  Id transpose(Id value, const Dims& perm);
  Id elementwise(const Expr& expr, std::vector<Id> operands, DType dtype);
  void set_input(Node& node, std::string_view option, Id value) const;

  // The ways for a rule to end. They return true, for the rule to return.

  /// Puts `other` in the place of `node`, which must have one result.
  static bool replace(Node& node, Node other);
  /// Removes `node`, whose readers will read a value of the same type and shape instead.
  static bool bypass(Node& node, Id value);
  /// Puts `extended`, a changed copy of the producer of `value`, in the place of both that and `node`. If the
  /// producer has several results, it keeps its own place, and so must not have gained an input.
  bool absorb(Node& node, Id value, Node extended);
  /// Puts `first` in the place of `node`, followed by `second`, whose first input becomes the result of `first`.
  /// Unlike with `add`, the rules see `first` only when the nodes that `node` alone read have gone.
  bool split(Node& node, Node first, Node second);

 private:
  static constexpr std::size_t kNone = 0;

  struct Facts {
    std::size_t uses = 0;
    std::size_t producer = kNone;  ///< Counts the entries from 1, as the next one does.
    std::size_t last_reader = kNone;
    std::optional<Id> replacement{};
  };

  struct Entry {
    Node node;
    std::size_t previous_reader = kNone;  ///< Of its first input.
    bool is_removed = false;
  };

  Editor(State& graph, std::span<const Rule> rules);

  Id current(Id value) const { return facts_[value].replacement.value_or(value); }
  /// The node's inputs must have been counted as used.
  void rewrite(Node node);
  void finish(Node node);
  bool apply_one_rule(Node& node);
  void retain(std::span<const Id> values);
  void release(std::vector<Id> values);

  State& graph_;
  std::span<const Rule> rules_;
  std::vector<Facts> facts_;
  std::int64_t largest_bytes_ = 0;
  std::deque<Entry> entries_;     ///< The nodes that are done.
  std::optional<Node> follower_;  ///< What `split` leaves to come after the node at hand.
  std::vector<Id> added_;         ///< The results of `add`, which count as used until the rule that asked returns.
};

}  // namespace tilewright::graph
