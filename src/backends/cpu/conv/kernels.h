// What happens to a convolution's numbers before and after they are multiplied.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/expr/simple_epilogue.h"
#include "core/integers.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Runs of sums that are added to a line of sums, each `step` elements on from the last. What falls outside the
/// line is dropped.
struct Runs {
  const std::byte* runs;
  int64_t pitch;  ///< In bytes.
  int64_t run_count;
  int64_t length;
  int64_t spacing;  ///< On the line, between the elements of a run.
  std::byte* line;
  int64_t line_length;
  int64_t first;  ///< Where on the line the first run starts. It may be negative.
  int64_t step;
};

/// Rows of adjacent float sums on their way to being stored, in one pass: the bias is added, then the residual, and
/// then the function is applied. The strides are in bytes.
struct SimpleRows {
  const std::byte* sums;
  int64_t sum_stride;
  std::byte* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
  bool bias_per_row;                    ///< Otherwise the bias has an entry for each column.
  const std::byte* residual = nullptr;  ///< If there is one, it has the type and the stride of `out`.
  const std::byte* bias = nullptr;      ///< Contiguous, if there is one.
  bool bias_is_narrow = false;  ///< Whether the bias has the 16-bit type of `out`, and not that of the sums.
  SimpleEpilogue function{};
};

struct ConvKernels {
  /// On adjacent elements. Integers lose their zero point.
  using Widen = void (*)(const std::byte* in, std::byte* out, int64_t count, std::int32_t zero_point);
  /// Makes each row of words out of two or four rows of `lanes` elements.
  using Interleave = void (*)(const std::byte* in, std::byte* out, int64_t word_rows, int64_t lanes);
  using Finish = void (*)(const SimpleRows&);
  using AddRuns = void (*)(const Runs&);

  Widen (*widen_bytes)(DType from, DType to);  ///< i8 or u8, to i16 or i32.
  Widen flip_signs;                            ///< Between i8 and u8, which moves the zero point by 128.
  Widen round_to_hf32;

  Interleave i8_to_pairs;
  Interleave i8_to_quads;
  Interleave bf16_to_pairs;

  AddRuns (*add_runs)(DType sums);
  Finish (*finish)(DType result);  ///< For f16, bf16, f32 or f64.

  template <InstructionSet>
  static const ConvKernels& compiled();
};

}  // namespace tilewright::cpu
