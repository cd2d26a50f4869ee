// The strided copy for tiles whose shapes are known only at run time. Where there are a few shapes, a TileStage
// prepares them better.
#pragma once

#include <span>

#include "backends/cpu/copy/box_kernels.h"

namespace tilewright::cpu {

/// A few axes in any order, held without allocating.
class BoxAxes {
 public:
  /// Joins the axis to any that it continues, in both operands.
  BoxAxes& add(int64_t length, int64_t out_stride, int64_t in_stride);

  bool is_empty() const { return empty_; }
  /// The axis along which an operand has that stride, if there is one.
  const Axis* find(std::size_t operand, int64_t stride) const;
  /// Removes an axis: the one given, or else the one with the shortest strides, or else gives one of length 1.
  Axis take(const Axis* axis = nullptr);

  /// Calls visit(offsets) for every cell, the shortest strides fastest.
  template <class Visit>
  void for_each(Visit visit) const {
    if (!empty_) for_each_cell(std::span(axes_.data(), count_), visit);
  }

 private:
  std::array<Axis, 10> axes_;  ///< The longest strides first.
  std::size_t count_ = 0;
  bool empty_ = false;
};

class BoxMover {
 public:
  /// For elements of 1, 2, 4 or 8 bytes.
  BoxMover(int64_t element_bytes, const Target& target);

  /// On the calling thread. It touches nothing but the elements.
  void move(BoxAxes axes, const std::byte* from, std::byte* to) const;

 private:
  BoxKernels::Move choose(BoxAxes& axes, Slab& slab) const;

  int64_t element_;
  const BoxKernels::Moves* moves_;
};

}  // namespace tilewright::cpu
