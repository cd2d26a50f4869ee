// Packing: copying a block of a matrix, from any strides, into the rows that a GEMM kernel reads.
#pragma once

#include "backends/cpu/expr/kernels.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

struct PackKernels {
  /// Copies `rows` x `columns` elements to rows that lie `stride` bytes apart. Each row is padded with zeros to a
  /// whole number of vectors, where a vector has as many lanes as it has floats, or for f64 doubles. A source whose
  /// columns are contiguous is transposed in registers.
  using Pack = void (*)(const BlockIn& from, int64_t rows, int64_t columns, std::byte* to, int64_t stride);

  /// Keeps the type: f16, bf16, f32 or f64.
  Pack (*copying)(DType);
  /// Widens 16-bit floats to f32, and keeps the other two types.
  Pack (*widening)(DType);
  /// The way back for a tile of C: rounds contiguous rows of f32 to f16 or bf16, and writes no padding.
  Pack (*narrowing)(DType);
  /// For GemmType::bf16_pairs. It makes one row of pairs out of every two rows, and pairs an odd last row with
  /// zeros.
  Pack bf16_pairs;
  /// Whether any of these adjacent numbers is so small that a sum of products could be subnormal.
  bool (*has_tiny_bf16)(const std::byte* numbers, int64_t count);

  template <InstructionSet>
  static const PackKernels& compiled();
};

}  // namespace tilewright::cpu
