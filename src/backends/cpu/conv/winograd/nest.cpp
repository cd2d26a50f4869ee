#include "backends/cpu/conv/winograd/nest.h"

#include "backends/cpu/conv/indirection.h"

namespace tilewright::cpu {
namespace {

/// The loops around a transform along `axis`, which has its own two: over the units, and over the patches that are
/// interleaved in one. `per_unit` are the places that a unit takes in the input and in the output.
BoxAxes loops_of(int64_t images, Spatial places, std::size_t axis, int64_t spacing, const Offsets& per_unit,
                 const Nest::Strides& in, const Nest::Strides& out) {
  BoxAxes loops;
  loops.add(images, out.image, in.image)
      .add(std::exchange(places[axis], spacing) / spacing, per_unit[kOut] * out.cell[axis],
           per_unit[kIn] * in.cell[axis]);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) loops.add(places[i], out.cell[i], in.cell[i]);
  return loops;
}

}  // namespace

Nest::Nest(const Patch& patch, int64_t images, const Spatial& steps, const Side& cells, const Side& sums,
           bool holds_all_points)
    : patch_(patch), cells_(cells.strides), results_(sums.strides) {
  const auto dense = [images](const Spatial& places, int64_t bytes) {
    Buffer buffer{};
    for (std::size_t i = kSpatialAxes; i-- > 0;)
      buffer.strides.cell[i] = std::exchange(bytes, memory_product(bytes, places[i]));
    buffer.strides.image = bytes;
    buffer.point_bytes = odd_lines(memory_product(bytes, images));
    return buffer;
  };
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    if (!patch.axes[i].is_transformed()) continue;
    const int64_t points = patch.axes[i].method->points;
    levels_.push_back(
        {i, points, dense(cell_places(i, steps), cells.pitch), dense(sum_places(i, steps), sums.pitch)});
  }
  for (Level& level : levels_) {
    const bool is_last = &level == &levels_.back();
    if (is_last && holds_all_points) {
      level.cells.holds_all = level.sums.holds_all = true;
      level.cells.at = arena_.add(patch.points() * level.cells.point_bytes);
      level.sums.at = arena_.add(patch.points() * level.sums.point_bytes);
      continue;
    }
    // A point's sums replace cells that have just been read, and so are still in cache: its own, or else those of
    // the point before it, since a matrix product cannot work in place.
    const int64_t bytes = std::max(level.cells.point_bytes, level.sums.point_bytes);
    level.cells.point_bytes = level.sums.point_bytes = bytes;
    level.sums.at = arena_.add((level.points + (is_last ? 1 : 0)) * bytes);
    level.cells.at = level.sums.at + (is_last ? bytes : 0);
  }
  const Spatial counts = patch.counts(steps);
  rows_at_ = arena_.add(images * counts[0] * counts[1] * counts[2] * int64_t{sizeof(IndirectRow)});
}

Spatial Nest::cell_places(std::size_t axis, const Spatial& steps) const {
  Spatial places;
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    places[i] = i <= axis ? patch_.axes[i].slots(steps[i]) : patch_.axes[i].cells(steps[i]);
  return places;
}

Spatial Nest::sum_places(std::size_t axis, const Spatial& steps) const {
  Spatial places = patch_.counts(steps);
  for (std::size_t i = axis + 1; i < kSpatialAxes; ++i) places[i] *= patch_.axes[i].method->results;
  return places;
}

int64_t Nest::offset_of_block(const Spatial& block) const {
  int64_t offset = 0;
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    offset += block[i] * patch_.axes[i].spacing * levels_.back().cells.strides.cell[i];
  return offset;
}

Nest::Run::Pass::Pass(Method::Transform kernel, TransformPass::Loop along, BoxAxes loops, int64_t bytes)
    : transform(kernel), inner{along, {}, bytes} {
  const Axis* const adjoining = loops.find(kIn, bytes);
  if (adjoining != nullptr && adjoining->stride[kOut] == bytes) inner.bytes *= loops.take(adjoining).length;
  for (std::size_t i = inner.lines.size(); i-- > 0;) {
    const Axis loop = loops.take();
    inner.lines[i] = {loop.length, loop.stride[kIn], loop.stride[kOut]};
  }
  outer = loops;
}

Nest::Run::Run(const Nest& nest, int64_t images, const Spatial& steps, int64_t cell_bytes, int64_t sum_bytes,
               std::byte* scratch)
    : nest_(nest), scratch_(scratch) {
  Strides cells = nest.cells_;
  Strides sums = nest.results_;
  for (std::size_t depth = 0; depth < nest.levels_.size(); ++depth) {
    const Level& level = nest.levels_[depth];
    const std::size_t i = level.axis;
    const PatchAxis& axis = nest.patch_.axes[i];
    const Method& method = *axis.method;
    forward_[depth] = {method.transform_cells,
                       {method.cells, axis.spacing * cells.cell[i], level.cells.point_bytes},
                       loops_of(images, nest.cell_places(i, steps), i, axis.spacing,
                                {axis.spacing, axis.unit() * axis.stride}, cells, level.cells.strides),
                       cell_bytes};
    backward_[depth] = {method.transform_sums,
                        {method.results, level.sums.point_bytes, axis.spacing * sums.cell[i]},
                        loops_of(images, nest.sum_places(i, steps), i, axis.spacing, {axis.unit(), axis.spacing},
                                 level.sums.strides, sums),
                        sum_bytes};
    backward_[0].inner.shift += method.lost_bits;
    cells = level.cells.strides;
    sums = level.sums.strides;
  }
  list_rows(images, steps);
}

void Nest::Run::descend(std::size_t depth, int64_t point, const std::byte* cells, std::byte* sums,
                        const Multiply& multiply) const {
  const Level& level = nest_.levels_[depth];
  const int64_t first = point * level.points;
  std::byte* const own_cells = scratch_ + level.cells.offset(first);
  std::byte* const own_sums = scratch_ + level.sums.offset(first);
  if (cells != nullptr) forward_[depth](cells, own_cells);
  if (&level != &nest_.levels_.back()) {
    for (int64_t i = 0; i < level.points; ++i) {
      descend(depth + 1, first + i, cells != nullptr ? own_cells + i * level.cells.point_bytes : nullptr,
              sums != nullptr ? own_sums + i * level.sums.point_bytes : nullptr, multiply);
    }
  } else if (multiply) {
    multiply({{first, level.points}, level.cells.point_bytes, level.sums.point_bytes}, operands(first));
  }
  if (sums != nullptr) backward_[depth](own_sums, sums);
}

void Nest::Run::list_rows(int64_t images, const Spatial& steps) {
  const Strides& cells = nest_.levels_.back().cells.strides;
  const Strides& sums = nest_.levels_.back().sums.strides;
  const Spatial counts = nest_.patch_.counts(steps);
  BoxAxes patches;
  patches.add(images, sums.image, cells.image);
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    patches.add(counts[i], sums.cell[i], nest_.patch_.axes[i].slots_per_patch() * cells.cell[i]);
  const Axis line = patches.take();
  patches.for_each([&](const Offsets& at) {
    list_evenly({at[kIn], at[kOut]}, {line.stride[kIn], line.stride[kOut]}, line.length,
                reinterpret_cast<IndirectRow*>(scratch_ + nest_.rows_at_) + rows_);
    rows_ += line.length;
  });
}

MicroGemm Nest::Run::operands(int64_t point) const {
  const Level& last = nest_.levels_.back();
  return {.a = scratch_ + last.cells.offset(point),
          .c = scratch_ + last.sums.offset(point),
          .rows = reinterpret_cast<const IndirectRow*>(scratch_ + nest_.rows_at_),
          .m = rows_};
}

}  // namespace tilewright::cpu
