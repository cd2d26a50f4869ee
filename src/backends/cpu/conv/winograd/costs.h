// Which forms a problem allows, and what they cost. Time is counted in vector multiply-adds, for one group.
#pragma once

#include "backends/cpu/conv/winograd/form.h"

namespace tilewright::cpu {

class FormCosts {
 public:
  FormCosts(const ConvProblem& problem, const Design& design, const Target& target);

  /// Whether the form is accurate enough, and its weights and its smallest tile are not too large.
  bool allows(const Form& form) const;

  /// For the whole problem, on a nominal number of cores.
  double cycles(const Form& form) const;
  /// The same for the direct formula, less the margin by which a form must beat it.
  double direct_cycles() const;

  /// For one tile.
  Effort effort(const Form& form, const Extents& tile, const Spatial& steps) const;

 private:
  /// A tile's transforms for one phase. All but the cycles count vectors.
  struct Passes {
    double cycles = 0;
    double staged = 0;
    double held = 0;  ///< In the buffers of all the axes.
    // Of one point.
    double cells = 0;
    double sums = 0;
  };

  Passes passes(const Patch& patch, const Extents& tile, const Spatial& steps) const;
  /// For a tile, and a vector of transformed weights. `all_bytes` are those of the whole group.
  double cycles_per_weight(const Form& form, double all_bytes) const;
  double vectors_of(int64_t words) const;
  bool allows(const Patch& patch) const;
  /// The steps of a tile such as the search would choose, and how many such tiles the problem has.
  std::pair<Spatial, double> typical_tile(const Form& form) const;
  /// For one pass, which makes or takes that many vectors of points.
  double transform_cycles(const Method& method, double vectors) const;
  /// The weights of a group, in vectors, if each channel has that many of them.
  double weight_vectors(double per_channel) const;

  const ConvProblem& problem_;
  const Design& design_;
  const Target& target_;
  Extents all_;
  Spatial steps_;
  double in_vectors_;
  double out_vectors_;
};

}  // namespace tilewright::cpu
