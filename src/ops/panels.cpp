#include "ops/panels.h"

#include <utility>

namespace tilewright::ops {
namespace {

/// The axes of matrices and their panels, which are the input and the output.
struct PanelAxes {
  PanelAxes(const TensorDesc& matrices, const TensorDesc& panels)
      : part_bytes(panels.element_bytes()),
        parts(matrices.element_bytes() / part_bytes),
        columns(matrices.shape[matrices.rank() - 1]),
        width(panels.shape[panels.rank() - 1]) {
    const Dims from = byte_strides(matrices);
    const Dims to = byte_strides(panels);
    const std::size_t batch = matrices.rank() - 2;
    for (std::size_t axis = 0; axis < batch; ++axis) rows.push_back({matrices.shape[axis], {to[axis], from[axis]}});
    rows.push_back({matrices.shape[batch], {to[batch + 2], from[batch]}});
    panel_stride = {to[batch], columns > width ? width * from[batch + 1] : 0};
    part_stride = {to[batch + 1], part_bytes};
    column_stride = {to[batch + 3], from[batch + 1]};
  }

  /// Adds the copy of a box, in which `from` stands for the matrices' place: kIn, kOut, or neither for zeros.
  void add(std::vector<CopyProblem>& copies, Range panels, Range some_parts, Range some_columns,
           std::optional<std::size_t> from) const {
    Axes axes = rows;
    Offsets origin{};
    for (const auto& [range, stride] :
         {std::pair{panels, panel_stride}, {some_parts, part_stride}, {some_columns, column_stride}}) {
      if (range.count == 0) return;
      axes.push_back({range.count, stride});
      origin = advanced(origin, stride, range.first);
    }
    const auto arrange = [&](Offsets& offsets) {
      if (!from) offsets[kIn] = 0;
      if (from == kOut) std::swap(offsets[kIn], offsets[kOut]);
    };
    arrange(origin);
    for (Axis& axis : axes) arrange(axis.stride);
    copies.push_back(make_copy_problem(part_bytes, std::move(axes), origin));
  }

  void add_data(std::vector<CopyProblem>& copies, std::size_t from) const {
    add(copies, {0, columns / width}, {0, parts}, {0, width}, from);
    add(copies, {columns / width, 1}, {0, parts}, {0, columns % width}, from);
  }

  int64_t part_bytes;
  int64_t parts;
  int64_t columns;
  int64_t width;
  Axes rows;
  Offsets panel_stride;
  Offsets part_stride;
  Offsets column_stride;
};

}  // namespace

Operation<PackedProblem> to_panels(OutputStrides strides, const TensorDesc& x, const ToPanelsOptions& options) {
  const auto& [width] = options;
  constexpr std::string_view kOp = "to_panels";
  Operation<PackedProblem> operation{Signature(kOp, strides)};
  auto& [signature, problem] = operation;
  signature.add_input("x", x);
  if (!is_float(x.dtype) && !is_complex(x.dtype)) fail(kOp, "x is ", x.dtype, ", but must be complex or float");
  if (x.rank() < 2 || x.rank() > kMaxRank - 2)
    fail(kOp, "x has shape ", x.shape, ", but must have 2 to ", kMaxRank - 2, " axes");
  if (width < 1) fail(kOp, "width is ", width, ", but must be positive");

  const std::size_t batch = x.rank() - 2;
  const int64_t columns = x.shape[batch + 1];
  Dims shape(std::span(x.shape.data(), batch));
  for (const int64_t length : {ceil_div(columns, width), int64_t{2}, x.shape[batch], width})
    shape.push_back(length);
  const DType part = x.dtype == DType::c64 ? DType::f32 : x.dtype == DType::c128 ? DType::f64 : x.dtype;
  const TensorDesc panels = signature.add_output("out", {part, shape});
  if (!signature.has_work()) return operation;

  const PanelAxes axes(x, panels);
  axes.add(problem.fills, {0, shape[batch]}, {axes.parts, 2 - axes.parts}, {0, width}, {});
  if (const int64_t used = columns % width; used > 0)
    axes.add(problem.fills, {columns / width, 1}, {0, axes.parts}, {used, width - used}, {});
  axes.add_data(problem.copies, kIn);
  return operation;
}

Operation<PackedProblem> from_panels(OutputStrides strides, const TensorDesc& x, const FromPanelsOptions& options) {
  const auto& [n] = options;
  constexpr std::string_view kOp = "from_panels";
  Operation<PackedProblem> operation{Signature(kOp, strides)};
  auto& [signature, problem] = operation;
  signature.add_input("p", x);
  check_dtype(kOp, "p", x.dtype, DType::f32, DType::f64);
  const std::size_t batch = x.rank() - 4;
  if (x.rank() < 4 || x.shape[batch + 1] != 2 || x.shape[batch + 3] < 1)
    fail(kOp, "p has shape ", x.shape, ", but must have (..., panels, 2, rows, width), with a positive width");
  const int64_t width = x.shape[batch + 3];
  if (n < 0 || ceil_div(n, width) != x.shape[batch])
    fail(kOp, "n is ", n, ", but must be a number of columns that takes ", x.shape[batch], " panels of ", width);

  Dims shape(std::span(x.shape.data(), batch));
  shape.push_back(x.shape[batch + 2]);
  shape.push_back(n);
  const TensorDesc matrices =
      signature.add_output("out", {x.dtype == DType::f32 ? DType::c64 : DType::c128, shape});
  if (signature.has_work()) PanelAxes(matrices, x).add_data(problem.copies, kOut);
  return operation;
}

}  // namespace tilewright::ops
