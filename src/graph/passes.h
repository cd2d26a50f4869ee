// The rewrites, which docs/graphs.md lists. Each leaves the types and shapes of the graph's outputs as they are.
// Most are a Rule of editor.h.
#pragma once

#include "graph/editor.h"
#include "tilewright/graph.h"

namespace tilewright::graph {

// passes/dead_nodes.cpp
void remove_dead_nodes(State& graph);

// passes/views.cpp
bool permute_to_transpose(Editor& graph, Node& node);
bool merge_transposes(Editor& graph, Node& node);
bool merge_reshapes(Editor& graph, Node& node);
bool drop_identities(Editor& graph, Node& node);
bool unflatten_batches(Editor& graph, Node& node);

// passes/duplicates.cpp
bool merge_duplicates(Editor& graph, Node& node);
bool nest_concatenations(Editor& graph, Node& node);

// passes/pads.cpp
bool fold_pads(Editor& graph, Node& node);

// passes/upsampling.cpp
bool fold_upsampling(Editor& graph, Node& node);

// passes/skip_connections.cpp
bool split_convolutions(Editor& graph, Node& node);

// passes/activations.cpp
bool recognize_activations(Editor& graph, Node& node);

// passes/norms.cpp
bool recognize_norms(Editor& graph, Node& node);

// passes/attention.cpp
bool recognize_attention(Editor& graph, Node& node);
bool share_heads(Editor& graph, Node& node);

// passes/affine.cpp
bool fold_batch_norms(Editor& graph, Node& node);
bool fold_scales(Editor& graph, Node& node);

// passes/fusion.cpp
bool fold_activations(Editor& graph, Node& node);
bool fuse_formulas(Editor& graph, Node& node);
bool fold_epilogues(Editor& graph, Node& node);
bool cross_views(Editor& graph, Node& node);

// passes/staging.cpp
void fold_repeating_pads(State& graph, const Target& target);
void fold_prologues(State& graph, const Target& target);

// passes/statistics.cpp
void gather_statistics(State& graph, const Target& target);

// passes/quantizers.cpp
void fold_quantizers(State& graph);

// passes/constants.cpp
bool inline_numbers(Editor& graph, Node& node);
void fold_constants(State& graph);
void pack_weights(State& graph);

/// Without `cpu`, the passes are left out whose results only the CPU back end can run.
void run_passes(State& graph, const GraphOptions& options, const Target* cpu = nullptr);

}  // namespace tilewright::graph
