#include "cann/operand.h"

#include <algorithm>

#include "cann/status.h"

namespace tilewright::cann {
namespace {

constexpr std::size_t kMostAxes = 8;
// In elements. It keeps every sum of offsets and sizes, in bytes, far from overflowing.
constexpr int64_t kLongestReach = int64_t{1} << 50;

void check_format(std::string_view name, int format) {
  constexpr std::array kPlain{ACL_FORMAT_ND,   ACL_FORMAT_NC,   ACL_FORMAT_NCL,   ACL_FORMAT_NCHW,
                              ACL_FORMAT_NHWC, ACL_FORMAT_HWCN, ACL_FORMAT_NCDHW, ACL_FORMAT_NDHWC};
  if (std::ranges::count(kPlain, format) == 0)
    invalid(name, " has format ", format,
            ", but must have a plain one: ND, NC, NCL, NCHW, NHWC, HWCN, NCDHW or NDHWC");
}

void check_reach(std::string_view name, const Dims& shape, const Dims& strides, int64_t offset) {
  bool fits = offset >= 0 && offset <= kLongestReach;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    fits = fits && shape[axis] >= 0 && strides[axis] >= 0 &&
           strides[axis] <= kLongestReach / std::max<int64_t>(shape[axis], 1);
  }
  if (!fits) {
    invalid(name, " has shape ", shape, ", strides ", strides, " and offset ", offset,
            ", but none may be negative, or reach beyond 2^50 elements");
  }
}

/// Counts pairs of elements instead.
void pair_up(std::string_view name, Dims& shape, Dims& strides, int64_t& offset) {
  const std::size_t last = shape.size() - 1;
  bool whole = !shape.empty() && shape[last] % 2 == 0 && strides[last] == 1 && offset % 2 == 0;
  for (std::size_t axis = 0; whole && axis < last; ++axis) {
    whole = shape[axis] == 1 || strides[axis] % 2 == 0;
    strides[axis] /= 2;
  }
  if (!whole) invalid(name, " has 4-bit elements, so its rows must be dense, and start and end on whole bytes");
  shape[last] /= 2;
  offset /= 2;
}

}  // namespace

Operand Operand::permuted(const Dims& axes) const {
  Operand view = *this;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    view.desc.shape[axis] = desc.shape[axes[axis]];
    view.desc.strides[axis] = desc.strides[axes[axis]];
  }
  return view;
}

Operand Operand::split(std::size_t axis, int64_t outer) const {
  Dims lengths;
  Dims strides;
  for (std::size_t each = 0; each < rank(); ++each) {
    int64_t length = desc.shape[each];
    if (each == axis) {
      length /= outer;
      lengths.push_back(outer);
      strides.push_back(length * desc.strides[each]);
    }
    lengths.push_back(length);
    strides.push_back(desc.strides[each]);
  }
  return viewed_as({dtype(), lengths, strides});
}

Operand Operand::batched(std::size_t wanted) const { return rank() < wanted ? split(0, 1) : *this; }

acl::Range Operand::range_at(const void* address) const {
  int64_t cells = 1;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (desc.shape[axis] == 0) return {address, 0};
    cells += (desc.shape[axis] - 1) * desc.strides[axis];
  }
  return {address, static_cast<std::size_t>(cells * desc.element_bytes()), static_cast<std::size_t>(offset)};
}

Argument checked_argument(std::string_view name, const Tensor::Description& view, Types allowed) {
  check_type(name, view.type, allowed);
  check_format(name, view.format);
  if (view.shape.size() > kMostAxes)
    invalid(name, " has ", view.shape.size(), " axes, but may have at most ", kMostAxes);
  Dims shape = view.shape;
  Dims strides = view.strides;
  int64_t offset = view.offset;
  check_reach(name, shape, strides, offset);
  if (kFloat4.has(view.type)) pair_up(name, shape, strides, offset);
  const auto type = static_cast<aclDataType>(view.type);
  const TensorDesc desc(dtype_of(type), shape, strides);
  if (desc.elements() > kLongestReach) invalid(name, " has shape ", shape, ", but must not exceed 2^50 elements");
  return {{name, desc, offset * desc.element_bytes()}, type, static_cast<aclFormat>(view.format)};
}

void check_rank(const Operand& operand, std::size_t least, std::size_t most) {
  if (operand.rank() >= least && operand.rank() <= most) return;
  invalid(operand.name, " has shape ", operand.shape(), ", but must have ", least,
          least == most ? "" : acl::text(" to ", most), " axes");
}

void check_shape(const Operand& operand, const Dims& shape) {
  if (operand.shape() != shape) invalid(operand.name, " has shape ", operand.shape(), ", but must have ", shape);
}

void check_elements(const Operand& operand, int64_t count) {
  if (operand.desc.elements() != count)
    invalid(operand.name, " has shape ", operand.shape(), ", but must have ", count, " elements");
}

void check_channels_first(const Argument& argument) {
  if (argument.is_channels_last() || argument.format == ACL_FORMAT_HWCN)
    invalid(argument.name, " has format ", argument.format,
            ", but must have its channels first: NCL, NCHW, NCDHW or ND");
}

std::size_t checked_axis(std::string_view name, int64_t axis, std::size_t rank) {
  const auto axes = std::max<int64_t>(static_cast<int64_t>(rank), 1);
  if (axis < -axes || axis >= axes) invalid(name, " is ", axis, ", but must be ", -axes, " to ", axes - 1);
  return static_cast<std::size_t>(axis < 0 ? axis + axes : axis);
}

bool meet(const acl::Range& a, const acl::Range& b) {
  const auto begin = [](const acl::Range& range) {
    return reinterpret_cast<std::uintptr_t>(range.address) + range.offset;
  };
  return std::max(begin(a), begin(b)) < std::min(begin(a) + a.size, begin(b) + b.size);
}

}  // namespace tilewright::cann
