#include "graph/passes.h"

#include <array>

#include "core/fail.h"

namespace tilewright {
namespace graph {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(State&);
};

// Dead nodes go first too, since their uses would stand in the way of folding.
constexpr auto kPasses = std::to_array<Pass>({
    {"remove_dead_nodes", remove_dead_nodes},
    {"permute_to_transpose", permute_to_transpose},
    {"merge_transposes", merge_transposes},
    {"drop_identities", drop_identities},
    {"fold_pads", fold_pads},
    {"remove_dead_nodes", remove_dead_nodes},
    {"fold_activations", fold_activations},
    {"fold_quantizers", fold_quantizers},
    {"pack_weights", pack_weights},
});

}  // namespace

void run_passes(State& graph, const GraphOptions& options) {
  if (!options.passes) {
    for (const Pass& pass : kPasses) pass.run(graph);
    return;
  }
  for (const std::string& name : *options.passes) {
    const auto* const pass = std::ranges::find(kPasses, name, &Pass::name);
    if (pass == kPasses.end())
      fail("graph", "a pass is '", name, "', but must be one of ", join(graph_passes(), std::identity{}));
    pass->run(graph);
  }
}

}  // namespace graph

std::vector<std::string_view> graph_passes() {
  std::vector<std::string_view> names;
  for (const graph::Pass& pass : graph::kPasses) {
    std::erase(names, pass.name);
    names.push_back(pass.name);
  }
  return names;
}

}  // namespace tilewright
