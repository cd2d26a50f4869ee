// Operators joined into a graph, which is rewritten to do less and then planned as one:
//
//   Graph graph;
//   const Graph::Value x = graph.input({DType::f32, {1, 8, 32, 32}});
//   const Graph::Value y = graph.add("conv", {x, graph.constant(weight)}, {{"padding", 1}});
//   graph.output(graph.add("relu", {y}));
//   plan_graph(graph).run({image}, {result});
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tilewright/catalog.h"

namespace tilewright {

namespace graph {
struct State;
}

struct GraphOptions {
  /// Some of graph_passes(), in the order to run them. By default, all.
  std::optional<std::vector<std::string>> passes{};
  /// Folds constants and packs weights while the graph is planned. By default, the library's pool.
  Executor* executor = nullptr;
};

/// Data that several graphs may hold, such as those of one model at several shapes. Their plans then share what is
/// folded and packed from it, for as long as one of them lives. Immutable and cheap to copy.
class Constant {
 public:
  static Constant copy_of(const TensorView& data);
  /// The data must not change, and `owner` must keep it alive.
  static Constant borrow(const TensorView& data, std::shared_ptr<const void> owner);

  const TensorDesc& desc() const noexcept { return desc_; }

 private:
  friend class Graph;
  Constant(const TensorDesc& desc, std::shared_ptr<const std::byte> data);

  TensorDesc desc_;
  std::shared_ptr<const std::byte> data_;
  std::uint64_t serial_;
};

/// Shapes are inferred, and arguments checked, as each node is added. A call that throws changes nothing.
class Graph {
 public:
  /// A tensor of one graph, and of the copies made of it afterwards.
  class Value {
   public:
    friend bool operator==(const Value&, const Value&) = default;

   private:
    friend class Graph;
    Value(std::size_t index, std::uint64_t serial) : index_(index), serial_(serial) {}
    std::size_t index_;
    std::uint64_t serial_;
  };

  /// One of an operator's options, as the catalog names it. An integer also does for a list, a Padding or a Scalar,
  /// and text for an Expr.
  struct Option {
    Option(std::string_view key, OptionValue given) : name(key), value(std::move(given)) {}
    Option(std::string_view key, std::floating_point auto number) : Option(key, Scalar(double{number})) {}
    /// For an optional input, such as a bias.
    Option(std::string_view key, Value tensor) : name(key), value(tensor) {}

    /// For an epilogue with further operands.
    Option(std::string_view key, Expr expr, std::vector<Value> further)
        : name(key), value(OptionValue(std::move(expr))), operands(std::move(further)) {}

    std::string name;
    std::variant<OptionValue, Value> value;
    std::vector<Value> operands{};
  };

  Graph();
  // No move operations, so that a Graph is never without its state.
  Graph(const Graph& other);
  Graph& operator=(const Graph& other);
  ~Graph();

  /// The plan takes the inputs in the order in which they were added. By default they are named x0, x1 and so on.
  Value input(const TensorDesc& desc, std::string_view name = {});
  /// Keeps a copy.
  Value constant(const TensorView& data);
  Value constant(const Constant& data);

  /// Adds one of operators(), and returns its first result. Graphs have five more:
  ///
  ///     relu, silu   Short for "activate".
  ///     permute      Caffe's transposition, whose option is `order` or `perm`.
  ///     reshape      The same elements in row-major order, in another `shape`. One length may be -1.
  ///     slice        Python's slice along an `axis`, from `start` to `stop` by `step`.
  Value add(std::string_view op, const std::vector<Value>& inputs, const std::vector<Option>& options = {});
  /// The same, with all its results.
  std::vector<Value> add_all(std::string_view op, const std::vector<Value>& inputs,
                             const std::vector<Option>& options = {});

  /// The plan gives the outputs in the order of these calls. By default an output has the strides of its value.
  void output(Value value, const std::optional<Dims>& strides = {});

  /// The strides are those that the operator gives by default. Unless the value is an input or an output, the plan
  /// may choose others.
  TensorDesc desc(Value value) const;
  std::vector<std::string> input_names() const;

  /// After the passes. Its outputs are described as before. Folding may change a float's rounding, within the
  /// promised accuracy.
  Graph optimized(const GraphOptions& options = {}) const;

  /// For the library's own use.
  const graph::State& state() const noexcept { return *state_; }

 private:
  std::size_t index_of(std::string_view op, Value value) const;
  Value value_at(std::size_t index) const;

  std::unique_ptr<graph::State> state_;
};

/// In their default order. Later releases may have more.
std::vector<std::string_view> graph_passes();

/// A line for each node, as text for people.
std::string to_string(const Graph& graph);

/// Runs the passes, orders the nodes, lays their values out and plans them. Those values share the workspace, by
/// their lifetimes. The plan keeps the constants that it needs, and is not cached. It has no strategy to force.
Plan plan_graph(const Graph& graph, const GraphOptions& options = {}, const PlanOptions& how = {});

}  // namespace tilewright
