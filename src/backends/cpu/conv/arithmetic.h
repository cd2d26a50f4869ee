#pragma once

#include "backends/cpu/cast/kernels.h"
#include "backends/cpu/conv/kernels.h"
#include "backends/cpu/gemm/micro_kernels.h"
#include "ops/conv.h"

namespace tilewright::cpu {

/// From the elements that are stored to those that a micro-kernel takes. By default they are the same.
struct Converter {
  ConvertStep cast = nullptr;
  ConvKernels::Widen widen = nullptr;
  std::int32_t zero_point = 0;

  explicit operator bool() const { return cast != nullptr || widen != nullptr; }
  void operator()(const std::byte* in, std::byte* out, int64_t count) const {
    cast != nullptr ? cast(in, out, count) : widen(in, out, count, zero_point);
  }
};

/// For an exact widening, or one rounding from f32.
ConvertStep cast_between(DType from, DType to, const Target& target);

/// The numbers that a convolution is computed in, and how its operands get there.
struct Arithmetic {
  /// If `along_channels`, several input channels may share a word.
  Arithmetic(const Convolution& problem, std::int32_t x_zero_point, bool along_channels, const Target& target);

  GemmType type = GemmType::f32;
  int64_t depth = 1;  ///< The elements in a word.
  DType sums;
  int64_t word_bytes;    ///< Also a sum's.
  int64_t lanes;         ///< Of words.
  int64_t stored_bytes;  ///< Of an element of x, or of the weight.

  Converter x;
  std::byte x_padding{};                         ///< Each byte of a stored element that stands for 0.
  Converter weight;                              ///< If the depth is 1.
  ConvKernels::Interleave interleave = nullptr;  ///< Otherwise.
  /// Quads have no room to subtract the zero point. This is what is left of it in each converted element.
  std::byte x_excess{};

  int64_t element_bytes() const { return word_bytes / depth; }
};

}  // namespace tilewright::cpu
