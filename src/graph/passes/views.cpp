// Views cost nothing to run. They are simplified so that the other passes can see what lies on both sides of them.
#include "graph/views.h"

#include "core/dtype_kinds.h"
#include "graph/passes.h"

namespace tilewright::graph {
namespace {

/// The value before a reshape that merges all its leading axes into one and keeps its last two.
std::optional<Id> before_flattening(const Editor& graph, Id value) {
  const Node* const reshape = graph.producer(value, "reshape");
  if (reshape == nullptr) return std::nullopt;
  const Dims& from = graph.shape(reshape->inputs[0]);
  const Dims& to = graph.shape(value);
  const bool flattens = to.size() == 3 && from.size() > 3 && std::equal(to.end() - 2, to.end(), from.end() - 2);
  return flattens ? std::optional(reshape->inputs[0]) : std::nullopt;
}

/// Diffusion models divide each block's result by a factor that is usually 1, which would keep a residual from
/// being added in registers.
bool is_unit_scaling(const Node& node, DType dtype) {
  if (!node.is("elementwise") || node.inputs.size() != 1 || !is_float(dtype)) return false;
  const Expr a;
  const Expr expr = node.option_or("expr", a);
  return expr == a / 1.0 || expr == a / 1 || expr == a * 1.0 || expr == a * 1;
}

}  // namespace

bool permute_to_transpose(Editor& graph, Node& node) {
  if (!node.is("permute") || !(node.has("perm") || node.has("order"))) return false;
  const Dims perm = perm_of(node, graph.shape(node.inputs[0]).size());
  return Editor::replace(node, Node::of("transpose", node.inputs).with("perm", perm));
}

bool merge_transposes(Editor& graph, Node& node) {
  const Node* const first = node.is("transpose") ? graph.producer(node.inputs[0], "transpose") : nullptr;
  if (first == nullptr) return false;
  const std::size_t rank = graph.shape(node.inputs[0]).size();
  node.option("perm") = permuted(perm_of(*first, rank), perm_of(node, rank));
  node.inputs = first->inputs;
  return true;
}

bool merge_reshapes(Editor& graph, Node& node) {
  const Node* const first = node.is("reshape") ? graph.producer(node.inputs[0], "reshape") : nullptr;
  if (first == nullptr) return false;
  node.inputs = first->inputs;
  return true;
}

bool drop_identities(Editor& graph, Node& node) {
  const Id x = node.inputs[0];
  const TensorDesc& result = graph.desc(node.results[0]);
  if (result.dtype != graph.desc(x).dtype || result.shape != graph.shape(x)) return false;
  const bool is_identity = node.is("transpose") ? std::ranges::is_sorted(perm_of(node, result.rank()))
                           : node.is("slice")   ? node.option_or<int64_t>("step", 1) > 0
                           : node.is("concat")  ? node.inputs.size() == 1
                                                : node.is("reshape") || node.is("cast") || is_broadcast(node);
  return (is_identity || is_unit_scaling(node, result.dtype)) && Editor::bypass(node, x);
}

// PyTorch spells a product of stacks of matrices with one batch axis. Merging the axes may need a copy, whereas
// matmul reads any strides.
bool unflatten_batches(Editor& graph, Node& node) {
  if (!node.is("matmul") || node.inputs.size() != 2 || node.has("epilogue")) return false;
  const std::optional<Id> a = before_flattening(graph, node.inputs[0]);
  const Dims& b = graph.shape(node.inputs[1]);
  if (!a || b.size() != 3 || b[0] != graph.shape(node.inputs[0])[0]) return false;
  Node product = node;
  product.inputs = {*a, graph.reshape(node.inputs[1], with_batch_of(graph.shape(*a), b))};
  const Dims& shape = graph.shape(node.results[0]);
  return Editor::replace(node, Node::of("reshape", {graph.add(std::move(product))}).with("shape", shape));
}

}  // namespace tilewright::graph
