// GEMM for an A of one or a few rows. Each element of B is used so seldom that packing would cost more than the
// multiplications, so these kernels read B where it lies, and widen 16-bit floats in registers.
#pragma once

#include "backends/cpu/gemm/micro_kernels.h"

namespace tilewright::cpu {

/// C = A B, or C += A B. A and C have contiguous rows of f32, or of f64 if B has that type. The strides are in
/// bytes, and nothing is touched beyond a row's end. An element's bits do not depend on m or n.
struct FewRowsGemm {
  static constexpr int64_t kMaxM = 32;
  /// Each lane of `dot` has a sum of its own, so a k of this many vectors keeps the micro-kernels' bound on the
  /// error.
  static constexpr int64_t kMaxDotVectors = kMaxKc / 2;

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;  ///< At least 1.
  const std::byte* a = nullptr;
  int64_t a_stride = 0;
  const std::byte* b = nullptr;
  int64_t b_stride = 0;  ///< From row to row for `axpy`, and from column to column for `dot`.
  std::byte* c = nullptr;
  int64_t c_stride = 0;
  bool accumulates = false;
};

struct FewRowsKernels {
  using Gemm = void (*)(const FewRowsGemm&);

  /// B's rows are contiguous. It adds the terms in the order of k, so up to kMaxKc it gives a micro-kernel's bits.
  Gemm (*axpy)(DType b);
  /// B's columns are contiguous.
  Gemm (*dot)(DType b);

  template <InstructionSet>
  static const FewRowsKernels& compiled();
};

}  // namespace tilewright::cpu
