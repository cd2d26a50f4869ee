#pragma once

#include "graph/state.h"

namespace tilewright::graph {

/// Reorders the nodes depth first from the outputs, if that keeps fewer bytes alive at once than the program's own
/// order does. A program that works in slices to save memory thus keeps its saving.
void order_for_low_peak(State& graph);

}  // namespace tilewright::graph
