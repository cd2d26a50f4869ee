#include <cstring>

#include "backends/reference/strategies.h"
#include "ops/concat.h"
#include "ops/packed.h"

namespace tilewright::reference {
namespace {

void copy_cells(const CopyProblem& problem, const std::byte* in, std::byte* out) {
  for_each_cell(
      problem.axes, [&](const Offsets& at) { std::memcpy(out + at[kOut], in + at[kIn], problem.run_bytes); },
      problem.origin);
}

}  // namespace

template <>
void evaluate(const CopyProblem& problem, const Launch& launch) {
  copy_cells(problem, launch.input(0), launch.output(0));
}

template <>
void evaluate(const PackedProblem& problem, const Launch& launch) {
  for (const CopyProblem& fill : problem.fills) copy_cells(fill, PackedProblem::kZeros.data(), launch.output(0));
  for (const CopyProblem& copy : problem.copies) evaluate(copy, launch);
}

template <>
void evaluate(const ConcatProblem& problem, const Launch& launch) {
  for (const auto& [input, copy] : problem.pieces) copy_cells(copy, launch.input(input), launch.output(0));
}

}  // namespace tilewright::reference
