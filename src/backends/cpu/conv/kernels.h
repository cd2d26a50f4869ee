// What happens to a convolution's numbers before and after they are multiplied.
#pragma once

#include <cstddef>
#include <cstdint>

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

struct ConvKernels {
  /// On adjacent elements. Integers lose their zero point.
  using Widen = void (*)(const std::byte* in, std::byte* out, int64_t count, std::int32_t zero_point);
  /// Makes each row of words out of two or four rows of `lanes` elements.
  using Interleave = void (*)(const std::byte* in, std::byte* out, int64_t word_rows, int64_t lanes);
  using AddRuns = void (*)(const Runs&);

  Widen (*widen_bytes)(DType from, DType to);  ///< i8 or u8, to i16 or i32.
  Widen flip_signs;                            ///< Between i8 and u8, which moves the zero point by 128.
  Widen round_to_hf32;

  Interleave i8_to_pairs;
  Interleave i8_to_quads;
  Interleave bf16_to_pairs;

  AddRuns (*add_runs)(DType sums);

  template <InstructionSet>
  static const ConvKernels& compiled();
};

}  // namespace tilewright::cpu
