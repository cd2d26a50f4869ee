#include "graph/passes.h"
#include "graph/views.h"

namespace tilewright::graph {
namespace {

/// For two nodes of one operator on the same inputs. Their options may spell one meaning in two ways.
bool computes_the_same(const Editor& graph, const Node& a, const Node& b) {
  const TensorDesc& first = graph.desc(a.results[0]);
  const TensorDesc& second = graph.desc(b.results[0]);
  if (first.dtype != second.dtype || first.shape != second.shape) return false;
  if (a.is("elementwise")) return a.option_or("expr", Expr()) == b.option_or("expr", Expr());
  const bool shows_axes = a.is("mean") && a.option_or("keepdims", false) && b.option_or("keepdims", false);
  return shows_axes || a.is("reshape") || a.options == b.options;
}

}  // namespace

// A norm that is spelt out may subtract its mean twice, and each layer of a transformer prepares the same mask. The
// other operators are left alone, since a program that repeats one of them may do so to save memory.
bool merge_duplicates(Editor& graph, Node& node) {
  if (!is_view(node) && !node.is("elementwise") && !node.is("cast") && !node.is("mean")) return false;
  for (const Node* const other : graph.recent_readers(node.inputs[0])) {
    if (other->op == node.op && other->inputs == node.inputs && computes_the_same(graph, *other, node))
      return Editor::bypass(node, other->results[0]);
  }
  return false;
}

// Each layer of a DenseNet joins all the earlier results again. As parts of each other, the concatenations can all
// lie in one buffer.
bool nest_concatenations(Editor& graph, Node& node) {
  if (!node.is("concat")) return false;
  for (const Node* const other : graph.recent_readers(node.inputs[0])) {
    const auto count = std::ssize(other->inputs);
    if (other->op != node.op || other->options != node.options || count < 2 || count >= std::ssize(node.inputs) ||
        !std::equal(other->inputs.begin(), other->inputs.end(), node.inputs.begin()))
      continue;
    node.inputs.erase(node.inputs.begin() + 1, node.inputs.begin() + count);
    node.inputs[0] = other->results[0];
    return true;
  }
  return false;
}

}  // namespace tilewright::graph
