// A fast convolution spreads its rounding errors over a patch of results. Two guards decide which results may take
// it, and leave the others to the direct formula. This one looks at the weights as they are packed, and works out
// which cells they allow. PatchGuard holds the cells to that.
#pragma once

#include "backends/cpu/conv/winograd/form.h"
#include "backends/cpu/conv/winograd/guard_kernels.h"

namespace tilewright::cpu {

/// The cells on which a group's filters keep the promised accuracy. The default allows none: it stands for weights
/// that need the direct formula whatever the cells are.
struct Allowance {
  // Between these magnitudes the transforms neither underflow nor overflow.
  float least = 0;
  float most = -1;
  /// The most by which a patch's largest cell may exceed the largest in any of its windows.
  float ratio = 0;

  bool is_empty() const { return most < least || ratio < 1; }
};

/// The ratio is the promised error over the error that the form is estimated to make on the worst cells. Nothing is
/// allowed to a group if
///   - a filter has a tap of nothing but whole numbers. With zeros, its window is smaller than PatchGuard assumes,
///     as in a masked convolution; with others, its sums are expected to be exact. A filter of zeros is harmless;
///   - the taps that read a cell at the border are negligible in some channel, in all the filters. A huge cell
///   there
///     would add nothing to the sums, and yet its errors would reach them through the other taps;
///   - a weight is not finite, or a tap is so small or so large that its transform could leave float32's range.
class WeightGuard {
 public:
  /// The design's panels are those of the direct formula in float32.
  WeightGuard(const Form& form, const Design& design, const Target& target);

  /// The size of its findings, which are kept with the packed weights.
  int64_t bytes() const { return memory_product(panels_.sets * panels_.per_set(), sizeof(Allowance)); }

  /// For Kernel::packed_form: what its findings depend on besides the form.
  std::string form() const;

  void inspect(const std::byte* plain, std::byte* findings, const Launch& launch, int workers) const;
  Allowance allowance(const std::byte* findings, int64_t group) const;

 private:
  struct PhaseFacts {
    PointSums sums;
    std::vector<std::vector<int64_t>> border_taps;
    float least_share;  ///< Of a channel's largest weight, that each set of those taps must reach.
  };

  Allowance inspect_panel(const std::byte* panel, int64_t width) const;
  bool has_weak_border(const std::byte* plain, int64_t group, int64_t panel) const;
  float allowed_ratio(const std::byte* panel, int64_t width, const PerFilter& absolute) const;

  Panels panels_;
  int64_t channels_;
  int64_t taps_;
  std::vector<PhaseFacts> phases_;
  const GuardKernels* kernels_;
};

}  // namespace tilewright::cpu
