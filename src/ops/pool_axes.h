// Pooling and resizing see every tensor with five axes, whatever its rank and layout.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "core/integers.h"
#include "tilewright/tensor.h"
#include "tilewright/window.h"

namespace tilewright {

enum PoolAxis : std::uint8_t { kImage, kChannel, kDepth, kHeight, kWidth };
inline constexpr std::size_t kPoolAxes = 5;

/// One number per PoolAxis.
using PoolIndex = std::array<int64_t, kPoolAxes>;

constexpr int64_t dot(const PoolIndex& at, const PoolIndex& strides) {
  int64_t sum = 0;
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) sum += at[axis] * strides[axis];
  return sum;
}

namespace ops {

/// Translates between the axes of a call's tensors and the five.
class PoolShape {
 public:
  /// Throws unless the shape has N, C and 1 to 3 spatial axes. `subject` starts the sentence: "x has shape ".
  PoolShape(std::string_view op, std::string_view subject, const Dims& shape, Layout layout);

  /// An axis that the call lacks has length 1.
  const PoolIndex& lengths() const { return lengths_; }
  /// The call's spatial axes are the last of the five, from this one on.
  std::size_t first_spatial() const { return kPoolAxes + 2 - places_.size(); }
  std::span<const int64_t> spatial_lengths() const { return std::span(lengths_).subspan(first_spatial()); }

  /// In the caller's terms.
  Dims shape_with(const PoolIndex& lengths) const;
  /// In bytes.
  PoolIndex strides_of(const TensorDesc& tensor) const;

 private:
  Dims places_;  ///< The PoolAxis of each of the caller's axes.
  PoolIndex lengths_{1, 1, 1, 1, 1};
};

}  // namespace ops
}  // namespace tilewright
