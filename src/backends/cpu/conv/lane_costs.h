// Rough costs of the direct formula, for each thing that the lanes of a vector can hold. A cost counts vector
// multiply-adds for a vector's worth of results, and is infinite where its strategy cannot be used.
#pragma once

#include <string_view>

#include "backends/cpu/conv/arithmetic.h"
#include "ops/conv_phases.h"

namespace tilewright::cpu {

struct LaneCost {
  double cost;
  std::string_view obstacle{};  ///< Why the cost is infinite, if it is.
};

class LaneCosts {
 public:
  LaneCosts(const ConvProblem& problem, const Target& target);

  LaneCost channels() const;
  LaneCost positions() const;
  /// The taps of a transposed filter, whose frames are then added up.
  LaneCost taps() const;
  /// The terms of one result's dot product.
  LaneCost terms() const;

  bool channels_fill_a_vector() const { return problem_.out_channels >= arithmetic_.lanes; }

 private:
  /// Whether, with output channels in the lanes, neither x nor the result would go through a buffer.
  bool runs_in_place() const;
  bool writes_channels_last() const;
  /// The share of position lanes that hold results.
  double position_share() const;

  const ConvProblem& problem_;
  Arithmetic arithmetic_;
  PhasedAxes axes_;
  double phases_ = 1;
  double terms_;  ///< The terms in the sum of one result.
  double reads_;  ///< The elements of x that are staged for each result.
  bool is_planar_;
};

/// Whether a vector of groups would be fuller than one of a group's output channels, by enough to pay for its
/// loads.
bool groups_fill_lanes_better(const Convolution& problem, const Arithmetic& arithmetic);

bool has_adjacent_channels(const Convolution& problem);

}  // namespace tilewright::cpu
