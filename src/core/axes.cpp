#include "core/axes.h"

#include <algorithm>
#include <cstdlib>

#include "core/layout.h"

namespace tilewright {

int64_t volume(std::span<const Axis> axes) {
  int64_t cells = 1;
  for (const Axis& axis : axes) cells *= axis.length;
  return cells;
}

Axes axes_of(std::initializer_list<TensorDesc> operands) {
  Axes axes;
  for (const int64_t length : operands.begin()->shape) axes.push_back({length, {}});
  for (std::size_t operand = 0; operand < operands.size(); ++operand) {
    const Dims strides = byte_strides(operands.begin()[operand]);
    for (std::size_t axis = 0; axis < axes.size(); ++axis) axes[axis].stride[operand] = strides[axis];
  }
  return axes;
}

Axes merged(const Axes& axes) {
  Axes fewest;
  for (const Axis& axis : axes) {
    if (axis.length == 1) continue;
    if (!fewest.empty() && fewest.back().stride == advanced({}, axis.stride, axis.length)) {
      fewest.back() = {fewest.back().length * axis.length, axis.stride};
    } else {
      fewest.push_back(axis);
    }
  }
  return fewest;
}

Axes simplified(Axes axes, std::size_t operand) {
  std::ranges::stable_sort(axes, std::greater{}, [&](const Axis& axis) { return std::abs(axis.stride[operand]); });
  return merged(axes);
}

int64_t make_dense(std::span<Axis> axes, std::size_t operand, int64_t element_bytes) {
  int64_t bytes = element_bytes;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->stride[operand] = bytes;
    bytes *= axis->length;
  }
  return bytes;
}

std::optional<int64_t> even_stride(std::span<const Axis> axes, std::size_t operand) {
  int64_t stride = 0;
  int64_t cells = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->length == 1) continue;
    if (cells == 1) stride = axis->stride[operand];
    if (axis->stride[operand] != stride * cells) return std::nullopt;
    cells *= axis->length;
  }
  return stride;
}

bool is_gapless(Axes axes, std::size_t operand, int64_t element_bytes) {
  for (Axis& axis : axes) axis.stride = {std::abs(axis.stride[operand])};
  axes = simplified(std::move(axes));
  return axes.empty() || (axes.size() == 1 && axes[0].stride[0] == element_bytes);
}

std::string lengths_text(std::span<const Axis> axes) {
  std::string text;
  for (const Axis& axis : axes) text += (text.empty() ? "" : " x ") + std::to_string(axis.length);
  return text.empty() ? "1" : text;
}

}  // namespace tilewright
