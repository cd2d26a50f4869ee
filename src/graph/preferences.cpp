#include "graph/preferences.h"

#include <ranges>

#include "core/layout.h"
#include "graph/views.h"

namespace tilewright::graph {
namespace {

// Models seldom have more views in a row, and the limit keeps planning linear.
constexpr int kMostViews = 4;

bool is_elementwise(const Node& node) { return node.is("elementwise") || node.is("activate") || node.is("cast"); }

/// Row-major, but for that axis.
TensorDesc with_innermost(const TensorDesc& like, std::size_t innermost) {
  Dims perm;
  for (std::size_t axis = 0; axis < like.rank(); ++axis) {
    if (axis != innermost) perm.push_back(static_cast<int64_t>(axis));
  }
  perm.push_back(static_cast<int64_t>(innermost));
  TensorDesc desc = like;
  desc.strides = permuted(row_major_strides(permuted(like.shape, perm)), inverse_of(perm));
  return desc;
}

}  // namespace

bool is_convolution(const Node& node) { return node.is("conv") || node.is("conv_transpose"); }

std::size_t channel_axis(const Node& node, std::size_t rank) { return node.is_channels_last() ? rank - 1 : 1; }

bool works_in_place(const Node& node) {
  return node.is("elementwise") || node.is("activate") || node.is("softmax") || node.is("group_norm") ||
         node.is("layer_norm") || node.is("rms_norm") || node.is("batch_norm");
}

std::size_t innermost_axis(const TensorDesc& desc) {
  std::size_t best = desc.rank();
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
    if (desc.shape[axis] > 1 &&
        (best == desc.rank() || std::abs(desc.strides[axis]) < std::abs(desc.strides[best])))
      best = axis;
  }
  return best;
}

std::optional<TensorDesc> convolution_layout(const Node& node, const TensorDesc& result) {
  // Fewer channels would leave half of an AVX-512 vector empty, and the kernels then put positions in the lanes.
  constexpr int64_t kLeastChannels = 8;
  if (!is_convolution(node)) return std::nullopt;
  const std::size_t axis = channel_axis(node, result.rank());
  return result.shape[axis] >= kLeastChannels ? std::optional(with_innermost(result, axis)) : std::nullopt;
}

bool can_write(const Node& node, const TensorDesc& preferred, const TensorDesc& wanted) {
  // These transpose a tile at a time, in the cache.
  return is_convolution(node) || is_elementwise(node) || node.is("concat") ||
         innermost_axis(preferred) == innermost_axis(wanted);
}

std::vector<TensorDesc> likely_layouts(const State& graph) {
  std::vector<TensorDesc> layouts;
  layouts.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) layouts.push_back(tensor.desc);
  for (const Node& node : graph.nodes) {
    TensorDesc& result = layouts[node.results[0]];
    if (const std::optional<TensorDesc> fastest = convolution_layout(node, result)) {
      result = *fastest;
    } else if (is_view(node)) {
      if (const auto viewed = view_of(node, {layouts[node.inputs[0]]}, result.shape)) result = viewed->desc;
    } else {
      std::vector<TensorDesc> inputs;
      inputs.reserve(node.inputs.size());
      for (const Id input : node.inputs) inputs.push_back(layouts[input]);
      result = node.infer(inputs)[0];
    }
  }
  for (const GraphOutput& output : graph.outputs) {
    const Tensor& tensor = graph.tensors[output.value];
    if (tensor.name.empty() && !tensor.data) layouts[output.value].strides = output.strides;
  }
  return layouts;
}

Readers::Readers(const State& graph)
    : graph_(graph), readers_(graph.tensors.size()), channel_axes_(graph.tensors.size()) {
  for (const Node& node : graph.nodes) {
    for (const Id input : node.inputs) readers_[input].push_back(&node);
  }
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const std::size_t rank = graph.tensors[node.results[0]].desc.rank();
    const std::optional<std::size_t> axis = channel_axes_[node.results[0]];
    if (is_convolution(node)) {
      channel_axes_[node.inputs[0]] = channel_axis(node, rank);
    } else if (axis && is_transposition(node)) {
      channel_axes_[node.inputs[0]] = perm_of(node, rank)[*axis];
    } else if (axis && (is_elementwise(node) || node.takes("layout") || node.is("pad") || node.is("concat") ||
                        node.is("slice"))) {
      for (const Id input : node.inputs) {
        if (graph.tensors[input].desc.rank() == rank) channel_axes_[input] = axis;
      }
    }
  }
}

int Readers::copies_after(Id value, const TensorDesc& desc, int depth) const {
  int copies = 0;
  for (const Node* const reader : of(value)) {
    if (depth == kMostViews || !is_view(*reader)) continue;
    const Id result = reader->results[0];
    const std::optional<Viewed> viewed = view_of(*reader, {desc}, graph_.tensors[result].desc.shape);
    copies += viewed ? copies_after(result, viewed->desc, depth + 1) : 1;
  }
  return copies;
}

std::optional<TensorDesc> Readers::row_major_at_reshape(Id value, int depth) const {
  const TensorDesc& desc = graph_.tensors[value].desc;
  for (const Node* const reader : of(value)) {
    if (reader->is("reshape")) return dense_like(desc, desc.shape);
    if (depth == kMostViews || !is_transposition(*reader)) continue;
    if (const std::optional<TensorDesc> after = row_major_at_reshape(reader->results[0], depth + 1))
      return source_of(*reader, *after, desc.shape);
  }
  return std::nullopt;
}

std::optional<TensorDesc> Readers::better_for_views(Id value, const TensorDesc& given) const {
  const int copies = copies_after(value, given, 0);
  const std::optional<TensorDesc> other = copies > 0 ? row_major_at_reshape(value, 0) : std::nullopt;
  return other && copies_after(value, *other, 0) < copies ? other : std::nullopt;
}

TensorDesc Readers::best_for_copy(Id value) const {
  const TensorDesc& desc = graph_.tensors[value].desc;
  const std::optional<std::size_t> axis = channel_axes_[value];
  return axis ? with_innermost(desc, *axis) : dense_like(desc, desc.shape);
}

}  // namespace tilewright::graph
