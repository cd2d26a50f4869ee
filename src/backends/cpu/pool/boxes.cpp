#include "backends/cpu/pool/boxes.h"

#include <cstdlib>

namespace tilewright::cpu {
namespace {

/// A box as a loop nest, with these strides for every operand.
Axes nest_of(const PoolIndex& extent, const PoolIndex& strides, Order order) {
  Axes nest;
  for (const PoolAxis axis : axes_of(order)) nest.push_back({extent[axis], {strides[axis], strides[axis]}});
  return nest;
}

TileGrid make_grid(const PoolIndex& lengths, const PoolIndex& extent, Order order) {
  Axes nest{{lengths[kImage]}};
  Lengths tile{1};
  for (const PoolAxis axis : axes_of(order)) {
    nest.push_back({lengths[axis]});
    tile.push_back(extent[axis]);
  }
  return {std::move(nest), std::move(tile), {}};
}

}  // namespace

Order order_of(const PoolIndex& strides) {
  const auto is_inner = [&](PoolAxis axis) {
    return strides[axis] != 0 && std::abs(strides[axis]) < std::abs(strides[kChannel]);
  };
  return strides[kChannel] == 0 || is_inner(kDepth) || is_inner(kHeight) || is_inner(kWidth) ? Order::planar
                                                                                             : Order::channels_last;
}

PoolIndex each_axis(const Pooling& pooling, int64_t WindowAxis::* field) {
  PoolIndex values{};
  std::ranges::transform(pooling.axes, values.begin(), field);
  return values;
}

int64_t bytes_of(const Pooling& pooling, int64_t WindowAxis::* field, int64_t element_bytes) {
  const PoolIndex lengths = each_axis(pooling, field);
  return bounded_product(lengths[kImage] * cells_in(lengths), element_bytes).value_or(kMaxBytes);
}

Explanation::Figure figure(std::string_view what, const PoolIndex& extent) {
  return {concat(what, " (channels, depth, height, width)"), {extent.begin() + 1, extent.end()}};
}

BoxGrid::BoxGrid(const PoolIndex& lengths, const PoolIndex& extent, Order order)
    : axes_(axes_of(order)), grid_(make_grid(lengths, extent, order)) {}

BoxReader::BoxReader(const BoxedTensor& tensor, bool gather, const Target& target)
    : tensor_(tensor), range_{0, tensor.element_bytes} {
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
    (tensor.strides[axis] < 0 ? range_.begin : range_.end) += (tensor.lengths[axis] - 1) * tensor.strides[axis];
  }
  if (gather)
    gather_.emplace(nest_of(tensor.extent, tensor.strides, tensor.order), kIn, tensor.element_bytes, target);
}

BoxView BoxReader::read(const std::byte* tensor, const Box& box, std::byte* buffer) const {
  if (!gather_)
    return {
        tensor + offset_of(box, tensor_.strides), tensor_.strides, {tensor + range_.begin, tensor + range_.end}};
  // One shape serves all: the largest box is gathered, stepping back to stay inside the tensor.
  Box gathered = box;
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
    gathered[axis].first = std::min(box[axis].first, tensor_.lengths[axis] - tensor_.extent[axis]);
  }
  gather_->move(tensor + offset_of(gathered, tensor_.strides), buffer);
  const PoolIndex strides = dense_strides(tensor_.extent, tensor_.order, tensor_.element_bytes);
  return {buffer + (offset_of(box, strides) - offset_of(gathered, strides)),
          strides,
          {buffer, buffer + cells_in(tensor_.extent) * tensor_.element_bytes}};
}

BoxWriter::BoxWriter(const BoxedTensor& tensor, bool may_stream, const Target& target)
    : tensor_(tensor),
      inner_(axes_in_a_run(tensor.extent, tensor.strides, tensor.order, tensor.element_bytes)),
      piece_(std::clamp<int64_t>(target.l1_bytes / 16, kLineBytes, BufferedWriter::kCapacity) /
             tensor.element_bytes) {
  const BoxAxes axes = axes_of(tensor.order);
  int64_t run_bytes = tensor.element_bytes;
  for (std::size_t place = axes.size() - inner_; place < axes.size(); ++place)
    run_bytes *= tensor.extent[axes[place]];
  // A shorter run may not hold one whole line.
  stream_ = may_stream && run_bytes >= 2 * kLineBytes;
  if (inner_ > 0 && (run_bytes > tensor.element_bytes || is_dense())) return;

  scatters_.resize(std::size_t{1} << axes.size());
  for (std::size_t shape = 0; shape < scatters_.size(); ++shape) {
    PoolIndex extent = tensor.extent;
    for (std::size_t axis = kChannel; axis < kPoolAxes; ++axis) {
      if ((shape >> (axis - kChannel) & 1) != 0) extent[axis] = tensor.lengths[axis] % extent[axis];
    }
    if (cells_in(extent) > 0)
      scatters_[shape].emplace(nest_of(extent, tensor.strides, tensor.order), kOut, tensor.element_bytes, target);
  }
}

void BoxWriter::copy(std::byte* tensor, const Box& box, const std::byte* from, BufferedWriter& writer) const {
  const PoolIndex extent = extent_of(box);
  std::byte* const corner = this->corner(tensor, box);
  if (!scatters_.empty()) return scatters_[shape_of(extent)]->move(from, corner);
  const int64_t size = tensor_.element_bytes;
  for_each_run(extent, tensor_.order, axes_in_a_run(extent, tensor_.strides, tensor_.order, size),
               [&](const PoolIndex& at, int64_t cells) {
                 std::byte* const out = corner + dot(at, tensor_.strides);
                 stream_ ? writer.stream(from, out, cells * size)
                         : static_cast<void>(std::memcpy(out, from, cells * size));
                 from += cells * size;
               });
}

std::size_t BoxWriter::shape_of(const PoolIndex& extent) const {
  std::size_t shape = 0;
  for (std::size_t axis = kChannel; axis < kPoolAxes; ++axis) {
    if (extent[axis] != tensor_.extent[axis]) shape |= std::size_t{1} << (axis - kChannel);
  }
  return shape;
}

}  // namespace tilewright::cpu
