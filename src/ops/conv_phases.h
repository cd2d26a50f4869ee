// A transposed convolution's results, taken `stride` apart, come from a dense convolution with some of the taps.
// Seen as such phases, nothing is multiplied by inserted zeros, and both directions are one problem.
#pragma once

#include <array>
#include <vector>

#include "ops/conv.h"

namespace tilewright {

/// At step q of an axis, a phase's result lies at q * out_step + first_result, and its tap j reads x at
/// q * in_step + offset + j * spacing.
struct Phase {
  int64_t first_result;
  int64_t offset;
  int64_t taps;
  int64_t first_tap;  ///< The next is tap_step on. A transposed filter's taps count from its end.
};

struct PhasedAxis {
  int64_t in_length = 1;
  int64_t out_length = 1;
  int64_t kernel = 1;
  int64_t in_step = 1;
  int64_t out_step = 1;
  int64_t spacing = 1;
  int64_t tap_step = 1;
  std::vector<Phase> phases;  ///< Those that have taps.
  int64_t least_offset = 0;
  int64_t reach = 0;  ///< From there to the greatest offset of a tap.
  int64_t taps = 0;   ///< Of all the phases.
  int64_t most_taps = 0;

  /// Whether some results have no taps.
  bool has_holes() const { return std::ssize(phases) < std::min(out_step, out_length); }
  /// The steps that give any of these results.
  Range steps_of(Range results) const {
    return {results.first / out_step, (results.end() - 1) / out_step + 1 - results.first / out_step};
  }
  /// Those at which a phase gives one of them. There may be none.
  Range steps_of(Range results, const Phase& phase) const {
    const int64_t first = ceil_div(results.first - phase.first_result, out_step);
    return {first, ceil_div(results.end() - phase.first_result, out_step) - first};
  }
};

using PhasedAxes = std::array<PhasedAxis, kSpatialAxes>;

/// Without the taps that never meet x. Direct precision keeps them, so that sums are cut alike at any length of x.
PhasedAxes phases_of(const Convolution& problem);

/// A forward convolution's axis as one phase, with all its taps.
PhasedAxis as_one_phase(const WindowAxis& axis);

/// One phase of each axis.
using Phases = std::array<const Phase*, kSpatialAxes>;

template <class Visit>
void for_each_phase(const PhasedAxes& axes, Visit visit) {
  for (const Phase& d : axes[0].phases) {
    for (const Phase& h : axes[1].phases) {
      for (const Phase& w : axes[2].phases) visit(Phases{&d, &h, &w});
    }
  }
}

/// Where each phase stands in its axis's list.
inline Spatial indices_of(const PhasedAxes& axes, const Phases& phases) {
  return {phases[0] - axes[0].phases.data(), phases[1] - axes[1].phases.data(), phases[2] - axes[2].phases.data()};
}

inline Spatial taps_of(const Phases& phases) { return {phases[0]->taps, phases[1]->taps, phases[2]->taps}; }

/// A phase's tap as an index into the whole filter, row-major.
int64_t filter_index(const PhasedAxes& axes, const Phases& phases, const Spatial& tap);

}  // namespace tilewright
