// The nodes that only rearrange a tensor: transpositions, broadcasts, reshapes and slices. The planner turns them
// into strides and offsets wherever it can.
#pragma once

#include "core/integers.h"
#include "graph/state.h"

namespace tilewright::graph {

/// The three that only graphs have, which are never planned; null for any other name.
const Operator* find_view_operator(std::string_view name);
/// For a node of one of those three.
TensorDesc infer_view(const Node& node, const TensorDesc& x);

bool is_transposition(const Node& node);
bool is_broadcast(const Node& node);
bool is_view(const Node& node);

/// Of a transposition of that many axes, without negative entries.
Dims perm_of(const Node& transposition, std::size_t rank);
Dims inverse_of(const Dims& perm);
Dims permuted(const Dims& dims, const Dims& perm);

/// A stack of matrices' shape, with the leading axes of another one.
Dims with_batch_of(const Dims& other, const Dims& shape);

/// A tensor that lies in some block of memory.
struct Viewed {
  TensorDesc desc;
  int64_t offset = 0;  ///< In bytes.
};

/// The same memory in another shape, if strides can express that.
std::optional<TensorDesc> reshaped(const TensorDesc& x, const Dims& shape);

/// An operand is broadcast to the shape `from`, which is then reshaped. This is the shape that the operand needs to
/// be broadcast to `to` instead; or nothing, if its repeats do not follow the new axes.
std::optional<Dims> reshaped_operand(const Dims& operand, const Dims& from, const Dims& to);

/// The node's result, which has that shape, as a view of x. Only a reshape can fail to be one.
std::optional<Viewed> view_of(const Node& node, const Viewed& x, const Dims& shape);

/// The other way round: how x, which has that shape, must lie for the result to lie as given. A slice and a
/// broadcast have no such inverse.
std::optional<TensorDesc> source_of(const Node& node, const TensorDesc& result, const Dims& shape);

}  // namespace tilewright::graph
