// tilewright.Graph. An operator's own Python function adds its node, when it is given one of the graph's values.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "operand.h"
#include "tilewright/graph.h"

namespace tilewright::python {

/// tilewright.Value.
struct GraphValue {
  std::shared_ptr<Graph> graph;
  Graph::Value value;
};

/// The first of them that is one, or null.
const GraphValue* find_graph_value(std::span<PyObject* const> arguments);

/// A value as it is, and an array as a new constant.
Graph::Value read_value(Graph& graph, nb::handle given, Argument argument);

void bind_graph(nb::module_& module);

}  // namespace tilewright::python
