#include "graph/passes.h"

namespace tilewright::graph {
namespace {

bool is_zero(const Scalar& scalar) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Scalar::Bytes>) {
          return std::ranges::count(value, std::byte{0}) == std::ssize(value);
        } else {
          return value == T{};
        }
      },
      scalar.value());
}

Margins one_per_axis(Margins margins, std::size_t axes) {
  if (margins.size() == 1) margins = Margins(axes, margins[0]);
  return margins;
}

/// The convolution with the pad's zeros in its padding, if that is all that the pad does.
std::optional<Node> without_pad(Node conv, const Node& pad, std::size_t rank) {
  const Padding padding = conv.option_or("padding", Padding{});
  if (padding.is_same() || pad.option_or<std::string>("mode", "constant") != "constant" ||
      !is_zero(pad.option_or("value", Scalar{})))
    return std::nullopt;
  const Margins pads = one_per_axis(pad.option_or("pads", Margins{}), rank);
  const bool channels_last = conv.is_channels_last();
  if (pads[0] != Margin{} || pads[channels_last ? rank - 1 : 1] != Margin{}) return std::nullopt;

  Margins margins = one_per_axis(padding.margins(), rank - 2);
  for (std::size_t axis = 0; axis < margins.size(); ++axis) {
    const Margin& more = pads[axis + (channels_last ? 1 : 2)];
    if (more.before < 0 || more.after < 0) return std::nullopt;
    margins[axis] = {margins[axis].before + more.before, margins[axis].after + more.after};
  }
  conv.option("padding") = Padding(std::move(margins));
  conv.inputs[0] = pad.inputs[0];
  return conv;
}

}  // namespace

bool fold_pads(Editor& graph, Node& node) {
  const Node* const pad = graph.producer(node.inputs[0], "pad");
  if (pad == nullptr || !(node.is("conv") || node.is("conv_weight_grad"))) return false;
  std::optional<Node> folded = without_pad(node, *pad, graph.shape(node.inputs[0]).size());
  return folded && graph.state().is_sound(*folded) && Editor::replace(node, std::move(*folded));
}

}  // namespace tilewright::graph
