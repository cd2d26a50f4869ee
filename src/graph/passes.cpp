#include "graph/passes.h"

#include <array>

#include "core/fail.h"

namespace tilewright {
namespace graph {
namespace {

/// Rules of one stage that follow each other share a sweep, in which each opens the way for the others.
enum class Stage : std::uint8_t { alone, simplify, recognize, fuse, split };

struct Pass {
  std::string_view name;
  Stage stage = Stage::alone;
  Rule rule = nullptr;
  // A pass that is alone has one of these.
  void (*run)(State&) = nullptr;
  void (*run_for_cpu)(State&, const Target&) = nullptr;
};

constexpr auto kPasses = std::to_array<Pass>({
    // The uses of dead nodes would stand in the way of folding.
    {.name = "remove_dead_nodes", .run = remove_dead_nodes},
    {"permute_to_transpose", Stage::simplify, permute_to_transpose},
    {"merge_transposes", Stage::simplify, merge_transposes},
    {"merge_reshapes", Stage::simplify, merge_reshapes},
    {"drop_identities", Stage::simplify, drop_identities},
    {"unflatten_batches", Stage::simplify, unflatten_batches},
    {"inline_numbers", Stage::simplify, inline_numbers},
    {"merge_duplicates", Stage::simplify, merge_duplicates},
    {"nest_concatenations", Stage::simplify, nest_concatenations},
    {"fold_pads", Stage::simplify, fold_pads},
    // Fusion would bury the patterns that these look for.
    {"recognize_activations", Stage::recognize, recognize_activations},
    {"recognize_norms", Stage::recognize, recognize_norms},
    {"recognize_attention", Stage::recognize, recognize_attention},
    {"share_heads", Stage::recognize, share_heads},
    {"fold_batch_norms", Stage::fuse, fold_batch_norms},
    {"fold_scales", Stage::fuse, fold_scales},
    {"fold_activations", Stage::fuse, fold_activations},
    {"fuse_formulas", Stage::fuse, fuse_formulas},
    {"fold_epilogues", Stage::fuse, fold_epilogues},
    {"cross_views", Stage::fuse, cross_views},
    {"split_convolutions", Stage::split, split_convolutions},
    {"fold_upsampling", Stage::split, fold_upsampling},
    {.name = "fold_repeating_pads", .run_for_cpu = fold_repeating_pads},
    {.name = "gather_statistics", .run_for_cpu = gather_statistics},
    {.name = "fold_prologues", .run_for_cpu = fold_prologues},
    {.name = "fold_quantizers", .run = fold_quantizers},
    {.name = "fold_constants", .run = fold_constants},
    {.name = "pack_weights", .run = pack_weights},
});

std::vector<Pass> chosen_passes(const GraphOptions& options) {
  if (!options.passes) return {kPasses.begin(), kPasses.end()};
  std::vector<Pass> passes;
  for (const std::string& name : *options.passes) {
    const auto* const pass = std::ranges::find(kPasses, name, &Pass::name);
    if (pass == kPasses.end())
      fail("graph", "a pass is '", name, "', but must be one of ", join(graph_passes(), std::identity{}));
    passes.push_back(*pass);
  }
  return passes;
}

}  // namespace

void run_passes(State& graph, const GraphOptions& options, const Target* cpu) {
  const std::vector<Pass> passes = chosen_passes(options);
  for (auto pass = passes.begin(); pass != passes.end();) {
    if (pass->stage == Stage::alone) {
      if (pass->run != nullptr) pass->run(graph);
      if (pass->run_for_cpu != nullptr && cpu != nullptr) pass->run_for_cpu(graph, *cpu);
      ++pass;
      continue;
    }
    std::vector<Rule> rules;
    for (const Stage stage = pass->stage; pass != passes.end() && pass->stage == stage; ++pass)
      rules.push_back(pass->rule);
    Editor::sweep(graph, rules);
  }
}

}  // namespace graph

std::vector<std::string_view> graph_passes() {
  std::vector<std::string_view> names;
  names.reserve(graph::kPasses.size());
  for (const graph::Pass& pass : graph::kPasses) names.push_back(pass.name);
  return names;
}

}  // namespace tilewright
