// Chooses the tile of results with the lowest estimate of cycles. The tile never changes the order of a sum, so it
// may depend on the number of cores, which the choice of a strategy may not.
#pragma once

#include <functional>

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/panels.h"
#include "backends/cpu/conv/regions.h"
#include "backends/cpu/conv/stager.h"

namespace tilewright::cpu {

/// What a strategy decides before it chooses a tile.
struct Design {
  Design(const ConvProblem& problem, Lanes lanes, const Target& target);

  Lanes order;
  Arithmetic arithmetic;
  PhasedAxes axes;
  Panels panels;
  /// Tiles start at a multiple of this many steps, and are computed as if they ended at one.
  Spatial step_unit{1, 1, 1};
  int64_t longest_sum;  ///< Its number of terms decides whether the sums are compensated.
  Skipping skipping;
  bool reads_in_place = false;  ///< Whether the micro-kernels read x itself, and not a staged copy.
  /// Whether the micro-kernels apply what they can of the epilogue, and whether they write the result itself.
  ConvEpilogue::Registers registers = ConvEpilogue::Registers::unused;

  /// The terms of k that one tap has.
  int64_t words() const { return panels.rows / (axes[0].kernel * axes[1].kernel * axes[2].kernel); }
  /// The most taps that any one result has.
  int64_t most_taps() const { return axes[0].most_taps * axes[1].most_taps * axes[2].most_taps; }
  bool writes_in_place() const { return registers == ConvEpilogue::Registers::into_result; }
  bool has_patches() const { return step_unit != Spatial{1, 1, 1}; }
  /// The most steps that a tile with that many cells takes.
  Spatial steps_of(const Spatial& cells) const;
  /// The room for the input channels, or the groups, of one position in the staged buffer.
  int64_t staged_pitch(int64_t in_channels, int64_t groups) const;
};

/// A strategy's own part of a tile's cost.
struct Effort {
  double cycles = 0;           ///< Counted in vector multiply-adds.
  double bytes = 0;            ///< The scratch memory that it needs.
  double weight_bytes = 0;     ///< The packed weights that it reads.
  bool prices_caches = false;  ///< Whether the cycles allow for the weights' way, and for overflowing a cache.
};

using Estimate = std::function<Effort(const Extents& tile, const Spatial& steps, const StagedAxes& staged)>;

Extents choose_tile(const ConvProblem& problem, const Design& design, const Estimate& estimate,
                    const Target& target);

}  // namespace tilewright::cpu
