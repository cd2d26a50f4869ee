#include "core/layout.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/integers.h"

namespace tilewright {
namespace {

/// The axes that move through memory, the longest stride first.
std::vector<std::size_t> moving_axes(const Dims& bytes) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; axis < bytes.size(); ++axis) {
    if (bytes[axis] != 0) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater{}, [&](std::size_t axis) { return std::abs(bytes[axis]); });
  return axes;
}

}  // namespace

std::optional<int64_t> dense_size(const Dims& shape, int64_t unit) {
  std::optional<int64_t> size = unit;
  bool empty = false;
  for (const int64_t length : shape) {
    empty |= length == 0;
    size = bounded_product(*size, std::max<int64_t>(length, 1));
    if (length < 0 || !size) return std::nullopt;
  }
  return empty ? 0 : size;
}

Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = bounded_product(stride, std::max<int64_t>(shape[axis], 1)).value_or(0);
  }
  return strides;
}

TensorDesc dense_like(const TensorDesc& like, const Dims& shape) {
  TensorDesc desc(like.dtype, shape);
  desc.opaque_bytes = like.opaque_bytes;
  return desc;
}

TensorDesc dense_in_order_of(const TensorDesc& like, DType dtype) {
  return {dtype, like.shape, dense_in_order_of(like, like.shape).strides};
}

TensorDesc dense_in_order_of(const TensorDesc& like, const Dims& shape) {
  // An axis that does not move says nothing about order, so it keeps its row-major place. But one that grows from
  // length 1 goes by its stride, which is all that tells channels-last (N, C, 1, 1) from planar.
  Dims steps = Dims::filled(like.rank(), 0);
  for (std::size_t axis = 0; axis < like.rank() && !is_empty(like); ++axis) {
    const bool hint = shape[axis] > 1 && like.strides[axis] > 1 && like.strides[axis] <= kMaxBytes;
    // Of two axes with one stride, the one of length 1 is the inner.
    if (like.shape[axis] > 1) {
      steps[axis] = 2 * like.strides[axis];
    } else if (hint) {
      steps[axis] = 2 * like.strides[axis] - 1;
    }
  }
  std::vector<std::size_t> moving = moving_axes(steps);
  TensorDesc desc = dense_like(like, shape);
  int64_t stride = 1;
  for (std::size_t place = like.rank(); place-- > 0;) {
    std::size_t axis = place;
    if (steps[place] != 0) {
      axis = moving.back();
      moving.pop_back();
    }
    desc.strides[axis] = stride;
    // A shape this large is refused later, by its name.
    stride = bounded_product(stride, std::max<int64_t>(shape[axis], 1)).value_or(kMaxBytes);
  }
  return desc;
}

bool is_empty(const TensorDesc& desc) { return std::ranges::find(desc.shape, 0) != desc.shape.end(); }

Dims byte_strides(const TensorDesc& desc) {
  Dims bytes = Dims::filled(desc.rank(), 0);
  if (is_empty(desc)) return bytes;
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
    if (desc.shape[axis] > 1) bytes[axis] = desc.strides[axis] * desc.element_bytes();
  }
  return bytes;
}

std::optional<ByteRange> byte_range(const TensorDesc& desc) {
  if (is_empty(desc)) return ByteRange{};
  ByteRange range{0, desc.element_bytes()};
  for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
    const auto reach = bounded_product((desc.shape[axis] - 1) * desc.element_bytes(), desc.strides[axis]);
    if (!reach) return std::nullopt;
    (*reach < 0 ? range.begin : range.end) += *reach;
    if (range.end - range.begin > kMaxBytes) return std::nullopt;
  }
  return range;
}

bool may_overlap_itself(const TensorDesc& desc) {
  if (is_empty(desc)) return false;
  const Dims bytes = byte_strides(desc);
  const std::vector<std::size_t> axes = moving_axes(bytes);
  if (std::ssize(axes) != std::ranges::count_if(desc.shape, [](int64_t length) { return length > 1; })) return true;
  int64_t spanned = desc.element_bytes();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (std::abs(bytes[*axis]) < spanned) return true;
    spanned += std::abs(bytes[*axis]) * (desc.shape[*axis] - 1);
  }
  return false;
}

int64_t alignment_of(DType dtype) {
  if (dtype == DType::opaque) return 1;
  return dtype == DType::c64 || dtype == DType::c128 ? size_of(dtype) / 2 : size_of(dtype);
}

}  // namespace tilewright
