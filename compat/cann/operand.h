// Tensors as phase one sees them: views of buffers whose addresses come later.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "acl/blocks.h"
#include "cann/objects.h"
#include "cann/types.h"
#include "tilewright/tensor.h"

namespace tilewright::cann {

struct Operand {
  std::string_view name;
  TensorDesc desc;
  int64_t offset = 0;      ///< In bytes, from the buffer's address.
  std::size_t buffer = 0;  ///< Its place in the Executor.

  const Dims& shape() const { return desc.shape; }
  std::size_t rank() const { return desc.rank(); }
  DType dtype() const { return desc.dtype; }
  bool is_dense() const { return desc == TensorDesc(dtype(), shape()); }

  /// The same memory, described otherwise.
  Operand viewed_as(const TensorDesc& other) const { return {name, other, offset, buffer}; }
  Operand permuted(const Dims& axes) const;
  /// With `axis` made into two, of which the outer has `outer` cells.
  Operand split(std::size_t axis, int64_t outer) const;
  /// With a leading axis of length 1 if it has fewer than `wanted` axes.
  Operand batched(std::size_t wanted) const;

  /// From its first element to its last.
  acl::Range range_at(const void* address) const;
};

/// One of the client's tensors.
struct Argument : Operand {
  aclDataType type;
  aclFormat format;

  bool is_channels_last() const { return format == ACL_FORMAT_NHWC || format == ACL_FORMAT_NDHWC; }
};

/// Checks what every operator asks of a tensor. Four-bit elements come as bytes, along a last axis half as long.
Argument checked_argument(std::string_view name, const Tensor::Description& view, Types allowed);

void check_rank(const Operand& operand, std::size_t least, std::size_t most);
void check_shape(const Operand& operand, const Dims& shape);
void check_elements(const Operand& operand, int64_t count);
void check_channels_first(const Argument& argument);

/// Counts from the end if negative. A scalar has one axis.
std::size_t checked_axis(std::string_view name, int64_t axis, std::size_t rank);

bool meet(const acl::Range& a, const acl::Range& b);

template <class T>
std::optional<TensorDesc> desc_of(const std::optional<T>& operand) {
  return operand ? std::optional(operand->desc) : std::nullopt;
}

}  // namespace tilewright::cann
