#include "ops/pool.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/dtype_kinds.h"
#include "core/fail.h"

namespace tilewright {
namespace {

/// Checks a call's windows and indices, and translates between its axes and the five of a Pooling.
class Geometry {
 public:
  template <class Options>
  Geometry(std::string_view op, std::string_view input, const Dims& shape, DType dtype, const Options& options)
      : op_(op), shape_(shape), layout_(options.layout) {
    ops::check_choice(op, "layout", layout_, Layout::channels_last);
    const bool first = layout_ == Layout::channels_first;
    ops::check_spatial_rank(op, input, shape, layout_);
    const std::size_t spatial = shape.size() - 2;
    const Dims& stride = options.stride.empty() ? options.kernel : options.stride;
    std::ranges::copy(
        ops::checked_windows(op, {shape.data() + (first ? 2 : 1), spatial},
                             {options.kernel, stride, options.padding, options.dilation, options.ceil_mode}),
        pooling_.axes.end() - spatial);
    places_.push_back(kImage);
    if (first) places_.push_back(kChannel);
    for (std::size_t axis = kPoolAxes - spatial; axis < kPoolAxes; ++axis) places_.push_back(axis);
    if (!first) places_.push_back(kChannel);
    pooling_.axes[kImage] = {shape[0], shape[0]};
    const int64_t channels = shape[first ? 1 : shape.size() - 1];
    pooling_.axes[kChannel] = {channels, channels};
    pooling_.dtype = dtype;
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

  Dims pooled_shape() const {
    Dims shape;
    for (const std::size_t place : places_) shape.push_back(pooling_.axes[place].windows);
    return shape;
  }

  void check_pooled(std::string_view name, const TensorDesc& tensor) const {
    if (tensor.shape != pooled_shape()) {
      fail(op_, name, " has shape ", tensor.shape, ", but must have ", pooled_shape(),
           ", which these windows make of ", shape_);
    }
  }

  PoolIndex strides_of(const TensorDesc& tensor) const {
    const Dims bytes = byte_strides(tensor);
    PoolIndex strides{};
    for (std::size_t axis = 0; axis < places_.size(); ++axis) strides[places_[axis]] = bytes[axis];
    return strides;
  }

 private:
  std::string_view op_;
  Dims shape_;
  Layout layout_;
  std::vector<std::size_t> places_;  ///< The PoolAxis of each of the caller's.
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
  if (!dense_size(geometry.pooled_shape(),
                  std::max(size_of(x.dtype), options.return_indices ? size_of(options.index_dtype) : 0))) {
    fail(kOp, "x has shape ", x.shape, " and padding is ", to_string(options.padding.margins()),
         ", but a result of shape ", geometry.pooled_shape(), " would exceed 2^60 bytes");
  }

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

}  // namespace tilewright
