#include "backends/cpu/conv/winograd/fallback.h"

namespace tilewright::cpu {

Fallback::Fallback(const ConvProblem& problem, const Stager& stager, const Target& target)
    : arithmetic_(problem, 0, true, target),
      products_(panels_of(problem, Lanes::channels, arithmetic_, target), arithmetic_.type, target) {
  if (arithmetic_.depth > 1) packer_.emplace(problem, Lanes::channels, arithmetic_, target);
  const int64_t words = ceil_div(problem.in_channels, arithmetic_.depth);
  for_each_phase(stager.axes(), [&](const Phases& phases) {
    add_direct_sum(schedule_, stager, phases, words, arithmetic_.word_bytes, arithmetic_.depth);
  });
}

void Fallback::pack(const std::byte* weight, std::byte* own_packed, const Launch& launch) const {
  if (!packer_) return;
  packer_->pack(weight, own_packed, launch, [](const WeightPacker::Piece&) {});
  products_.inspect(own_packed, launch, packer_->workers());
}

void Fallback::multiply(const TiledConv::Task& task, const Stager& stager, int64_t phase,
                        std::span<IndirectRow> rows, const std::byte* own_packed, const LongSums& long_sums) const {
  MicroGemm gemm{task.prefetches, task.staged, task.packed, task.sums, rows.data(), std::ssize(rows)};
  if (packer_) {
    gemm.a = stager.as_stored(task.scratch);
    gemm.b = own_packed;
    for (IndirectRow& row : rows) row.a /= 2;
  }
  products_.choose(gemm.b, gemm.a, stager.elements())
      .multiply(schedule_, phase, task.box.groups.first, task.box.channels, gemm,
                [&](int64_t chunk) { long_sums.after_block(chunk, task.sums, task.scratch); });
}

}  // namespace tilewright::cpu
