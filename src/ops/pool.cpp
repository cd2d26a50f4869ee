#include "ops/pool.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/dtype_kinds.h"
#include "core/fail.h"

namespace tilewright {
namespace {

/// Checks a call's windows and indices, and translates between its axes and the five of a Pooling.
class Geometry {
 public:
  /// Every window is one cell, until add_windows or add_adaptive_windows.
  Geometry(std::string_view op, std::string_view input, const Dims& shape, DType dtype, Layout layout)
      : op_(op), layout_(layout), shape_(op, input, shape, layout) {
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis)
      pooling_.axes[axis] = {shape_.lengths()[axis], shape_.lengths()[axis]};
    pooling_.dtype = dtype;
  }

  /// For the options of max pooling.
  template <class Options>
  Geometry(std::string_view op, std::string_view input, const Dims& shape, DType dtype, const Options& options)
      : Geometry(op, input, shape, dtype, options.layout) {
    add_windows(options, options.dilation);
  }

  template <class Options>
  void add_windows(const Options& options, const Dims& dilation) {
    const Dims& stride = options.stride.empty() ? options.kernel : options.stride;
    std::ranges::copy(ops::checked_windows(op_, shape_.spatial_lengths(),
                                           {options.kernel, stride, options.padding, dilation, options.ceil_mode}),
                      pooling_.axes.begin() + first_spatial());
  }

  /// Returns the axes whose windows are uneven.
  std::array<bool, kPoolAxes> add_adaptive_windows(const Dims& size) {
    const Dims sizes = ops::checked_sizes(op_, shape_.spatial_lengths(), size);
    std::array<bool, kPoolAxes> is_uneven{};
    for (std::size_t place = first_spatial(); place < kPoolAxes; ++place) {
      WindowAxis& axis = pooling_.axes[place];
      axis.windows = sizes[place - first_spatial()];
      axis.stride = axis.windows > 1 ? ceil_div(axis.length, axis.windows) : 1;
      // A window starts at most this many `windows`-ths of a cell into its first cell.
      const int64_t latest_start = axis.windows - std::gcd(axis.length, axis.windows);
      axis.kernel = ceil_div(latest_start + axis.length, axis.windows);
      is_uneven[place] = latest_start > 0;
    }
    return is_uneven;
  }

  void add_indices(std::string_view name, DType dtype, IndexBase base) {
    const int64_t plane = pooling_.plane_cells();
    const int64_t channels = pooling_.axes[kChannel].length;
    int64_t count = plane;
    if (base != IndexBase::plane) {
      pooling_.steps = layout_ == Layout::channels_first ? IndexSteps{0, plane, 1} : IndexSteps{0, 1, channels};
      count *= channels;
    }
    if (base == IndexBase::batch) {
      pooling_.steps.image = count;
      count *= pooling_.axes[kImage].length;
    }
    if (dtype == DType::i32 && count - 1 > std::numeric_limits<std::int32_t>::max()) {
      fail(op_, name, dtype, ", but must be int64 to count ", count, " cells");
    }
    pooling_.index_dtype = dtype;
  }

  const Pooling& pooling() const { return pooling_; }

  std::size_t first_spatial() const { return shape_.first_spatial(); }

  Dims pooled_shape() const {
    PoolIndex windows{};
    std::ranges::transform(pooling_.axes, windows.begin(), &WindowAxis::windows);
    return shape_.shape_with(windows);
  }

  /// `cause` names the option that can make a result larger than its input: "size is (7, 7)".
  void check_result_fits(int64_t element_bytes, std::string_view cause) const {
    if (!dense_size(pooled_shape(), element_bytes)) {
      fail(op_, "x has shape ", shape_.shape_with(shape_.lengths()), " and ", cause, ", but a result of shape ",
           pooled_shape(), " would exceed 2^60 bytes");
    }
  }

  void check_pooled(std::string_view name, const TensorDesc& tensor) const {
    if (tensor.shape != pooled_shape()) {
      fail(op_, name, " has shape ", tensor.shape, ", but must have ", pooled_shape(),
           ", which these windows make of ", shape_.shape_with(shape_.lengths()));
    }
  }

  PoolIndex strides_of(const TensorDesc& tensor) const { return shape_.strides_of(tensor); }

 private:
  std::string_view op_;
  Layout layout_;
  ops::PoolShape shape_;
  Pooling pooling_;
};

using Tensors = std::initializer_list<PoolIndex*>;

/// A window that takes whole rows is one longer row, if its cells follow each other in memory.
void merge_whole_rows(Pooling& pooling, Tensors unpooled, Tensors pooled) {
  WindowAxis& row = pooling.axes[kWidth];
  const WindowAxis column = pooling.axes[kHeight];
  if (row.windows > 1 || row.taps(0).count < row.length || column.dilation > 1) return;
  const int64_t width = row.length;
  // Windows that share rows are cheaper row by row.
  if (width > 1 && column.windows > 1 && column.stride < column.kernel) return;
  const auto follows = [&](const PoolIndex* strides) { return (*strides)[kHeight] == width * (*strides)[kWidth]; };
  if (width > 1 && column.length > 1 && !std::ranges::all_of(unpooled, follows)) return;
  if (!bounded_product(std::max(column.reach(column.windows), column.before), width)) return;

  row = {column.length * width,
         column.windows,
         column.kernel * width,
         column.windows > 1 ? column.stride * width : 1,
         1,
         column.before * width};
  pooling.axes[kHeight] = std::exchange(pooling.axes[kDepth], {});
  const auto shift = [](PoolIndex& strides, bool keep_width) {
    if (!keep_width) strides[kWidth] = strides[kHeight];
    strides[kHeight] = std::exchange(strides[kDepth], 0);
  };
  for (PoolIndex* strides : unpooled) shift(*strides, width > 1);
  for (PoolIndex* strides : pooled) shift(*strides, false);
}

/// Images become further channels if they follow each other in memory, and in the count of indices.
void merge_images(Pooling& pooling, Tensors unpooled, Tensors pooled) {
  const int64_t channels = pooling.axes[kChannel].length;
  const auto follows = [&](const PoolIndex* strides) {
    return (*strides)[kImage] == channels * (*strides)[kChannel];
  };
  IndexSteps& steps = pooling.steps;
  if (channels > 1 && !(steps.image == channels * steps.channel && std::ranges::all_of(unpooled, follows) &&
                        std::ranges::all_of(pooled, follows)))
    return;

  const int64_t planes = channels * std::exchange(pooling.axes[kImage], {}).length;
  pooling.axes[kChannel] = {planes, planes};
  if (channels == 1) steps.channel = steps.image;
  steps.image = 0;
  for (const Tensors tensors : {unpooled, pooled}) {
    for (PoolIndex* strides : tensors) {
      if (channels == 1) (*strides)[kChannel] = (*strides)[kImage];
      (*strides)[kImage] = 0;
    }
  }
}

void simplify(Pooling& pooling, Tensors unpooled, Tensors pooled) {
  // Once for the height, and once for the depth.
  merge_whole_rows(pooling, unpooled, pooled);
  merge_whole_rows(pooling, unpooled, pooled);
  merge_images(pooling, unpooled, pooled);
}

void check_indices(std::string_view op, std::string_view name, DType dtype, IndexBase base) {
  if (dtype != DType::i32 && dtype != DType::i64) fail(op, name, dtype, ", but must be int32 or int64");
  ops::check_choice(op, "index_base", base, IndexBase::batch);
}

/// Adds the result to the signature. Every window's divisor is the number of its cells that are inside the input.
AvgPoolProblem averages_of(const Geometry& geometry, const TensorDesc& x, Signature& signature) {
  return {geometry.pooling(), geometry.strides_of(x),
          geometry.strides_of(signature.add_output("out", dense_in_order_of(x, geometry.pooled_shape())))};
}

}  // namespace

std::string to_string(const Pooling& pooling) {
  const auto each = [&](int64_t WindowAxis::* field) {
    return Dims{pooling.axes[kDepth].*field, pooling.axes[kHeight].*field, pooling.axes[kWidth].*field};
  };
  return concat(pooling.axes[kImage].length, " x ", pooling.axes[kChannel].length, " planes of ",
                each(&WindowAxis::length), " ", pooling.dtype, " in ", each(&WindowAxis::windows), " windows of ",
                each(&WindowAxis::kernel), ", stride ", each(&WindowAxis::stride), ", dilation ",
                each(&WindowAxis::dilation));
}

Operation<MaxPoolProblem> ops::max_pool(OutputStrides strides, const TensorDesc& x, const MaxPoolOptions& options) {
  constexpr std::string_view kOp = "max_pool";
  constexpr std::string_view kIndexType = "index_dtype is ";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  if (!is_float(x.dtype) && !is_integer(x.dtype)) {
    fail(kOp, "x has dtype ", x.dtype, ", but must be float16, bfloat16, float32, float64 or an integer type");
  }
  check_indices(kOp, kIndexType, options.index_dtype, options.index_base);
  Geometry geometry(kOp, "x has shape ", x.shape, x.dtype, options);
  if (options.return_indices) geometry.add_indices(kIndexType, options.index_dtype, options.index_base);
  geometry.check_result_fits(std::max(size_of(x.dtype), options.return_indices ? size_of(options.index_dtype) : 0),
                             concat("padding is ", to_string(options.padding.margins())));

  TensorDesc y = dense_in_order_of(x, geometry.pooled_shape());
  MaxPoolProblem problem{geometry.pooling(), geometry.strides_of(x),
                         geometry.strides_of(signature.add_output("out", y))};
  if (options.return_indices) {
    y.dtype = options.index_dtype;
    problem.indices = geometry.strides_of(signature.add_output("indices", y));
  }
  simplify(problem, {&problem.x}, {&problem.y, &problem.indices});
  return {std::move(signature), problem};
}

Operation<MaxPoolGradProblem> ops::max_pool_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& grad,
                                                 const MaxPoolGradOptions& options) {
  constexpr std::string_view kOp = "max_pool_grad";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  signature.add_input("grad", grad);
  check_float(kOp, "x", x.dtype);
  if (grad.dtype != x.dtype) fail(kOp, "grad has dtype ", grad.dtype, ", but must have that of x: ", x.dtype);
  const Geometry geometry(kOp, "x has shape ", x.shape, x.dtype, options);
  geometry.check_pooled("grad", grad);

  MaxPoolGradProblem problem{geometry.pooling(), geometry.strides_of(x), geometry.strides_of(grad),
                             geometry.strides_of(signature.add_output("out", dense_in_order_of(x, x.dtype)))};
  simplify(problem, {&problem.x, &problem.dx}, {&problem.grad});
  return {std::move(signature), problem};
}

Operation<ArgmaxGradProblem> ops::max_pool_grad_with_argmax(OutputStrides strides, const TensorDesc& grad,
                                                            const TensorDesc& indices,
                                                            const MaxPoolGradWithArgmaxOptions& options) {
  constexpr std::string_view kOp = "max_pool_grad_with_argmax";
  constexpr std::string_view kIndexType = "indices has dtype ";
  Signature signature(kOp, strides);
  signature.add_input("grad", grad);
  signature.add_input("indices", indices);
  check_float(kOp, "grad", grad.dtype);
  check_indices(kOp, kIndexType, indices.dtype, options.index_base);
  const Dims& shape = options.input_shape;
  check_shape(kOp, "input_shape", shape, size_of(grad.dtype));
  Geometry geometry(kOp, "input_shape is ", shape, grad.dtype, options);
  geometry.check_pooled("grad", grad);
  geometry.check_pooled("indices", indices);
  geometry.add_indices(kIndexType, indices.dtype, options.index_base);

  ArgmaxGradProblem problem{geometry.pooling(), geometry.strides_of(grad), geometry.strides_of(indices),
                            geometry.strides_of(signature.add_output("out", dense_in_order_of(grad, shape)))};
  simplify(problem, {&problem.dx}, {&problem.grad, &problem.indices});
  return {std::move(signature), problem};
}

Operation<AvgPoolProblem> ops::avg_pool(OutputStrides strides, const TensorDesc& x, const AvgPoolOptions& options) {
  constexpr std::string_view kOp = "avg_pool";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  check_float(kOp, "x", x.dtype);
  if (options.divisor_override == 0)
    fail(kOp, "divisor_override is 0, but must be another integer, or be left out");
  Geometry geometry(kOp, "x has shape ", x.shape, x.dtype, options.layout);
  geometry.add_windows(options, {1});
  const Margins& margins = options.padding.margins();
  geometry.check_result_fits(size_of(x.dtype), concat("padding is ", to_string(margins)));

  AvgPoolProblem problem = averages_of(geometry, x, signature);
  problem.divisor = options.divisor_override;
  for (std::size_t place = geometry.first_spatial(); options.count_include_pad && place < kPoolAxes; ++place) {
    const WindowAxis& axis = problem.axes[place];
    const int64_t after = options.padding.is_same()
                              ? std::max<int64_t>(axis.reach(axis.windows) - axis.before - axis.length, 0)
                              : margins[margins.size() == 1 ? 0 : place - geometry.first_spatial()].after;
    problem.counted_padding[place] = {axis.before, after};
  }
  return {std::move(signature), problem};
}

Operation<AvgPoolProblem> ops::adaptive_avg_pool(OutputStrides strides, const TensorDesc& x,
                                                 const AdaptiveAvgPoolOptions& options) {
  constexpr std::string_view kOp = "adaptive_avg_pool";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  check_float(kOp, "x", x.dtype);
  Geometry geometry(kOp, "x has shape ", x.shape, x.dtype, options.layout);
  const auto is_uneven = geometry.add_adaptive_windows(options.size);
  geometry.check_result_fits(size_of(x.dtype), concat("size is ", options.size));

  AvgPoolProblem problem = averages_of(geometry, x, signature);
  problem.is_adaptive = is_uneven;
  return {std::move(signature), problem};
}

}  // namespace tilewright
