#include "core/strided.h"

#include <utility>

namespace tilewright {

Strided::Strided(DType dtype, const Axes& axes, std::size_t operand) : dtype_(dtype) {
  Axes own;
  for (const Axis& axis : axes) own.push_back({axis.length, {axis.stride[operand]}});
  own = merged(own);
  axes_ = own.empty() ? Axes{{1, {size_of(dtype)}}} : std::move(own);
}

int64_t Strided::offset(int64_t index) const {
  int64_t bytes = 0;
  for (std::size_t axis = axes_.size() - 1; axis > 0; --axis) {
    bytes += index % axes_[axis].length * axes_[axis].stride[0];
    index /= axes_[axis].length;
  }
  return bytes + index * axes_[0].stride[0];
}

}  // namespace tilewright
