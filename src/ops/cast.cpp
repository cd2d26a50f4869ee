#include "ops/cast.h"

#include <utility>

#include "core/fail.h"

namespace tilewright {

std::string to_string(const CastProblem& problem) {
  return concat("convert ", lengths_text(problem.axes), " elements from ", problem.from, " to ", problem.to);
}

Operation<CastProblem> ops::cast(OutputStrides strides, const TensorDesc& x, const CastOptions& options) {
  const auto& [dtype] = options;
  Signature signature("cast", strides);
  signature.add_input("x", x);
  if (x.dtype == DType::opaque) fail("cast", "x is ", x, ", but must have a numeric dtype");
  if (size_of(dtype) == 0) fail("cast", "dtype is ", dtype, ", but must be numeric");
  const Dims write_strides = byte_strides(signature.add_output("out", dense_in_order_of(x, dtype)));
  const Dims read_strides = byte_strides(x);

  Axes axes;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    axes.push_back({x.shape[axis], {write_strides[axis], read_strides[axis]}});
  }
  axes = simplified(std::move(axes));
  if (axes.empty()) axes.push_back({1, {size_of(dtype), size_of(x.dtype)}});
  return {std::move(signature), {x.dtype, dtype, std::move(axes)}};
}

}  // namespace tilewright
