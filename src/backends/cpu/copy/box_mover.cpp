#include "backends/cpu/copy/box_mover.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

bool continues(const Axis& outer, const Axis& inner) {
  return outer.stride == advanced({}, inner.stride, inner.length);
}

int64_t reach(const Axis& axis) { return std::abs(axis.stride[kOut]) + std::abs(axis.stride[kIn]); }

}  // namespace

BoxAxes& BoxAxes::add(int64_t length, int64_t out_stride, int64_t in_stride) {
  empty_ |= length < 1;
  if (length <= 1) return *this;
  const Axis axis{length, {out_stride, in_stride}};
  for (const Axis& other : std::span(axes_.data(), count_)) {
    const bool is_inner = continues(other, axis);
    if (!is_inner && !continues(axis, other)) continue;
    const Axis taken = take(&other);
    const Offsets& stride = (is_inner ? axis : taken).stride;
    return add(length * taken.length, stride[kOut], stride[kIn]);
  }
  std::size_t place = count_++;
  for (; place > 0 && reach(axes_[place - 1]) < reach(axis); --place) axes_[place] = axes_[place - 1];
  axes_[place] = axis;
  return *this;
}

const Axis* BoxAxes::find(std::size_t operand, int64_t stride) const {
  for (const Axis& axis : std::span(axes_.data(), count_)) {
    if (axis.stride[operand] == stride) return &axis;
  }
  return nullptr;
}

Axis BoxAxes::take(const Axis* axis) {
  if (count_ == 0) return {};
  std::size_t place = axis != nullptr ? axis - axes_.data() : count_ - 1;
  const Axis taken = axes_[place];
  for (--count_; place < count_; ++place) axes_[place] = axes_[place + 1];
  return taken;
}

BoxMover::BoxMover(int64_t element_bytes, const Target& target)
    : element_(element_bytes),
      moves_(&kernels_for<BoxKernels>(target)
                  .by_log_size[std::countr_zero(static_cast<std::uint64_t>(element_bytes))]) {}

/// Takes the slab's two inner axes.
BoxKernels::Move BoxMover::choose(BoxAxes& axes, Slab& slab) const {
  constexpr int64_t kSquareBytes = 16;
  auto& [outer, middle, inner] = slab;
  inner = axes.take(axes.find(kOut, element_));
  const bool writes_rows = inner.stride[kOut] == element_;
  if (writes_rows && inner.stride[kIn] == element_) {
    middle = axes.take();
    return moves_->rows;
  }
  middle = axes.take(axes.find(kIn, element_));
  if (writes_rows && middle.stride[kIn] == element_) {
    if (std::min(inner.length, middle.length) * element_ >= kSquareBytes) return moves_->transpose;
    if (inner.length <= BoxKernels::kMostZipped && middle.stride[kOut] == inner.length * element_)
      return moves_->zip[inner.length];
    if (middle.length <= BoxKernels::kMostZipped && inner.stride[kIn] == middle.length * element_)
      return moves_->unzip[middle.length];
  }
  if (writes_rows && inner.stride[kIn] == 2 * element_) return moves_->every_second;
  if (inner.length <= BoxKernels::kMostZipped && middle.length > inner.length) std::swap(inner, middle);
  return moves_->elements;
}

void BoxMover::move(BoxAxes axes, const std::byte* from, std::byte* to) const {
  Slab slab;
  const BoxKernels::Move kernel = choose(axes, slab);
  slab.outer = axes.take();
  axes.for_each([&](const Offsets& at) { kernel(from + at[kIn], to + at[kOut], slab); });
}

}  // namespace tilewright::cpu
