// The softmax kernels work on a panel: `count` lines of `length` elements, either as rows (a line's elements are
// adjacent, and lines are `pitch` apart) or as columns (the other way round).
#pragma once

#include <array>
#include <cstddef>

#include "ops/softmax.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

enum class Orientation : std::uint8_t {
  rows,
  columns,
  lane_groups,  ///< Rows without gaps between them, whose length divides a vector's. Only whole lines.
};

struct Panel {
  struct Operand {
    std::byte* data = nullptr;
    int64_t pitch = 0;                 ///< In bytes.
    const std::byte* ahead = nullptr;  ///< Where the next panel starts: only ever prefetched.
  };

  std::array<Operand, kMaxOperands> operands{};
  int64_t length = 0;
  int64_t count = 0;
  Masked masked = Masked::nan;
  bool stream = false;  ///< Stream the output, if it is made of whole cache lines.
};

/// What is known about the lines of a panel, or about a stretch of each: three arrays of `capacity` numbers, in the
/// type that sums are kept in. The capacity is a whole number of vectors, and at least the count of lines.
struct Statistics {
  static constexpr int64_t kArrays = 3;

  std::byte* data = nullptr;
  int64_t capacity = 0;
};

struct PanelKernels {
  /// Whole lines, in one go. `kept` has room for terms, in whole vectors: for those of all the lane groups, and
  /// for the kind softmax also for those of one row, or of all the columns.
  void (*whole)(const Panel&, Statistics scratch, std::byte* kept);

  // Longer lines are cut into stretches, and take three steps.
  void (*reduce)(const Panel&, Statistics stretch);
  /// Combines the stretches' statistics, which follow each other in memory, into the first.
  void (*merge)(Statistics first, int64_t stretches, int64_t count, Masked masked);
  void (*finish)(const Panel&, Statistics merged);
};

struct SoftmaxKernels {
  PanelKernels (*find)(const SoftmaxProblem&, Orientation);

  template <InstructionSet>
  static const SoftmaxKernels& compiled();
};

}  // namespace tilewright::cpu
