// All that the planner works out for attention: the tiling, the kernels, and where each buffer lies.
#pragma once

#include <optional>

#include "backends/cpu/attention/products.h"
#include "backends/cpu/attention/tiling.h"
#include "backends/cpu/copy/box_mover.h"

namespace tilewright::cpu {

/// One panel's state in the online softmax, as one stretch of memory: the shifts, the totals, and the values.
struct SoftmaxState {
  int64_t list_bytes = 0;  ///< Of a number for each query.
  int64_t value_pitch = 0;
  int64_t rows = 0;

  /// Of all but the shifts, for a panel of that many queries.
  int64_t sum_bytes(int64_t queries) const { return list_bytes + queries * value_pitch; }
  int64_t bytes() const { return round_up(list_bytes + sum_bytes(rows), kWorkspaceAlignment); }
  Accumulators accumulators(std::byte* state, int64_t queries) const {
    return {state + list_bytes, {state + 2 * list_bytes, value_pitch}, queries};
  }
};

struct AttentionDesign {
  /// The most panels that go through the keys together, and so share the packing of each block.
  static constexpr int64_t kMostSlots = 16;
  /// After this many blocks a panel's sums move to a second buffer, and keep only what that addition rounded away.
  static constexpr int64_t kPlainBlocks = 32;

  AttentionDesign(const AttentionProblem& given, const Target& target, ScoreLanes lanes);

  /// The bytes of that many numbers, in whole vectors.
  int64_t padded(int64_t numbers) const { return round_up(numbers * number_bytes, vector_bytes); }

  AttentionProblem problem;
  AttentionTiling tiling;
  AttentionProducts products;
  int64_t number_bytes;  ///< Of a sum.
  int64_t vector_bytes;
  SoftmaxState state;

  const AttentionKernels::Loops& loops;
  AttentionKernels::Finish finish;
  decltype(AttentionKernels::are_moderate_bf16) are_moderate_bf16;
  PackKernels::Pack copy_operand;
  PackKernels::Pack pack_operand;  ///< It widens to the type of the sums.
  PackKernels::Pack pack_pairs;
  PackKernels::Pack pack_numbers;
  PackKernels::Pack pack_mask = nullptr;
  MicroKernels::Combine add;
  MicroKernels::Combine settle;
  BoxMover result_mover;

  /// A panel's buffers, as offsets from the start of its slot.
  struct Slot {
    int64_t queries = 0;
    int64_t state = 0;
    std::optional<int64_t> settled;  ///< A second state, if there are more than kPlainBlocks.
    int64_t bytes = 0;
  };
  Slot slot;
  int64_t slots = 1;

  /// A worker's buffers, as offsets from the start of its scratch memory.
  struct Scratch {
    int64_t slots = 0;
    int64_t scores = 0;
    int64_t keys = 0;
    int64_t values = 0;
    int64_t mask_rows = 0;
    int64_t transposed_mask = 0;
    int64_t factors = 0;  ///< Two lists.
    int64_t rows = 0;     ///< A panel's queries or results, on their way between layouts.
    int64_t pair = 0;     ///< One query and one key, for a score that overflowed.
    int64_t bytes = 0;
  };
  Scratch scratch;
};

}  // namespace tilewright::cpu
