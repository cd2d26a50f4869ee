#include "ops/take.h"

#include <utility>

#include "core/fail.h"

namespace tilewright {
namespace {

constexpr std::string_view kOp = "take";

/// `dims`, with the entry of one axis replaced by any number of others.
Dims spliced(const Dims& dims, std::size_t axis, const Dims& others) {
  Dims result(std::span(dims.data(), axis));
  for (const int64_t entry : others) result.push_back(entry);
  for (std::size_t later = axis + 1; later < dims.size(); ++later) result.push_back(dims[later]);
  return result;
}

/// The result in the memory order of x: the indices' axes, row-major, stand where the indexed axis stood.
TensorDesc default_result(const TensorDesc& x, const TensorDesc& indices, std::size_t axis) {
  TensorDesc result = dense_in_order_of(x, spliced(x.shape, axis, {indices.elements()}));
  Dims index_strides = row_major_strides(indices.shape);
  // A shape that overflows here is refused later, by its name.
  for (int64_t& stride : index_strides) stride = bounded_product(stride, result.strides[axis]).value_or(0);
  result.strides = spliced(result.strides, axis, index_strides);
  result.shape = spliced(x.shape, axis, indices.shape);
  return result;
}

/// "[2, 3]" for an element, given its number in row-major order; nothing for a scalar.
std::string subscript(const Axes& axes, int64_t element) {
  Dims position = Dims::filled(axes.size(), 0);
  for (std::size_t axis = axes.size(); axis-- > 0; element /= axes[axis].length)
    position[axis] = element % axes[axis].length;
  return axes.empty() ? "" : concat("[", join(position, [](int64_t i) { return i; }), "]");
}

}  // namespace

int64_t TakeProblem::index_at(const std::byte* address) const {
  return index_type == DType::i32 ? *reinterpret_cast<const std::int32_t*>(address)
                                  : *reinterpret_cast<const int64_t*>(address);
}

void TakeProblem::check_indices(const std::byte* indices) const {
  int64_t element = 0;
  for_each_cell(index_axes, [&](const Offsets& at) {
    if (const int64_t index = index_at(indices + at[0]); index < -length || index >= length) {
      fail(kOp, "indices", subscript(index_axes, element), " is ", index, ", but must be ", -length, " to ",
           length - 1, " for an axis of length ", length);
    }
    ++element;
  });
}

std::string to_string(const TakeProblem& problem) {
  return concat("gather ", lengths_text(problem.axes), " runs of ", problem.run_bytes, " bytes, each from one of ",
                problem.length, " places ", problem.step, " bytes apart");
}

Operation<TakeProblem> ops::take(OutputStrides strides, const TensorDesc& x, const TensorDesc& indices,
                                 const TakeOptions& options) {
  Operation<TakeProblem> operation{Signature(kOp, strides)};
  auto& [signature, problem] = operation;
  signature.add_input("x", x);
  signature.add_input("indices", indices);
  check_dtype(kOp, "indices", indices.dtype, DType::i32, DType::i64);
  if (x.rank() == 0) fail(kOp, "x has shape (), but must have an axis to take from");
  const std::size_t along = checked_axis(kOp, "axis", options.axis, x.rank());
  if (x.rank() - 1 + indices.rank() > kMaxRank) {
    fail(kOp, "x has ", x.rank(), " axes and indices has ", indices.rank(), ", but the result can have at most ",
         kMaxRank);
  }
  const TensorDesc out = signature.add_output("out", default_result(x, indices, along));
  if (!signature.has_work()) return operation;
  if (x.shape[along] == 0) fail(kOp, "x has shape ", x.shape, ", but axis ", along, " must not be empty");

  const Dims x_strides = byte_strides(x);
  const Dims read_strides = spliced(x_strides, along, Dims::filled(indices.rank(), 0));
  const Dims index_strides = spliced(Dims::filled(x.rank(), 0), along, byte_strides(indices));
  Axes axes = axes_of({out});
  for (std::size_t i = 0; i < axes.size(); ++i)
    axes[i].stride = {axes[i].stride[kOut], read_strides[i], index_strides[i]};

  const int64_t element_bytes = x.element_bytes();
  problem = {element_bytes, simplified(std::move(axes)), x.shape[along], x_strides[along],
             indices.dtype, axes_of({indices})};
  if (!problem.axes.empty() && problem.axes.back().stride == Offsets{element_bytes, element_bytes, 0}) {
    problem.run_bytes *= problem.axes.back().length;
    problem.axes.pop_back();
  }
  for (Axis& index_axis : problem.index_axes) {
    if (index_axis.stride[0] == 0) index_axis.length = 1;
  }
  return operation;
}

}  // namespace tilewright
