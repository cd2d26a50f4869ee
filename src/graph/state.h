// What a Graph holds, for its passes and its planner.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tilewright/catalog.h"

namespace tilewright::graph {

/// An index into State::tensors.
using Id = std::size_t;

struct Tensor {
  /// Only the strides of an input or of a constant with data bind the planner. The others are what Graph::desc
  /// tells.
  TensorDesc desc;
  std::uint64_t serial = 0;                 ///< Unique in the process, to tell one graph's values from another's.
  std::string name{};                       ///< Only an input has one.
  std::shared_ptr<const std::byte> data{};  ///< Of a constant that the caller gave.
  std::uint64_t data_serial = 0;            ///< The same in all the graphs that share the data.
  /// The memory that its data takes, if it is a constant or follows from constants and is worth keeping.
  std::optional<std::int64_t> constant_bytes{};

  bool is_constant() const { return constant_bytes.has_value(); }
};

struct Node {
  const Operator* op = nullptr;
  std::vector<Id> inputs{};            ///< As its plan takes them: the optional ones last.
  std::vector<OptionValue> options{};  ///< One for each of the operator's.
  std::vector<Id> results{};
  bool is_folded = false;  ///< Whether it runs once, while the graph is planned.
  bool holds_weight = false;
  /// The input along which cross_views has moved a formula. It goes on only that way, or it might go to and fro.
  std::optional<std::size_t> crossed_input{};

  /// A node of the catalog or of views.h, with its required inputs and no options yet.
  static Node of(std::string_view op, std::vector<Id> inputs);

  /// The same inputs, options and results for another operator, which must take all of those options.
  Node as(const Operator& other) const;

  bool is(std::string_view name) const { return op->name == name; }
  bool takes(std::string_view option) const;
  bool has(std::string_view option) const;

  /// The operator must take it. For an optional input, use set_inputs.
  OptionValue& option(std::string_view name) { return options.at(index_of(name)); }
  Node&& with(std::string_view name, OptionValue value) && {
    option(name) = std::move(value);
    return std::move(*this);
  }
  template <class T>
  T option_or(std::string_view name, const T& otherwise) const {
    const T* const value = takes(name) ? std::get_if<T>(&options[index_of(name)]) : nullptr;
    return value != nullptr ? *value : otherwise;
  }
  bool has_activation() const { return option_or<std::string>("activation", "none") != "none"; }
  /// Whether nothing follows its own work: neither an activation nor an epilogue.
  bool is_plain() const { return !has_activation() && !has("epilogue"); }
  bool is_channels_last() const { return option_or<std::string>("layout", "") == "channels_last"; }

  /// The values of an optional input, or an epilogue's further operands.
  std::span<const Id> inputs_of(std::string_view option) const;
  /// Puts values in the place of those.
  void set_inputs(std::string_view option, OptionValue described, std::span<const Id> values);

  /// Checks the arguments, from the descriptions of all its inputs.
  std::vector<TensorDesc> infer(std::span<const TensorDesc> descs) const;
  /// Not for a view.
  Plan plan(std::span<const TensorDesc> descs, const PlanOptions& how) const;
  /// The strategy that such a plan would take on the CPU, given the strides of all the results.
  std::string_view strategy(std::span<const TensorDesc> descs, std::span<const Dims> result_strides,
                            const PlanOptions& how, const Target& target) const;

 private:
  std::size_t index_of(std::string_view option) const;
};

struct GraphOutput {
  Id value;
  Dims strides;
};

struct State {
  std::deque<Tensor> tensors;  ///< A reference to one stays good while others are added.
  std::vector<Node> nodes;     ///< Each comes after those whose results it reads.
  std::vector<Id> inputs;
  std::vector<GraphOutput> outputs;
  std::unordered_set<std::string> input_names;

  Id add_tensor(const TensorDesc& desc);
  /// Checks a new node's arguments, and gives it its results.
  void add_results(Node& node);

  std::vector<TensorDesc> descs_of(std::span<const Id> values) const;
  /// Whether the operator takes the node's arguments, and gives its results' types and shapes.
  bool is_sound(const Node& node) const;
};

/// A number that no other call in this process gives.
std::uint64_t next_serial();

/// A node that copies a tensor of that shape, once it is given an input.
Node copy_node(const Dims& shape);

}  // namespace tilewright::graph
