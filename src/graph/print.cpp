#include "core/fail.h"
#include "graph/state.h"
#include "tilewright/graph.h"

namespace tilewright {
namespace {

struct OptionText {
  std::string operator()(std::monostate) const { return {}; }
  std::string operator()(const TensorDesc&) const { return {}; }
  std::string operator()(bool flag) const { return flag ? "true" : "false"; }
  std::string operator()(const Scalar& scalar) const { return to_string(scalar); }
  std::string operator()(const Margins& margins) const { return to_string(margins); }
  std::string operator()(const Padding& padding) const {
    return padding.is_same() ? "same" : to_string(padding.margins());
  }
  std::string operator()(const std::vector<Output>& outputs) const {
    return concat("[", join(outputs, [](const Output& output) { return to_string(output); }), "]");
  }
  std::string operator()(const auto& other) const { return concat(other); }
};

}  // namespace

std::string to_string(const Graph& graph) {
  const graph::State& state = graph.state();
  const auto name = [&](graph::Id id) {
    return state.tensors[id].name.empty() ? concat("%", id) : state.tensors[id].name;
  };
  const auto desc = [&](graph::Id id) { return state.tensors[id].desc; };
  std::string text;
  for (graph::Id id = 0; id < state.tensors.size(); ++id) {
    const graph::Tensor& tensor = state.tensors[id];
    if (!tensor.name.empty() || tensor.constant)
      text += concat(name(id), tensor.constant ? " = constant -> " : " = input -> ", tensor.desc, "\n");
  }
  for (const graph::Node& node : state.nodes) {
    std::size_t next = node.op->inputs.size();
    std::string arguments = join(std::span(node.inputs).first(next), name);
    for (std::size_t i = 0; i < node.options.size(); ++i) {
      const bool is_input = std::holds_alternative<TensorDesc>(node.options[i]);
      const std::string value = is_input ? name(node.inputs[next++]) : std::visit(OptionText{}, node.options[i]);
      if (!value.empty()) arguments += concat(", ", node.op->options[i].name, "=", value);
    }
    text += concat(join(node.results, name), " = ", node.op->name, "(", arguments, ")",
                   node.holds_weight ? " with a packed weight" : "", " -> ", join(node.results, desc), "\n");
  }
  return concat(text, "return ", join(state.outputs, name), "\n");
}

}  // namespace tilewright
