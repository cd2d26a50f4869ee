#include "ops/concat.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/numbered_names.h"

namespace tilewright {
namespace {

constexpr std::string_view kOp = "concat";

Dims joined_shape(std::span<const TensorDesc> xs, std::size_t axis) {
  const TensorDesc& first = xs.front();
  const auto typed = std::ranges::find_if(xs, [](const TensorDesc& x) { return x.dtype != DType::opaque; });
  const DType dtype = typed != xs.end() ? typed->dtype : DType::opaque;
  Dims shape = first.shape;
  for (std::size_t input = 1; input < xs.size(); ++input) {
    const TensorDesc& x = xs[input];
    if (x.element_bytes() != first.element_bytes() || (x.dtype != dtype && x.dtype != DType::opaque))
      fail(kOp, "x", input, " is ", x, ", but must have the element type of x0, which is ", first);
    Dims others = x.shape;
    if (x.rank() == first.rank()) others[axis] = first.shape[axis];
    if (others != first.shape) {
      fail(kOp, "x", input, " has shape ", x.shape, ", but must have the shape of x0, ", first.shape,
           ", apart from axis ", axis);
    }
    shape[axis] += x.shape[axis];
    if (shape[axis] > kMaxBytes) fail(kOp, "the lengths of xs along axis ", axis, " come to more than 2^60");
  }
  return shape;
}

}  // namespace

std::string to_string(const ConcatProblem& problem) {
  return concat("strided copies: ", problem.pieces.size(), "; the first: ", to_string(problem.pieces[0].copy));
}

Operation<ConcatProblem> ops::concatenate(OutputStrides strides, std::span<const TensorDesc> xs,
                                          const ConcatOptions& options) {
  Operation<ConcatProblem> operation{Signature(kOp, strides)};
  auto& [signature, problem] = operation;
  for (std::size_t input = 0; input < xs.size(); ++input) signature.add_input(numbered_name(input), xs[input]);
  if (xs[0].rank() == 0) fail(kOp, "x0 has shape (), but must have an axis to join along");
  const std::size_t along = checked_axis(kOp, "axis", options.axis, xs[0].rank());
  const Dims shape = joined_shape(xs, along);

  // Where the inputs' memory orders differ, following the longest leaves the least to transpose.
  const TensorDesc& longest =
      *std::ranges::max_element(xs, {}, [&](const TensorDesc& x) { return x.shape[along]; });
  TensorDesc result = dense_like(xs[0], shape);
  result.strides = dense_in_order_of(longest, shape).strides;
  const Dims out_strides = byte_strides(signature.add_output("out", result));
  int64_t start = 0;
  for (std::size_t input = 0; input < xs.size(); ++input) {
    const TensorDesc& x = xs[input];
    if (is_empty(x)) continue;
    Axes axes = axes_of({x, x});
    for (std::size_t i = 0; i < axes.size(); ++i) axes[i].stride[kOut] = out_strides[i];
    problem.pieces.push_back(
        {input, make_copy_problem(x.element_bytes(), std::move(axes), {start * out_strides[along]})});
    start += x.shape[along];
  }
  return operation;
}

}  // namespace tilewright
