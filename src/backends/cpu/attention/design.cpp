#include "backends/cpu/attention/design.h"

#include <algorithm>

#include "backends/cpu/arena.h"
#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

PackKernels::Pack mask_packer(DType mask, DType sums, const Target& target) {
  const AttentionKernels& kernels = kernels_for<AttentionKernels>(target);
  if (mask == DType::boolean) return (sums == DType::f64 ? kernels.f64 : kernels.f32).pack_boolean_mask;
  return sum_dtype(mask) != sums ? kernels.pack_f32_mask_as_f64 : kernels_for<PackKernels>(target).widening(mask);
}

}  // namespace

AttentionDesign::AttentionDesign(const AttentionProblem& given, const Target& target, ScoreLanes lanes)
    : problem(given),
      tiling(given, target, lanes),
      products(given, target),
      number_bytes(size_of(sum_dtype(given.dtype))),
      vector_bytes(target.vector_bytes()),
      state{padded(tiling.panel_rows()), padded(given.value_width), tiling.panel_rows()},
      loops(given.dtype == DType::f64 ? kernels_for<AttentionKernels>(target).f64
                                      : kernels_for<AttentionKernels>(target).f32),
      finish(loops.finish(given.dtype)),
      are_moderate_bf16(kernels_for<AttentionKernels>(target).are_moderate_bf16),
      copy_operand(kernels_for<PackKernels>(target).copying(given.dtype)),
      pack_operand(kernels_for<PackKernels>(target).widening(given.dtype)),
      pack_pairs(kernels_for<PackKernels>(target).bf16_pairs),
      pack_numbers(kernels_for<PackKernels>(target).widening(sum_dtype(given.dtype))),
      add(kernels_for<MicroKernels>(target).add(sum_dtype(given.dtype))),
      settle(kernels_for<MicroKernels>(target).settle(sum_dtype(given.dtype))),
      result_mover(size_of(given.dtype), target) {
  // No buffer has more rows than this, so none of the sizes below can overflow if this one does not.
  memory_product(kMaxKc * kMostSlots, padded(problem.key_width) + padded(problem.value_width));
  if (problem.mask_type) pack_mask = mask_packer(*problem.mask_type, sum_dtype(problem.dtype), target);
  const int64_t rows = tiling.panel_rows();
  const int64_t keys = tiling.block_keys();

  Arena one_slot;
  slot.queries = one_slot.add(rows * padded(problem.key_width));
  slot.state = one_slot.add(state.bytes());
  if (problem.keys > kPlainBlocks * keys) slot.settled = one_slot.add(state.bytes());
  slot.bytes = one_slot.bytes();
  slots = std::clamp<int64_t>(target.l2_bytes / 3 / slot.bytes, 1, std::min(kMostSlots, tiling.team_panels()));

  const auto packed_block = [&](AttentionProblem::Operand operand, int64_t width) {
    // A careful pass has keys in the lanes, but it can read whatever the other layout can.
    const bool can_read =
        lanes == ScoreLanes::keys ? products.key_lanes_can_read(operand) : products.query_lanes_can_read(operand);
    return can_read ? 0 : keys * spread_pitch(padded(width));
  };
  const int64_t score_bytes = rows * padded(keys);
  Arena arena;
  scratch.slots = arena.add(slots * slot.bytes);
  scratch.scores = arena.add(score_bytes);
  scratch.keys = arena.add(packed_block(AttentionProblem::k, problem.key_width));
  scratch.values = arena.add(packed_block(AttentionProblem::v, problem.value_width));
  scratch.mask_rows = arena.add(problem.mask_type ? score_bytes : 0);
  scratch.transposed_mask = arena.add(problem.mask_type && lanes == ScoreLanes::queries ? score_bytes : 0);
  scratch.factors = arena.add(2 * state.list_bytes);
  scratch.rows = arena.add(rows * padded(std::max(problem.key_width, problem.value_width)));
  scratch.pair = arena.add(2 * padded(problem.key_width));
  scratch.bytes = arena.bytes();
}

}  // namespace tilewright::cpu
