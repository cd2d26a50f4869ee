#include "ops/pad.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/dtype_kinds.h"
#include "core/fail.h"
#include "core/scalar.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 5> kModeNames{"constant", "reflect", "symmetric", "edge", "circular"};

/// `padded` is the operand that has the positions.
PadShape simplified(PadShape shape, std::size_t padded) {
  const std::size_t unpadded = padded == kOut ? kIn : kOut;
  std::erase_if(shape.axes, [](const PadAxis& axis) { return axis.is_plain() && axis.length == 1; });
  // Every mode is its own mirror image, so an axis can be turned round to be written forwards.
  for (PadAxis& axis : shape.axes) {
    if (axis.stride[kOut] >= 0) continue;
    shape.origin[padded] += (axis.padded() - 1) * axis.stride[padded];
    shape.origin[unpadded] += (axis.length - 1) * axis.stride[unpadded];
    axis = {axis.length, axis.after, axis.before, advanced({}, axis.stride, -1)};
  }
  // An axis along which the output does not move goes outermost, where it interrupts no run.
  std::ranges::stable_sort(shape.axes, std::greater{}, [](const PadAxis& axis) {
    return axis.stride[kOut] == 0 ? kMaxBytes : axis.stride[kOut];
  });
  std::vector<PadAxis> merged;
  for (const PadAxis& axis : shape.axes) {
    if (!merged.empty() && merged.back().is_plain() && axis.is_plain() &&
        merged.back().stride == advanced({}, axis.stride, axis.length)) {
      merged.back() = {merged.back().length * axis.length, 0, 0, axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.emplace_back();
  shape.axes = std::move(merged);
  return shape;
}

std::string describe(const PadShape& shape) {
  std::string lengths;
  for (const PadAxis& axis : shape.axes) {
    lengths += lengths.empty() ? "" : " x ";
    lengths += axis.is_plain() ? concat(axis.length)
                               : concat("[", axis.before, " | ", axis.length, " | ", axis.after, "]");
  }
  return concat(kModeNames[static_cast<std::size_t>(shape.mode)], " padding of ", lengths);
}

/// Checks the arguments, and adds the output to a signature that has the input. `padded` is as above.
PadShape checked_shape(Signature& signature, const Margins& pads, PadMode mode, std::size_t padded) {
  const std::string_view op = signature.op();
  const TensorDesc& input = signature.inputs().descs.front();
  ops::check_choice(op, "mode", mode, PadMode::circular);
  const auto refuse = [&](const auto&... why) { fail(op, "pads is ", to_string(pads), ", but ", why...); };
  if (pads.size() != input.rank() && pads.size() != 1)
    refuse("must have one pair, or one for each axis of ", input.shape);

  PadShape shape{mode, {}};
  Dims result;
  for (std::size_t index = 0; index < input.rank(); ++index) {
    const auto [before, after] = pads[pads.size() == 1 ? 0 : index];
    if (std::min(before, after) < -kMaxBytes || std::max(before, after) > kMaxBytes) refuse("none may exceed 2^60");
    const int64_t given = input.shape[index];
    const PadAxis axis{padded == kOut ? given : given - before - after, before, after};
    if (axis.length < 0) refuse("must not add more than the ", given, " cells that axis ", index, " of grad has");
    if (std::min({before, after, before + after}) < -axis.length) {
      refuse("must not crop more than the ", axis.length, " cells of axis ", index);
    }
    if (axis.length == 0 && !axis.is_plain() && mode != PadMode::constant) {
      refuse("axis ", index, " is empty, and only mode constant can extend it");
    }
    shape.axes.push_back(axis);
    result.push_back(padded == kOut ? axis.padded() : axis.length);
  }
  if (!dense_size(result, input.element_bytes())) refuse("a result of shape ", result, " would exceed 2^60 bytes");

  const Dims out = byte_strides(signature.add_output("out", dense_in_order_of(input, result)));
  const Dims in = byte_strides(input);
  for (std::size_t index = 0; index < input.rank(); ++index) shape.axes[index].stride = {out[index], in[index]};
  return shape;
}

}  // namespace

PadProblem make_pad_problem(PadShape shape, int64_t element_bytes, Scalar::Bytes fill) {
  // An axis that is only cropped is a slice of the input.
  for (PadAxis& axis : shape.axes) {
    if (axis.before > 0 || axis.after > 0) continue;
    shape.origin[kIn] -= axis.before * axis.stride[kIn];
    axis = {axis.padded(), 0, 0, axis.stride};
  }
  return {simplified(std::move(shape), kOut), element_bytes, std::move(fill)};
}

std::string to_string(const PadProblem& problem) {
  return concat(describe(problem), " elements of ", problem.element_bytes, " bytes");
}

std::string to_string(const PadGradProblem& problem) {
  return concat("the gradient of ", describe(problem), " ", problem.dtype);
}

Operation<PadProblem> ops::pad(OutputStrides strides, const TensorDesc& x, const PadOptions& options) {
  const auto& [pads, mode, value] = options;
  Signature signature("pad", strides);
  signature.add_input("x", x);
  PadShape shape = checked_shape(signature, pads, mode, kOut);
  Scalar::Bytes fill = mode == PadMode::constant ? to_element("pad", "value", value, x) : Scalar::Bytes{};
  return {std::move(signature), make_pad_problem(std::move(shape), x.element_bytes(), std::move(fill))};
}

Operation<PadGradProblem> ops::pad_grad(OutputStrides strides, const TensorDesc& grad,
                                        const PadGradOptions& options) {
  const auto& [pads, mode] = options;
  Signature signature("pad_grad", strides);
  signature.add_input("grad", grad);
  const DType real = grad.dtype == DType::c64 ? DType::f32 : grad.dtype == DType::c128 ? DType::f64 : grad.dtype;
  if (!is_float(real)) {
    fail("pad_grad", "grad has dtype ", grad.dtype, ", but must be float16, bfloat16, float32, float64 or complex");
  }
  PadShape shape = checked_shape(signature, pads, mode, kIn);
  if (real != grad.dtype) shape.axes.push_back({2, 0, 0, {size_of(real), size_of(real)}});
  return {std::move(signature), {simplified(std::move(shape), kIn), real}};
}

}  // namespace tilewright
