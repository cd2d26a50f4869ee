// Which memory, and which order of axes in it, suits a value's producer and its readers on the CPU.
#pragma once

#include "graph/state.h"

namespace tilewright::graph {

bool is_convolution(const Node& node);
/// For an operator that has the option `layout`.
std::size_t channel_axis(const Node& node, std::size_t rank);

/// Whether its result may be the very memory of its first input.
bool works_in_place(const Node& node);

/// Of the axes that are longer than 1, the one with the shortest stride; or else the rank.
std::size_t innermost_axis(const TensorDesc& desc);

/// The layout in which a convolution is fastest, if the node is one. Its result then decides the layout of the
/// norms, pools and formulas that follow, since those keep the order of their input.
std::optional<TensorDesc> convolution_layout(const Node& node, const TensorDesc& result);

/// Whether a node that would write `preferred` can write `wanted` for no more than a copy would cost.
bool can_write(const Node& node, const TensorDesc& preferred, const TensorDesc& wanted);

/// For each value, the layout that it gets unless a view or a concatenation that follows asks for another.
std::vector<TensorDesc> likely_layouts(const State& graph);

/// What the nodes that read a value ask of its layout.
class Readers {
 public:
  explicit Readers(const State& graph);

  /// A node is there once for each of its inputs that is the value.
  std::span<const Node* const> of(Id value) const { return readers_[value]; }

  /// A dense layout in which fewer of the reshapes that follow need a copy than in the given one, if any.
  std::optional<TensorDesc> better_for_views(Id value, const TensorDesc& given) const;
  /// For a value that has to be copied anyway: channels last if it leads to a convolution, or else row-major.
  TensorDesc best_for_copy(Id value) const;

 private:
  int copies_after(Id value, const TensorDesc& desc, int depth) const;
  std::optional<TensorDesc> row_major_at_reshape(Id value, int depth) const;

  const State& graph_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<std::optional<std::size_t>> channel_axes_;
};

}  // namespace tilewright::graph
