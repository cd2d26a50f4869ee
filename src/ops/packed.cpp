#include "ops/packed.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "ops/arguments.h"

namespace tilewright {
namespace {

constexpr int64_t kUsualC0Bytes = 32;  // The Ascend core's unit of data movement, and so the usual C0.
constexpr int64_t kFractalRows = 16;   // The height of its matrix unit.

// Each group that is merged into a filter costs a few copies. Real layouts merge at most 32.
constexpr int64_t kMaxMergedGroups = 1024;

struct FormatInfo {
  std::string_view name;
  std::string_view logical_shape;
  std::size_t min_rank;
  std::size_t max_rank;
};

// In the order of the enumeration.
constexpr auto kFormats = std::to_array<FormatInfo>({
    {"NC1HWC0", "(N, C, H, W)", 4, 4},
    {"NDC1HWC0", "(N, C, D, H, W)", 5, 5},
    {"FRACTAL_NZ", "(..., M, N), with at most 30 axes", 2, kMaxRank - 2},
    {"FRACTAL_Z", "(O, C, H, W)", 4, 4},
    {"FRACTAL_Z_3D", "(O, C, D, H, W)", 5, 5},
});

/// A step of `times` cells along one axis of the packed tensor.
struct PackedStep {
  std::size_t axis = 0;
  int64_t times = 1;
};

/// Where one axis of the logical tensor goes: index i to outer * (i / block) + inner * (i % block).
struct Placement {
  PackedStep outer;
  int64_t block = 1;
  PackedStep inner{};
};

struct Layout {
  Dims packed_shape;
  std::vector<Placement> placements;  ///< One per logical axis.
  // Of filters: `merged` groups at a time lie along the diagonal of one filter.
  int64_t groups = 1;
  int64_t merged = 1;
  PackedStep next_filter{};
};

Layout filter_layout(std::string_view op, const Dims& shape, int64_t c0, int64_t groups) {
  if (groups < 1 || shape[0] % groups != 0) {
    fail(op, "groups is ", groups, ", but must be positive and divide the filter's ", shape[0], " output channels");
  }
  const auto times = [&](int64_t a, int64_t b) {
    if (const auto product = bounded_product(a, b)) return *product;
    fail(op, "a filter of shape ", shape, " is too large to pack with c0 ", c0, " and groups ", groups);
  };
  const int64_t rows = shape[0] / groups;
  // The fewest groups that fill whole blocks both ways.
  const int64_t for_columns = c0 / std::gcd(shape[1], c0);
  const int64_t for_rows = kFractalRows / std::gcd(rows, kFractalRows);
  const int64_t merged = std::min(groups, times(for_columns / std::gcd(for_columns, for_rows), for_rows));
  if (merged > kMaxMergedGroups) {
    fail(op, "c0 is ", c0, ", which would merge ", merged, " groups, but at most ", kMaxMergedGroups, " can be");
  }
  const bool has_depth = shape.size() == 5;
  const int64_t width = shape[shape.size() - 1];
  const int64_t plane = times(shape[shape.size() - 2], width);
  const int64_t slice = times(plane, ceil_div(times(merged, shape[1]), c0));
  const int64_t filter = times(slice, has_depth ? shape[2] : 1);

  Layout layout{{times(filter, ceil_div(groups, merged)), ceil_div(merged * rows, kFractalRows), kFractalRows, c0},
                {{{1}, kFractalRows, {2}}, {{0, plane}, c0, {3}}},
                groups,
                merged,
                {0, filter}};
  if (has_depth) layout.placements.push_back({{0, slice}});
  layout.placements.push_back({{0, width}});
  layout.placements.push_back({{0}});
  return layout;
}

Layout matrix_layout(const Dims& shape, int64_t c0) {
  const std::size_t batch = shape.size() - 2;
  Layout layout;
  for (std::size_t axis = 0; axis < batch; ++axis) {
    layout.packed_shape.push_back(shape[axis]);
    layout.placements.push_back({{axis}});
  }
  for (const int64_t length :
       {ceil_div(shape[batch + 1], c0), ceil_div(shape[batch], kFractalRows), kFractalRows, c0}) {
    layout.packed_shape.push_back(length);
  }
  layout.placements.push_back({{batch + 1}, kFractalRows, {batch + 2}});
  layout.placements.push_back({{batch}, c0, {batch + 3}});
  return layout;
}

/// `shape_name` is what the caller knows the logical shape as.
Layout checked_layout(std::string_view op, PackedFormat format, std::string_view shape_name, const Dims& shape,
                      int64_t c0, int64_t groups) {
  if (static_cast<std::size_t>(format) >= kFormats.size()) {
    fail(op, "format is ", static_cast<int>(format), ", but must be a PackedFormat");
  }
  const FormatInfo& info = kFormats[static_cast<std::size_t>(format)];
  if (shape.size() < info.min_rank || shape.size() > info.max_rank) {
    fail(op, shape_name, " is ", shape, ", but ", info.name, " needs ", info.logical_shape);
  }
  if (c0 < 1) fail(op, "c0, the length of the packed tensor's last axis, is ", c0, ", but must be positive");
  if (format == PackedFormat::fractal_z || format == PackedFormat::fractal_z_3d) {
    return filter_layout(op, shape, c0, groups);
  }
  if (groups != 1) fail(op, "groups is ", groups, ", but must be 1 for ", info.name, ", which is not for filters");
  if (format == PackedFormat::fractal_nz) return matrix_layout(shape, c0);
  const int64_t c1 = ceil_div(shape[1], c0);
  if (format == PackedFormat::nc1hwc0) {
    return {{shape[0], c1, shape[2], shape[3], c0}, {{{0}}, {{1}, c0, {4}}, {{2}}, {{3}}}};
  }
  return {{shape[0], shape[2], c1, shape[3], shape[4], c0}, {{{0}}, {{2}, c0, {5}}, {{1}}, {{3}}, {{4}}}};
}

/// Cells that one strided copy can move. Its operands are the packed tensor (kOut) and the logical one (kIn).
struct Box {
  Axes axes;
  Offsets origin{};
};

/// Finds the boxes of a layout, given the two tensors' strides.
class BoxCutter {
 public:
  BoxCutter(const Layout& layout, const TensorDesc& packed, const TensorDesc& logical)
      : layout_(layout),
        packed_(packed),
        shape_(logical.shape),
        packed_strides_(byte_strides(packed)),
        logical_strides_(byte_strides(logical)) {}

  std::vector<Box> data() const {
    std::vector<Box> all;
    const int64_t rows = shape_[0] / layout_.groups;
    for (int64_t group = 0; group < layout_.merged; ++group) {
      const Axis filters{ceil_div(layout_.groups - group, layout_.merged),
                         {bytes(layout_.next_filter), layout_.merged * rows * logical_strides_[0]}};
      std::vector<Box> boxes{{{filters}, {0, group * rows * logical_strides_[0]}}};
      for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        const int64_t length = axis == 0 ? rows : shape_[axis];
        boxes = extended(boxes, axis, axis < 2 ? group * length : 0, length);
      }
      all.insert(all.end(), boxes.begin(), boxes.end());
    }
    return all;
  }

  /// Whole blocks are cleared, not only their padding, as they are longer runs.
  std::vector<Box> blocks_with_padding() const {
    if (layout_.groups > 1) {
      Box everything;
      for (std::size_t axis = 0; axis < packed_.rank(); ++axis) {
        everything.axes.push_back({packed_.shape[axis], {packed_strides_[axis]}});
      }
      return {everything};
    }
    std::vector<Box> boxes;
    for (std::size_t ragged = 0; ragged < shape_.size(); ++ragged) {
      if (shape_[ragged] % layout_.placements[ragged].block == 0) continue;
      Box& box = boxes.emplace_back();
      for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        const Placement& place = layout_.placements[axis];
        const int64_t blocks = ceil_div(shape_[axis], place.block);
        if (axis == ragged) box.origin[kOut] = (blocks - 1) * bytes(place.outer);
        box.axes.push_back({axis == ragged ? 1 : blocks, {bytes(place.outer)}});
        box.axes.push_back({place.block, {bytes(place.inner)}});
      }
    }
    return boxes;
  }

 private:
  int64_t bytes(PackedStep step) const { return step.times * packed_strides_[step.axis]; }

  /// Adds a logical axis, placed from index `first` on, to every box. That takes up to three boxes each: the end
  /// of a block, whole blocks, and the start of a block.
  std::vector<Box> extended(const std::vector<Box>& boxes, std::size_t axis, int64_t first, int64_t length) const {
    const Placement& place = layout_.placements[axis];
    const int64_t stride = logical_strides_[axis];
    std::vector<Box> result;
    for (int64_t done = 0; done < length;) {
      const int64_t at = first + done;
      const int64_t within = std::min(place.block - at % place.block, length - done);
      const int64_t blocks = within == place.block ? (length - done) / place.block : 1;
      for (Box box : boxes) {
        box.origin[kOut] += at / place.block * bytes(place.outer) + at % place.block * bytes(place.inner);
        box.origin[kIn] += done * stride;
        box.axes.push_back({blocks, {bytes(place.outer), within * stride}});
        box.axes.push_back({within, {bytes(place.inner), stride}});
        result.push_back(std::move(box));
      }
      done += blocks * within;
    }
    return result;
  }

  const Layout& layout_;
  const TensorDesc& packed_;
  Dims shape_;
  Dims packed_strides_;
  Dims logical_strides_;
};

}  // namespace

std::string_view name_of(PackedFormat format) {
  const auto index = static_cast<std::size_t>(format);
  return index < kFormats.size() ? kFormats[index].name : "an unknown format";
}

PackedFormat parse_packed_format(std::string_view name) {
  for (std::size_t index = 0; index < kFormats.size(); ++index) {
    if (kFormats[index].name == name) return static_cast<PackedFormat>(index);
  }
  throw Error(ErrorCode::invalid_argument,
              concat("format is '", name, "', but must be one of ",
                     join(kFormats, [](const FormatInfo& info) { return info.name; })));
}

std::string to_string(const PackedProblem& problem) {
  return concat("zero fills: ", problem.fills.size(), "; strided copies: ", problem.copies.size());
}

namespace ops {

Operation<PackedProblem> to_packed(OutputStrides strides, const TensorDesc& x, const ToPackedOptions& options) {
  const auto& [format, c0, groups] = options;
  Operation<PackedProblem> operation{Signature("to_packed", strides)};
  auto& [signature, problem] = operation;
  signature.add_input("x", x);
  const int64_t element_bytes = x.element_bytes();
  const Layout layout = checked_layout("to_packed", format, "the shape of x", x.shape,
                                       c0.value_or(std::max<int64_t>(kUsualC0Bytes / element_bytes, 1)), groups);
  const TensorDesc packed = signature.add_output("out", dense_like(x, layout.packed_shape));
  if (!signature.has_work()) return operation;

  const BoxCutter cutter(layout, packed, x);
  const int64_t zero_bytes = std::gcd(element_bytes, std::ssize(PackedProblem::kZeros));
  for (Box& box : cutter.blocks_with_padding()) {
    box.axes.push_back({element_bytes / zero_bytes, {zero_bytes}});
    problem.fills.push_back(make_copy_problem(zero_bytes, box.axes, box.origin));
  }
  for (const Box& box : cutter.data())
    problem.copies.push_back(make_copy_problem(element_bytes, box.axes, box.origin));
  return operation;
}

Operation<PackedProblem> from_packed(OutputStrides strides, const TensorDesc& x, const FromPackedOptions& options) {
  const auto& [format, shape, groups] = options;
  Operation<PackedProblem> operation{Signature("from_packed", strides)};
  auto& [signature, problem] = operation;
  signature.add_input("x", x);
  check_shape("from_packed", "shape", shape, x.element_bytes());
  const int64_t c0 = x.rank() > 0 ? x.shape[x.rank() - 1] : 1;
  const Layout layout = checked_layout("from_packed", format, "shape", shape, c0, groups);
  if (x.shape != layout.packed_shape) {
    fail("from_packed", "x has shape ", x.shape, ", but shape ", shape, " in ", name_of(format), " is stored as ",
         layout.packed_shape);
  }
  const TensorDesc logical = signature.add_output("out", dense_like(x, shape));
  if (!signature.has_work()) return operation;

  for (Box& box : BoxCutter(layout, x, logical).data()) {
    std::swap(box.origin[kIn], box.origin[kOut]);
    for (Axis& axis : box.axes) std::swap(axis.stride[kIn], axis.stride[kOut]);
    problem.copies.push_back(make_copy_problem(x.element_bytes(), box.axes, box.origin));
  }
  return operation;
}

}  // namespace ops
}  // namespace tilewright
