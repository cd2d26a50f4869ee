// For windows so few and so large that each must be shared between threads.
#pragma once

#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/pool/max/kernels.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

/// Scans parts of every window in parallel, and then each window's parts in order. It is the one search that keeps
/// all the winners, which are few.
class SplitFinder {
 public:
  static Verdict consider_windows(const Pooling& pooling, const Target& target);
  template <class Problem>
  static Verdict consider(const Problem& problem, const Target& target) {
    return consider_windows(problem, target);
  }

  SplitFinder(const Pooling& pooling, const PoolIndex& x, const Target& target);

  int workers() const { return workers_; }
  int64_t parts() const { return parts_; }
  int64_t workspace_bytes() const { return 2 * slots_bytes_; }

  struct Result {
    const std::byte* values;   ///< Of the input's type.
    const std::byte* indices;  ///< Of 64 bits.
  };

  /// The winners lie in the launch's workspace, row-major over the five axes.
  Result find(const std::byte* x, const Launch& launch) const;

 private:
  /// The first window of `axes`.
  void scan(const std::array<WindowAxis, kPoolAxes>& axes, const BoxView& plane, std::byte* value,
            std::byte* index) const;

  Pooling pooling_;
  PoolIndex x_;
  FindKernels kernels_;
  PoolAxis cut_;  ///< The outermost axis with several taps, so that the parts follow each other in row-major order.
  int64_t windows_;
  int64_t parts_;
  int64_t slots_bytes_;
  int workers_;
};

}  // namespace tilewright::cpu
