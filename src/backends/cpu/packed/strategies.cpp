#include "backends/cpu/strategies.h"

#include "backends/cpu/copy/copy_list.h"
#include "ops/packed.h"

namespace tilewright::cpu {
namespace {

std::unique_ptr<Kernel> build_pieces(const PackedProblem& problem, const Target& target) {
  auto list = std::make_unique<CopyList>();
  for (const CopyProblem& fill : problem.fills) list->add(std::nullopt, fill, target);
  for (const CopyProblem& copy : problem.copies) list->add(0, copy, target);
  return list;
}

constexpr auto kStrategies = std::to_array<Strategy<PackedProblem>>({
    {"pieces", takes_anything<PackedProblem>, build_pieces},
});

}  // namespace

template <>
Strategies<PackedProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
