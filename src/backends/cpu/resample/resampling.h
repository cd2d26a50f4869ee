// Average pooling and resizing are separable: along each axis, a result takes a few adjacent cells with weights
// that do not depend on the other axes. This folder computes any such resampling.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backends/cpu/resample/kernels.h"
#include "ops/pool_axes.h"

namespace tilewright::cpu {

/// Which cells each result takes along one axis. Neither end of those cells ever moves backwards.
struct AxisMap {
  int64_t length = 1;                      ///< The cells.
  int64_t size = 1;                        ///< The results.
  std::function<Taps(int64_t)> taps_of{};  ///< Empty if each result is simply its own cell.
  int64_t most_taps = 1;
  double step = 1;     ///< About how far a result's first cell lies beyond the previous result's.
  int64_t jitter = 0;  ///< By how many cells rounding may lengthen any number of those steps.
  /// Among these results, those that lie `period` apart have the same taps but for their place.
  Range periodic{};
  int64_t period = 1;

  bool is_resampled() const { return static_cast<bool>(taps_of); }

  Range cells_of(Range results) const {
    if (!is_resampled()) return results;
    const int64_t first = taps_of(results.first).first;
    const Taps last = taps_of(results.end() - 1);
    return {first, last.first + last.count - first};
  }

  /// That many results in a row take at most this many cells.
  int64_t reach(int64_t results) const {
    if (!is_resampled()) return results;
    const double steps = std::min(std::ceil(static_cast<double>(results - 1) * step), static_cast<double>(length));
    return std::min(static_cast<int64_t>(steps) + (results > 1 ? jitter : 0) + most_taps, length);
  }
};

/// Images and channels are never resampled, and some other axis is. Strides are in bytes.
struct Resampling {
  Blend blend = Blend::nearest;
  DType dtype = DType::f32;
  int64_t element_bytes = 4;
  std::array<AxisMap, kPoolAxes> axes;
  PoolIndex x{};
  PoolIndex y{};

  /// One field of each axis: its `length`, or its `size`.
  PoolIndex each(int64_t AxisMap::* field) const {
    PoolIndex values{};
    std::ranges::transform(axes, values.begin(), field);
    return values;
  }

  /// The type of the sums, and of the buffers between passes.
  DType buffer_dtype() const { return blend == Blend::nearest || dtype == DType::f64 ? dtype : DType::f32; }
  int64_t buffer_element_bytes() const { return blend == Blend::nearest ? element_bytes : size_of(buffer_dtype()); }
};

}  // namespace tilewright::cpu
