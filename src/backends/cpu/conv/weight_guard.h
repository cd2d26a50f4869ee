// A fast convolution, such as Winograd's, spreads its rounding errors over a patch of results. Two guards decide
// which patches may take it, and leave the others to the direct formula. This one looks at the weights as they are
// packed; PatchGuard looks at the cells. Neither knows the transform, so every fast form can use them.
#pragma once

#include "backends/cpu/conv/guard_kernels.h"
#include "backends/cpu/conv/panels.h"

namespace tilewright::cpu {

/// The magnitudes of cells for which the transforms neither underflow nor overflow. The default is empty: it stands
/// for weights that need the direct formula whatever the cells are.
struct SafeRange {
  float least = 0;
  float most = -1;

  bool is_empty() const { return most < least; }
};

/// Refuses the fast form to a group if
///   - a filter has a tap of nothing but whole numbers. With zeros, its window is smaller than PatchGuard assumes,
///     as in a masked convolution; with others, its sums are expected to be exact. A filter of zeros is harmless;
///   - too much of a filter's absolute sum lies in one tap, with one sign. On channels that are alike, as in a grey
///     image, that tap's running sum and its rounding errors then grow steadily and do not average out. Less
///     is allowed if the tap's weights repeat a few values, since equal terms are rounded alike;
///   - an input channel has a tap that a whole panel of filters skips, so that a huge cell may count for nothing;
///   - a weight is not finite, or a tap is so small or so large that its transform could leave float32's range.
class WeightGuard {
 public:
  /// What the guard must know of a fast form.
  struct Form {
    int64_t plain_taps;        ///< The outer taps that it adds up before its last transform.
    int64_t balanced_kc;       ///< The most terms of one running sum.
    float most_dominance = 1;  ///< The share of a filter's absolute sum that one tap's running sums may reach.
  };

  /// `plain` are the float32 panels of the direct formula, with output channels in their lanes.
  WeightGuard(const Panels& plain, int64_t taps, const Form& form, const Target& target);

  /// The size of its findings, which are kept with the packed weights.
  int64_t bytes() const { return memory_product(panels_.sets * panels_.per_set(), sizeof(SafeRange)); }

  void inspect(const std::byte* plain, std::byte* findings, const Launch& launch, int workers) const;
  SafeRange safe_range(const std::byte* findings, int64_t group) const;

 private:
  SafeRange inspect_panel(const std::byte* panel, int64_t width) const;
  bool repeats_itself(const std::byte* panel, int64_t width, int64_t filter, int64_t inner_tap) const;
  bool has_skipped_channel(const std::byte* panel, int64_t width, int64_t tap) const;

  Panels panels_;
  int64_t taps_;
  int64_t channels_;
  Form form_;
  const GuardKernels* kernels_;
};

}  // namespace tilewright::cpu
