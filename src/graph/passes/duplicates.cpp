#include "graph/passes.h"
#include "graph/views.h"

namespace tilewright::graph {

// A norm that is spelt out may subtract its mean twice, and each layer of a transformer prepares the same mask. The
// other operators are left alone, since a program that repeats one of them may do so to save memory.
bool merge_duplicates(Editor& graph, Node& node) {
  if (!is_view(node) && !node.is("elementwise") && !node.is("cast") && !node.is("mean")) return false;
  for (const Node* const other : graph.recent_readers(node.inputs[0])) {
    if (other->op == node.op && other->inputs == node.inputs && other->options == node.options)
      return Editor::bypass(node, other->results[0]);
  }
  return false;
}

}  // namespace tilewright::graph
