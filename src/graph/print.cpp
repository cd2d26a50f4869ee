#include "core/fail.h"
#include "core/layout.h"
#include "graph/state.h"
#include "tilewright/graph.h"

namespace tilewright {

std::string to_string(const Graph& graph) {
  const graph::State& state = graph.state();
  const auto name = [&](graph::Id id) {
    return state.tensors[id].name.empty() ? concat("%", id) : state.tensors[id].name;
  };
  // The planner chooses the strides of a node's results.
  const auto desc = [&](graph::Id id) { return dense_like(state.tensors[id].desc, state.tensors[id].desc.shape); };
  std::string text;
  for (graph::Id id = 0; id < state.tensors.size(); ++id) {
    const graph::Tensor& tensor = state.tensors[id];
    if (!tensor.name.empty() || tensor.data)
      text += concat(name(id), tensor.data ? " = constant -> " : " = input -> ", tensor.desc, "\n");
  }
  for (const graph::Node& node : state.nodes) {
    std::size_t next = node.inputs.size();
    for (const OptionValue& option : node.options) next -= inputs_in(option).size();
    std::string arguments = join(std::span(node.inputs).first(next), name);
    for (std::size_t i = 0; i < node.options.size(); ++i) {
      std::string value = std::holds_alternative<TensorDesc>(node.options[i]) ? "" : option_text(node.options[i]);
      for (std::size_t left = inputs_in(node.options[i]).size(); left > 0; --left)
        value += concat(value.empty() ? "" : " with ", name(node.inputs[next++]));
      if (!value.empty()) arguments += concat(", ", node.op->options[i].name, "=", value);
    }
    text += concat(join(node.results, name), " = ", node.op->name, "(", arguments, ")",
                   node.is_folded ? " while planning" : "", node.holds_weight ? " with a packed weight" : "",
                   " -> ", join(node.results, desc), "\n");
  }
  return concat(text, "return ",
                join(state.outputs, [&](const graph::GraphOutput& output) { return name(output.value); }), "\n");
}

}  // namespace tilewright
