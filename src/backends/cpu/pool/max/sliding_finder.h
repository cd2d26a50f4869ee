// Finding winners with no memory for a halo, and in a time that does not grow with the windows' volume.
//
// Each cell gets a rank, a number that orders the cells as the rule for winners does, so that cells may meet in any
// order. Along an axis, the windows that share a tap are found together from two running maxima that start at that
// tap and go opposite ways (van Herk's method). Along the width, the items of a maximum are cells; along the
// height, rows of such results; along the depth, planes of those.
#pragma once

#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/pool/max/kernels.h"

namespace tilewright::cpu {

/// It is scalar, reads any strides in place, and takes boxes of one channel.
class SlidingFinder {
 public:
  static constexpr int64_t kIndexBytes = sizeof(int64_t);

  /// The largest row-major box of these windows whose scratch memory is about that size.
  static PoolIndex fitting(const Pooling& pooling, const PoolIndex& windows, int64_t bytes);
  /// A rough count of cycles, in Search's unit, to find all these windows of a plane in such boxes.
  static double cost(const Pooling& pooling, const PoolIndex& windows, const PoolIndex& box);

  SlidingFinder(const Pooling& pooling, const PoolIndex& x, const PoolIndex& most_windows);

  int64_t scratch_bytes() const { return scratch_bytes_; }
  /// Each winner's place in its plane, or -1. They lie dense and row-major in `scratch`.
  BoxView find(const std::byte* x, const Box& windows, std::byte* scratch) const;

 private:
  Pooling pooling_;
  PoolIndex x_;
  int64_t scratch_bytes_;
};

}  // namespace tilewright::cpu
