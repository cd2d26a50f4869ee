// Works out the patterns of vector moves, from the index maps of `count` blocks in a row.
#pragma once

#include "backends/cpu/pad/kernels.h"
#include "backends/cpu/pad/tiles.h"

namespace tilewright::cpu {

// A pattern loads whole vectors, and only from between the ends of its input. These say whether there is room.
bool has_pad_pattern(const PadLayout& layout, const PadBlock& block, int64_t count);
bool has_fold_pattern(const PadLayout& layout, const PadBlock& block, int64_t count, int64_t vector_bytes);

/// `fill` is one element, or nothing for zeros.
PadPattern make_pad_pattern(const PadLayout& layout, const PadBlock& block, int64_t count,
                            const Scalar::Bytes& fill, const Target& target);

FoldPattern make_fold_pattern(const PadLayout& layout, const PadBlock& block, int64_t count, DType dtype,
                              const Target& target);

/// The bytes of this type that one vector of sums is loaded from.
inline int64_t vector_span(DType dtype, const Target& target) {
  return target.vector_bytes() / (size_of(dtype) == 2 ? 2 : 1);
}

}  // namespace tilewright::cpu
