// What a Graph holds, for its passes and its planner.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "tilewright/catalog.h"

namespace tilewright::graph {

/// An index into State::tensors.
using Id = std::size_t;

struct Tensor {
  /// It never changes, so no pass alters the strides that a node reads or writes.
  TensorDesc desc;
  std::uint64_t serial = 0;  ///< Unique in the process, to tell one graph's values from another's.
  std::string name{};        ///< Only an input has one.
  std::shared_ptr<const std::byte> constant{};
};

struct Node {
  const Operator* op = nullptr;
  std::vector<Id> inputs{};            ///< As its plan takes them: the optional ones last.
  std::vector<OptionValue> options{};  ///< One for each of the operator's.
  std::vector<Id> results{};
  bool holds_weight = false;

  bool is(std::string_view name) const { return op->name == name; }
  /// The operator must have it.
  OptionValue& option(std::string_view name);

  template <class T>
  T option_or(std::string_view name, const T& otherwise) const {
    const auto found = std::ranges::find(op->options, name, &OptionInfo::name);
    const T* const value =
        found == op->options.end() ? nullptr : std::get_if<T>(&options[found - op->options.begin()]);
    return value != nullptr ? *value : otherwise;
  }
  bool has(std::string_view name) const;
  bool is_channels_last() const { return option_or<std::string>("layout", "") == "channels_last"; }
};

struct State {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;  ///< Each comes after those whose results it reads.
  std::vector<Id> inputs;
  std::vector<Id> outputs;

  Id add_tensor(const TensorDesc& desc);

  /// Null for an input or a constant.
  Node* producer(Id tensor);
  /// By nodes and as outputs.
  std::size_t uses(Id tensor) const;
  void replace_uses(Id tensor, Id by);

  /// Checks the node's arguments, and describes the results that it would have.
  std::vector<TensorDesc> infer(const Node& node, std::span<const Dims> output_strides = {}) const;
  /// Whether the operator takes the node's arguments, and gives its results.
  bool is_sound(const Node& node) const;
};

/// From the descriptions of all its inputs.
Plan plan_node(const Node& node, const std::vector<TensorDesc>& inputs, const PlanOptions& how);

/// The node that only graphs have.
const Operator& permute_operator();

/// A node that copies a tensor of that shape, once it is given an input and a result.
Node copy_node(const Dims& shape);

}  // namespace tilewright::graph
