// Where a tensor's elements lie in memory.
#pragma once

#include <optional>

#include "core/integers.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// The product of the shape and `unit`; nothing if a length is negative or the lengths that are not zero
/// multiply to more than kMaxBytes.
std::optional<int64_t> dense_size(const Dims& shape, int64_t unit);

/// Safe for any shape, meaningful for a valid one.
Dims row_major_strides(const Dims& shape);

/// A dense row-major tensor with the element type of `like`.
TensorDesc dense_like(const TensorDesc& like, const Dims& shape);

/// A dense tensor whose axes lie in memory in the same order as those of `like`.
TensorDesc dense_in_order_of(const TensorDesc& like, DType dtype);

/// The same, with another shape and the element type of `like`.
TensorDesc dense_in_order_of(const TensorDesc& like, const Dims& shape);

bool is_empty(const TensorDesc& desc);

/// Strides in bytes, with 0 for those that are never used, since they may hold anything.
Dims byte_strides(const TensorDesc& desc);

/// The addresses that a tensor spans, relative to its first element.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Nothing if it spans more than kMaxBytes.
std::optional<ByteRange> byte_range(const TensorDesc& desc);

/// False only if every element surely has an address of its own.
bool may_overlap_itself(const TensorDesc& desc);

/// What C++ requires of an element's address.
int64_t alignment_of(DType dtype);

}  // namespace tilewright
