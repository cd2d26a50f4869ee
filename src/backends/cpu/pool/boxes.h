// The kernels of pooling and resizing work on a box of a tensor at a time, with either the channels or the rows
// adjacent in memory. These classes give them that, whatever the tensor's strides are.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/buffered_writer.h"
#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/pool/box.h"
#include "ops/pool.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {

/// Outermost first. A box never has more than one image.
using BoxAxes = std::array<PoolAxis, 4>;
constexpr BoxAxes axes_of(Order order) {
  return order == Order::planar ? BoxAxes{kChannel, kDepth, kHeight, kWidth}
                                : BoxAxes{kDepth, kHeight, kWidth, kChannel};
}

/// The order that a tensor is nearest to.
Order order_of(const PoolIndex& strides);

/// One field of each axis: its `length`, or its `windows`.
PoolIndex each_axis(const Pooling& pooling, int64_t WindowAxis::* field);

/// The size of a tensor with those lengths, or about kMaxBytes if that is less.
int64_t bytes_of(const Pooling& pooling, int64_t WindowAxis::* field, int64_t element_bytes);

inline int64_t touched_bytes(const MaxPoolGradProblem& problem) {
  return bytes_of(problem, &WindowAxis::length, 2 * size_of(problem.dtype)) +
         bytes_of(problem, &WindowAxis::windows, size_of(problem.dtype));
}

/// For a plan's explanation.
Explanation::Figure figure(std::string_view what, const PoolIndex& extent);

constexpr int64_t cells_in(const PoolIndex& extent) {
  return extent[kChannel] * extent[kDepth] * extent[kHeight] * extent[kWidth];
}

constexpr PoolIndex extent_of(const Box& box) {
  return {box[0].count, box[1].count, box[2].count, box[3].count, box[4].count};
}

constexpr int64_t offset_of(const Box& box, const PoolIndex& strides) {
  int64_t offset = 0;
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) offset += box[axis].first * strides[axis];
  return offset;
}

/// The place of the i-th in row-major order.
constexpr PoolIndex unravel(int64_t i, const PoolIndex& lengths) {
  PoolIndex place{};
  for (std::size_t axis = kPoolAxes; axis-- > 0; i /= lengths[axis]) place[axis] = i % lengths[axis];
  return place;
}

constexpr PoolIndex dense_strides(const PoolIndex& extent, Order order, int64_t element_bytes) {
  PoolIndex strides{};
  const BoxAxes axes = axes_of(order);
  for (std::size_t place = axes.size(); place-- > 0;) {
    strides[axes[place]] = element_bytes;
    element_bytes *= extent[axes[place]];
  }
  return strides;
}

/// How many of a box's innermost axes make one run of adjacent elements.
constexpr std::size_t axes_in_a_run(const PoolIndex& extent, const PoolIndex& strides, Order order,
                                    int64_t element_bytes) {
  const BoxAxes axes = axes_of(order);
  std::size_t count = 0;
  for (; count < axes.size(); ++count) {
    const PoolAxis axis = axes[axes.size() - 1 - count];
    if (extent[axis] > 1 && strides[axis] != element_bytes) break;
    element_bytes *= extent[axis];
  }
  return count;
}

/// Calls visit(place, cells) for each run that the `inner` innermost axes make, with its place in the box.
template <class Visit>
void for_each_run(PoolIndex extent, Order order, std::size_t inner, Visit visit) {
  const BoxAxes axes = axes_of(order);
  int64_t cells = 1;
  for (std::size_t place = axes.size() - inner; place < axes.size(); ++place)
    cells *= std::exchange(extent[axes[place]], 1);
  PoolIndex at{};
  for (at[axes[0]] = 0; at[axes[0]] < extent[axes[0]]; ++at[axes[0]]) {
    for (at[axes[1]] = 0; at[axes[1]] < extent[axes[1]]; ++at[axes[1]]) {
      for (at[axes[2]] = 0; at[axes[2]] < extent[axes[2]]; ++at[axes[2]]) visit(at, cells);
    }
  }
}

/// Calls visit(part) for the parts of at most `extent` that a box is cut into along the plane, in row-major order.
template <class Visit>
void for_each_part(const Box& box, const PoolIndex& extent, Visit visit) {
  Box part = box;
  const auto along = [&](PoolAxis axis, auto inner) {
    for (int64_t first = box[axis].first; first < box[axis].end(); first += extent[axis]) {
      part[axis] = {first, std::min(extent[axis], box[axis].end() - first)};
      inner();
    }
  };
  along(kDepth, [&] { along(kHeight, [&] { along(kWidth, [&] { visit(part); }); }); });
}

/// The boxes of `extent` that cover `lengths`, in an order's sequence.
class BoxGrid {
 public:
  BoxGrid(const PoolIndex& lengths, const PoolIndex& extent, Order order);

  int64_t boxes() const { return grid_.tiles(); }

  template <class Visit>
  void for_each(int64_t begin, int64_t end, Visit visit) const {
    for (TileGrid::Cursor cursor(grid_, begin); begin < end; ++begin, cursor.advance()) {
      Box box{cursor.along(0)};
      for (std::size_t place = 0; place < axes_.size(); ++place) box[axes_[place]] = cursor.along(place + 1);
      visit(box);
    }
  }

 private:
  BoxAxes axes_;
  TileGrid grid_;
};

/// The size of a buffer, with room for a vector to overrun it.
constexpr int64_t padded_buffer(int64_t bytes) { return bytes == 0 ? 0 : round_up(bytes, kLineBytes) + kLineBytes; }

inline int64_t float_lanes(const Target& target) { return target.vector_bytes() / 4; }

/// A tensor, and the largest box of it that a kernel takes.
struct BoxedTensor {
  PoolIndex lengths;
  PoolIndex strides;
  int64_t element_bytes;
  PoolIndex extent;
  Order order;

  bool has_adjacent_cells() const { return axes_in_a_run(extent, strides, order, element_bytes) > 0; }
  int64_t buffer_bytes() const { return padded_buffer(cells_in(extent) * element_bytes); }
};

class BoxReader {
 public:
  /// `gather` copies each box to a buffer first, and is needed unless the tensor has adjacent cells.
  BoxReader(const BoxedTensor& tensor, bool gather, const Target& target);
  BoxReader(const BoxedTensor& tensor, const Target& target)
      : BoxReader(tensor, !tensor.has_adjacent_cells(), target) {}

  int64_t buffer_bytes() const { return gather_ ? tensor_.buffer_bytes() : 0; }
  BoxView read(const std::byte* tensor, const Box& box, std::byte* buffer) const;

 private:
  BoxedTensor tensor_;
  ByteRange range_;
  std::optional<TileStage> gather_;
};

class BoxWriter {
 public:
  /// The boxes are those of a BoxGrid.
  BoxWriter(const BoxedTensor& tensor, bool may_stream, const Target& target);

  int64_t buffer_bytes() const { return scatters_.empty() ? 0 : tensor_.buffer_bytes(); }
  const PoolIndex& strides() const { return tensor_.strides; }
  bool streams() const { return stream_; }
  /// Whether every box lies in the tensor as in a dense buffer.
  bool is_dense() const { return inner_ == BoxAxes{}.size(); }

  std::byte* corner(std::byte* tensor, const Box& box) const { return tensor + offset_of(box, tensor_.strides); }

  /// From a dense buffer in the box's order.
  void copy(std::byte* tensor, const Box& box, const std::byte* from, BufferedWriter& writer) const;

  /// produce(first, count, to) gives that many elements of the box, counted in its order.
  template <class Produce>
  void write(std::byte* tensor, const Box& box, std::byte* buffer, BufferedWriter& writer, Produce produce) const {
    const PoolIndex extent = extent_of(box);
    std::byte* const corner = this->corner(tensor, box);
    if (!scatters_.empty()) {
      produce(0, cells_in(extent), buffer);
      return scatters_[shape_of(extent)]->move(buffer, corner);
    }
    const int64_t size = tensor_.element_bytes;
    int64_t first = 0;
    for_each_run(extent, tensor_.order, axes_in_a_run(extent, tensor_.strides, tensor_.order, size),
                 [&](const PoolIndex& at, int64_t cells) {
                   std::byte* const out = corner + dot(at, tensor_.strides);
                   if (!stream_) produce(first, cells, out);
                   for (int64_t done = 0; stream_ && done < cells; done += piece_) {
                     const int64_t count = std::min(piece_, cells - done);
                     produce(first + done, count, writer.open(out + done * size));
                     writer.close(count * size);
                   }
                   first += cells;
                 });
  }

 private:
  /// A bit for each axis on which the box is the shorter last one.
  std::size_t shape_of(const PoolIndex& extent) const;

  BoxedTensor tensor_;
  std::size_t inner_;  ///< The axes in a full box's runs.
  int64_t piece_;      ///< Elements streamed at a time.
  bool stream_;
  std::vector<std::optional<TileStage>> scatters_;  ///< Per shape, unless the tensor has adjacent cells.
};

}  // namespace tilewright::cpu
