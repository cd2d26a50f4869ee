// Winograd's method on the last two axes of each phase: a patch of 4 x 4 results takes 6 x 6 products for 3 x 3
// taps, and 5 x 5 for 2 x 2. Each point of the patches is a matrix product of its own. Taps along the depth are
// added plainly. This file has what is settled before a run: the patches and the tile.
#pragma once

#include "backends/cpu/conv/tile_search.h"
#include "backends/cpu/conv/winograd_kernels.h"

namespace tilewright::cpu {

/// The two methods of a phase.
struct Patch {
  Patch(const Phases& phases, const WinogradKernels::Methods& methods)
      : down(methods[phases[1]->taps - 1]), across(methods[phases[2]->taps - 1]), depth_taps(phases[0]->taps) {}

  int64_t points() const { return down.cells.to * across.cells.to; }
  Spatial size() const { return {1, down.results.to, across.results.to}; }
  int64_t count(const Spatial& steps) const {
    return ceil_div(steps[1], down.results.to) * ceil_div(steps[2], across.results.to);
  }

  const WinogradKernels::Method& down;
  const WinogradKernels::Method& across;
  int64_t depth_taps;
};

const WinogradKernels::Methods& methods_of(const ConvProblem& problem, const Target& target);

/// The words that hold one cell's input channels.
inline int64_t words_of(const ConvProblem& problem, const Design& design) {
  return ceil_div(problem.in_channels, design.arithmetic.depth);
}

Design winograd_design(const ConvProblem& problem, const Target& target);
/// Transformed weights up to this size are kept however few tiles read them. If they are written in each run, they
/// should stay in the last cache until they are read. Constant ones only have to be worth their memory.
int64_t most_kept_bytes(const ConvProblem& problem, const Target& target);

Extents winograd_tile(const ConvProblem& problem, const Design& design, const Target& target);

}  // namespace tilewright::cpu
