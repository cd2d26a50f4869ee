// A U-Net's peak of memory is where it joins a skip connection to its upsampled twin and convolves the two.
#include "core/dtype_kinds.h"
#include "graph/formulas.h"
#include "graph/passes.h"
#include "plan/signature.h"

namespace tilewright::graph {

// The convolution becomes the sum of one for each part. The skip connection can then be convolved and freed early,
// and the second convolution adds to the first in place, so two tensors are alive where there were three. This is
// done only to the graph's largest value, since elsewhere it would cost a step and save nothing.
bool split_convolutions(Editor& graph, Node& node) {
  // With fewer terms for each result, storing and reading the first sums costs more than a few percent.
  constexpr std::int64_t kLeastTerms = 128;
  const Node* const concat = node.is("conv") ? graph.producer_for(node, node.inputs[0]) : nullptr;
  if (concat == nullptr || !concat->is("concat") || concat->inputs.size() != 2 || node.has("epilogue") ||
      node.is_channels_last() || node.option_or<std::int64_t>("groups", 1) != 1 ||
      node.option_or<std::string>("precision", "full") != "full")
    return false;
  const TensorDesc& joined = graph.desc(node.inputs[0]);
  const Id weight = node.inputs[kWeightInput];
  const Dims& filters = graph.shape(weight);
  const std::int64_t first_channels = graph.shape(concat->inputs[0])[1];
  const std::int64_t fewer = std::min(first_channels, filters[1] - first_channels);
  if (joined.dtype != sum_dtype(joined.dtype) || joined.dense_bytes() < graph.largest_bytes() || filters[0] < 1 ||
      fewer < filters[0] || graph.desc(weight).elements() / filters[0] / filters[1] * fewer < kLeastTerms)
    return false;

  const auto reading = [&](std::size_t part) {
    Node conv = node;
    const Node slice =
        Node::of("slice", {weight}).with("axis", 1).with(part == 0 ? "stop" : "start", first_channels);
    conv.inputs[0] = concat->inputs[part];
    conv.inputs[kWeightInput] = graph.add(slice);
    conv.option("activation") = conv.option("slope") = OptionValue();
    return conv;
  };
  const std::size_t later = graph.comes_after(concat->inputs[1], concat->inputs[0]) ? 1 : 0;
  const Id sums = graph.add(reading(1 - later));
  Node rest = reading(later);
  rest.set_inputs("bias", {}, {});
  rest.set_inputs("epilogue", Epilogue{activation_of(node)(Expr() + Expr::operand(1)), {graph.desc(sums)}},
                  {&sums, 1});
  return Editor::replace(node, std::move(rest));
}

}  // namespace tilewright::graph
