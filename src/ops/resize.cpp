#include "ops/resize.h"

#include <algorithm>
#include <cmath>

#include "ops/window.h"

namespace tilewright {
namespace {

constexpr std::string_view kOp = "resize";

// Beyond this many cells float32 cannot hold a cell's centre, and PyTorch's positions would skip cells.
constexpr int64_t kMostCellsForF32 = int64_t{1} << 23;

// PyTorch resizes a row-major 2-D tensor by another kernel when the result's sides add up to no more than this.
constexpr int64_t kSmallImageSides = 128;

std::string text_of(const std::vector<double>& scale) {
  return concat("(", join(scale, [](double entry) { return entry; }), scale.size() == 1 ? ",)" : ")");
}

double scale_of(const ResizeOptions& options, std::size_t spatial_axis) {
  return options.scale[options.scale.size() == 1 ? 0 : spatial_axis];
}

Dims checked_result_lengths(std::span<const int64_t> lengths, const ResizeOptions& options) {
  if (options.size.empty() && options.scale.empty())
    fail(kOp, "size and scale are missing, but exactly one of them must be given");
  if (!options.size.empty() && !options.scale.empty()) {
    fail(kOp, "size is ", options.size, " and scale is ", text_of(options.scale),
         ", but exactly one of them must be given");
  }
  if (!options.size.empty()) return ops::checked_sizes(kOp, lengths, options.size);
  ops::check_spatial_lengths(kOp, lengths);
  ops::check_entry_count(kOp, "scale", text_of(options.scale), options.scale.size(), lengths.size());
  Dims sizes;
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    const double size = std::floor(static_cast<double>(lengths[axis]) * scale_of(options, axis));
    if (!(size >= 1 && size <= static_cast<double>(kMaxBytes))) {
      fail(kOp, "scale is ", text_of(options.scale), ", but must make 1 to 2^60 cells of the ", lengths[axis],
           " of spatial axis ", axis);
    }
    sizes.push_back(static_cast<int64_t>(size));
  }
  return sizes;
}

/// `scale` is zero if the call gives a size.
ResizeAxis make_axis(int64_t length, int64_t size, double scale, const ResizeOptions& options, DType dtype,
                     bool is_small_image) {
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  ResizeAxis axis{length, size, scale > 0 ? 1 / scale : ratio(length, size)};
  const bool fits_f32 = std::max(length, size) <= kMostCellsForF32;
  bool has_f32_step = fits_f32 && dtype != DType::f64;
  if (options.mode == ResizeMode::nearest) {
    if (is_small_image && (size == length || size == 2 * length)) axis.step = ratio(length, size);
    has_f32_step |= fits_f32 && is_small_image;
    axis.rounds_to_f32 = fits_f32;
  } else if (size == length) {
    return {.length = length, .size = size, .taps = ResizeAxis::Taps::same_twice};
  } else {
    if (options.align_corners) axis.step = size > 1 ? ratio(length - 1, size - 1) : 0;
    axis.offset = options.align_corners ? 0 : 0.5;
    axis.rounds_to_f32 = has_f32_step;
    axis.taps = ResizeAxis::Taps::two;
  }
  if (has_f32_step) axis.step = static_cast<float>(axis.step);
  return axis;
}

}  // namespace

std::string to_string(const ResizeProblem& problem) {
  const auto each = [&](int64_t ResizeAxis::* field) {
    return Dims{problem.axes[kDepth].*field, problem.axes[kHeight].*field, problem.axes[kWidth].*field};
  };
  const bool is_linear = problem.mode == ResizeMode::linear;
  return concat(problem.axes[kImage].length, " x ", problem.axes[kChannel].length, " planes of ",
                each(&ResizeAxis::length), " ",
                is_linear ? std::string(name_of(problem.dtype)) : concat(problem.element_bytes, "-byte elements"),
                " to ", each(&ResizeAxis::size), is_linear ? ", linear" : ", nearest");
}

Operation<ResizeProblem> ops::resize(OutputStrides strides, const TensorDesc& x, const ResizeOptions& options) {
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  check_choice(kOp, "mode", options.mode, ResizeMode::linear);
  if (options.mode == ResizeMode::linear) {
    check_float(kOp, "x", x.dtype);
  } else if (options.align_corners) {
    fail(kOp, "align_corners is true, but must be false when mode is 'nearest'");
  }
  const PoolShape shape(kOp, "x has shape ", x.shape, options.layout);
  const Dims sizes = checked_result_lengths(shape.spatial_lengths(), options);
  const bool is_small_image = sizes.size() == 2 && sizes[0] + sizes[1] <= kSmallImageSides;

  ResizeProblem problem{options.mode, x.dtype, x.element_bytes(), {}, shape.strides_of(x)};
  PoolIndex result = shape.lengths();
  for (const PoolAxis axis : {kImage, kChannel}) problem.axes[axis] = {result[axis], result[axis]};
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const std::size_t axis = shape.first_spatial() + index;
    const double scale = options.scale.empty() ? 0 : scale_of(options, index);
    problem.axes[axis] = make_axis(result[axis], sizes[index], scale, options, x.dtype, is_small_image);
    result[axis] = sizes[index];
  }
  if (!dense_size(shape.shape_with(result), problem.element_bytes)) {
    fail(kOp, "x has shape ", x.shape, ", but a result of shape ", shape.shape_with(result),
         " would exceed 2^60 bytes");
  }
  problem.y = shape.strides_of(signature.add_output("out", dense_in_order_of(x, shape.shape_with(result))));
  return {std::move(signature), problem};
}

}  // namespace tilewright
