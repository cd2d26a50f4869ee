#include "ops/pool_axes.h"

#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/window.h"

namespace tilewright::ops {

PoolShape::PoolShape(std::string_view op, std::string_view subject, const Dims& shape, Layout layout) {
  check_choice(op, "layout", layout, Layout::channels_last);
  check_spatial_rank(op, subject, shape, layout);
  places_.push_back(kImage);
  if (layout == Layout::channels_first) places_.push_back(kChannel);
  for (auto axis = static_cast<int64_t>(kPoolAxes + 2 - shape.size()); axis <= kWidth; ++axis)
    places_.push_back(axis);
  if (layout == Layout::channels_last) places_.push_back(kChannel);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) lengths_[places_[axis]] = shape[axis];
}

Dims PoolShape::shape_with(const PoolIndex& lengths) const {
  Dims shape;
  for (const int64_t place : places_) shape.push_back(lengths[place]);
  return shape;
}

PoolIndex PoolShape::strides_of(const TensorDesc& tensor) const {
  const Dims bytes = byte_strides(tensor);
  PoolIndex strides{};
  for (std::size_t axis = 0; axis < places_.size(); ++axis) strides[places_[axis]] = bytes[axis];
  return strides;
}

}  // namespace tilewright::ops
