// A graph after its values have been laid out: planned operators, and the memory that each reads and writes.
#pragma once

#include "core/integers.h"
#include "graph/state.h"

namespace tilewright::graph {

/// A block of memory, which several values may share as views or as the parts of a concatenation.
struct Storage {
  enum class Kind : std::uint8_t {
    input,   ///< `index` is its number.
    output,  ///< Likewise.
    given,   ///< The data of the constant whose Id is `index`.
    folded,  ///< A result of Program::folded_steps[index].
    buffer,  ///< A part of the workspace.
  };

  Kind kind;
  std::size_t index = 0;
  int64_t bytes = 0;  ///< Of the last two kinds.

  bool is_constant() const { return kind == Kind::given || kind == Kind::folded; }
};

struct Address {
  std::size_t storage;
  int64_t offset = 0;  ///< In bytes.

  friend bool operator==(const Address&, const Address&) = default;
};

struct Step {
  Plan plan;
  std::vector<Address> operands;  ///< The plan's inputs, and then its outputs.
  const Node* node = nullptr;     ///< Null for a copy.

  std::span<const Address> inputs() const { return std::span(operands).first(plan.inputs().size()); }
  std::span<const Address> outputs() const { return std::span(operands).last(plan.outputs().size()); }
};

/// It refers to its graph's nodes.
struct Program {
  std::vector<Storage> storages;
  std::vector<Step> steps;
  std::vector<Step> folded_steps;  ///< They run on the host, and only if their results are not at hand.
};

struct LayoutOptions {
  PlanOptions steps;
  PlanOptions folded_steps;
  /// Only the CPU's preferences are known. Elsewhere, each operator gives the layout that it does by default.
  bool is_for_cpu;
};

/// Chooses where each value lies, and with which strides, and plans the nodes in their order. `outputs` describes
/// the graph's.
Program lay_out(const State& graph, std::span<const TensorDesc> outputs, const LayoutOptions& options);

}  // namespace tilewright::graph
