#include "ops/copy.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "core/fail.h"

namespace tilewright {

CopyProblem make_copy_problem(int64_t element_bytes, Axes axes, Offsets origin) {
  // A copy may visit its cells in any order, so it always writes forwards.
  for (Axis& axis : axes) {
    if (axis.stride[kOut] >= 0) continue;
    origin = advanced(origin, axis.stride, axis.length - 1);
    axis.stride = advanced({}, axis.stride, -1);
  }
  CopyProblem problem{element_bytes, simplified(std::move(axes)), origin};
  if (!problem.axes.empty() && problem.axes.back().stride == Offsets{element_bytes, element_bytes}) {
    problem.run_bytes *= problem.axes.back().length;
    problem.axes.pop_back();
  }
  return problem;
}

std::string to_string(const CopyProblem& problem) {
  if (problem.axes.empty()) return concat("copy ", problem.run_bytes, " adjacent bytes");
  return concat("copy ", lengths_text(problem.axes), " runs of ", problem.run_bytes,
                " bytes, read at byte strides ",
                join(problem.axes, [](const Axis& axis) { return axis.stride[kIn]; }));
}

namespace ops {
namespace {

/// Ends an operation whose result has this shape, and is read from x with these strides in bytes.
Operation<CopyProblem> read_as(Signature signature, const TensorDesc& x, const Dims& shape,
                               const Dims& read_strides) {
  const Dims write_strides = byte_strides(signature.add_output("out", dense_like(x, shape)));
  Axes axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    axes.push_back({shape[axis], {write_strides[axis], read_strides[axis]}});
  }
  return {std::move(signature), make_copy_problem(x.element_bytes(), std::move(axes))};
}

enum class BroadcastRule { numpy, onnx };

Operation<CopyProblem> broadcast(std::string_view op, BroadcastRule rule, OutputStrides strides,
                                 const TensorDesc& x, const Dims& shape) {
  Signature signature(op, strides);
  signature.add_input("x", x);
  if (rule == BroadcastRule::numpy && shape.size() < x.rank()) {
    fail(op, "shape is ", shape, ", but must have at least the ", x.rank(), " axes of x, whose shape is ", x.shape);
  }
  const std::size_t rank = std::max(shape.size(), x.rank());
  const Dims x_strides = byte_strides(x);
  Dims result = Dims::filled(rank, 1);
  Dims read_strides = Dims::filled(rank, 0);
  for (std::size_t back = 1; back <= rank; ++back) {
    const int64_t has = back <= x.rank() ? x.shape[x.rank() - back] : 1;
    const int64_t wanted = back <= shape.size() ? shape[shape.size() - back] : -1;
    if (wanted < -1) fail(op, "shape is ", shape, ", but each entry must be a length, or -1 to keep one");
    const bool keeps = wanted == -1 || wanted == has || (rule == BroadcastRule::onnx && wanted == 1);
    if (!keeps && has != 1) {
      fail(op, "shape is ", shape, ", but x has shape ", x.shape, ": its length ", has, " cannot become ", wanted,
           ", as only an axis of length 1 can be repeated");
    }
    result[rank - back] = keeps ? has : wanted;
    if (has != 1) read_strides[rank - back] = x_strides[x.rank() - back];
  }
  return read_as(std::move(signature), x, result, read_strides);
}

}  // namespace

Operation<CopyProblem> copy(OutputStrides strides, const TensorDesc& x) {
  Signature signature("copy", strides);
  signature.add_input("x", x);
  return read_as(std::move(signature), x, x.shape, byte_strides(x));
}

Operation<CopyProblem> transpose(OutputStrides strides, const TensorDesc& x, const TransposeOptions& options) {
  const auto& [perm] = options;
  Signature signature("transpose", strides);
  signature.add_input("x", x);
  const auto rank = static_cast<int64_t>(x.rank());
  if (!perm.empty() && perm.size() != x.rank()) {
    fail("transpose", "perm is ", perm, ", but must have ", rank, " entries, as x has shape ", x.shape);
  }
  const Dims x_strides = byte_strides(x);
  Dims shape;
  Dims read_strides;
  std::bitset<kMaxRank> seen;
  for (int64_t place = 0; place < rank; ++place) {
    int64_t axis = rank - 1 - place;
    if (!perm.empty()) {
      axis = perm[place];
      if (axis < -rank || axis >= rank) {
        fail("transpose", "perm is ", perm, ", but its entries must be ", -rank, " to ", rank - 1);
      }
      if (axis < 0) axis += rank;
      if (seen[axis]) fail("transpose", "perm is ", perm, ", but must name each axis once: ", axis, " is repeated");
      seen.set(axis);
    }
    shape.push_back(x.shape[axis]);
    read_strides.push_back(x_strides[axis]);
  }
  return read_as(std::move(signature), x, shape, read_strides);
}

Operation<CopyProblem> broadcast_to(OutputStrides strides, const TensorDesc& x, const BroadcastOptions& options) {
  const auto& [shape] = options;
  return broadcast("broadcast_to", BroadcastRule::numpy, strides, x, shape);
}

Operation<CopyProblem> expand(OutputStrides strides, const TensorDesc& x, const BroadcastOptions& options) {
  const auto& [shape] = options;
  return broadcast("expand", BroadcastRule::onnx, strides, x, shape);
}

}  // namespace ops
}  // namespace tilewright
