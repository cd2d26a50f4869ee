#include "core/axes.h"

#include <algorithm>
#include <cstdlib>

namespace tilewright {

int64_t volume(std::span<const Axis> axes) {
  int64_t cells = 1;
  for (const Axis& axis : axes) cells *= axis.length;
  return cells;
}

Axes simplified(Axes axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.length == 1; });
  std::ranges::stable_sort(axes, std::greater{}, [](const Axis& axis) { return std::abs(axis.stride[kOut]); });
  Axes merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && merged.back().stride == advanced({}, axis.stride, axis.length)) {
      merged.back() = {merged.back().length * axis.length, axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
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

std::string lengths_text(std::span<const Axis> axes) {
  std::string text;
  for (const Axis& axis : axes) text += (text.empty() ? "" : " x ") + std::to_string(axis.length);
  return text.empty() ? "1" : text;
}

}  // namespace tilewright
