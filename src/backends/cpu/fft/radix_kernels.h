#pragma once

#include "backends/cpu/fft/panel.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// In each block of a panel, joins `radix` transforms of `span` points, which lie one after the other, into one.
struct RadixPass {
  std::byte* points;
  int64_t blocks;
  int64_t radix;
  int64_t span;
  int64_t stride;  ///< In bytes, from one of them to the next.
  // A point is left out after each chunk of points, which is a divisor of the span or a number of blocks.
  int64_t chunk;
  int64_t blocks_per_chunk;
  const std::byte* twiddles;  ///< For each place but the first, one for each transform but the first.
  const std::byte* roots;     ///< For a radix without a butterfly of its own: w^(j k), by k and j in 1..radix / 2.
  Ahead* ahead;
};

struct RadixKernels {
  using Pass = void (*)(const RadixPass&);

  /// Beyond this the general butterfly loses to a convolution. It also bounds its stack.
  static constexpr int64_t kLargestRadix = 127;
  static constexpr bool has_butterfly(int64_t radix) { return radix <= 11 || radix == 13 || radix == 16; }

  /// If `hermitian`, the inputs were real, and radix and span are odd. Every transform then has only its first
  /// half, and the imaginary part of its first point is not read.
  Pass (*find)(DType precision, int64_t radix, bool hermitian);

  template <InstructionSet>
  static const RadixKernels& compiled();
};

}  // namespace tilewright::cpu
