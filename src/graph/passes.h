// The rewrites. Each leaves the graph's outputs as they are described. Most leave the nodes that they make needless
// to remove_dead_nodes.
#pragma once

#include "graph/state.h"
#include "tilewright/graph.h"

namespace tilewright::graph {

/// If it has `perm` or `order`.
void permute_to_transpose(State& graph);
/// The second of two in a row reads what the first reads.
void merge_transposes(State& graph);
/// Transpositions that change neither a shape nor its strides.
void drop_identities(State& graph);
/// Zeros around the spatial axes become a convolution's own padding.
void fold_pads(State& graph);
/// Into the convolution or group norm whose only use they are.
void fold_activations(State& graph);
/// An int8 transposed convolution writes what one or two `quantize` nodes would make of its sums.
void fold_quantizers(State& graph);
/// Marks the convolutions that can pack their weight while they are planned.
void pack_weights(State& graph);
/// And the constants that nothing reads.
void remove_dead_nodes(State& graph);

void run_passes(State& graph, const GraphOptions& options);

}  // namespace tilewright::graph
