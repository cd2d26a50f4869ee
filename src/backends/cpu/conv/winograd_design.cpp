#include "backends/cpu/conv/winograd_design.h"

#include "backends/cpu/conv/methods.h"
#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

Effort effort_of(const ConvProblem& problem, const Design& design, const Extents& tile, const Spatial& steps,
                 const Target& target) {
  // Cycles to transform one vector of one point, with its way through the cache.
  constexpr double kCellCycles = 8;
  constexpr double kResultCycles = 7;
  const auto in_vectors = static_cast<double>(ceil_div(words_of(problem, design), design.arithmetic.lanes));
  const auto out_vectors = static_cast<double>(ceil_div(tile.channels, design.arithmetic.lanes));
  const auto vector_bytes = static_cast<double>(target.vector_bytes());
  Effort effort;
  for_each_phase(design.axes, [&](const Phases& phases) {
    const Patch patch(phases, methods_of(problem, target));
    const auto points = static_cast<double>(patch.points());
    const double per_slice = static_cast<double>(tile.images) * static_cast<double>(patch.count(steps));
    const double rows = per_slice * static_cast<double>(steps[0]);
    const double cells = per_slice * static_cast<double>(steps[0] + patch.depth_taps - 1) * in_vectors;
    const double weights = static_cast<double>(patch.depth_taps * words_of(problem, design)) * out_vectors;
    effort.cycles +=
        points * ((rows + 1) * weights + cells * kCellCycles + rows * out_vectors * kResultCycles + 50);
    effort.bytes = std::max(effort.bytes, points * (cells + rows * out_vectors) * vector_bytes);
    effort.weight_bytes += points * weights * vector_bytes;
  });
  return effort;
}

}  // namespace

const WinogradKernels::Methods& methods_of(const ConvProblem& problem, const Target& target) {
  const WinogradKernels& kernels = kernels_for<WinogradKernels>(target);
  return problem.is_quantized() ? kernels.integers : kernels.floats;
}

Design winograd_design(const ConvProblem& problem, const Target& target) {
  Target plain = target;
  plain.extensions = {};  // Transformed numbers are no longer bf16, or bytes.
  Design design(problem, Lanes::channels, plain);
  for (std::size_t i = 1; i < kSpatialAxes; ++i) {
    PhasedAxis& axis = design.axes[i];
    design.step_unit[i] = axis.most_taps > 1 ? WinogradKernels::kMostResults : 1;
    // The last patch overhangs the results. Cells that none of them reads would only bring their rounding errors.
    int64_t read = 0;
    for (const Phase& phase : axis.phases)
      read = std::max(read, axis.steps_of({0, axis.out_length}, phase).end() - 1 + phase.offset + phase.taps);
    axis.in_length = std::min(axis.in_length, read);
  }
  return design;
}

int64_t most_kept_bytes(const ConvProblem& problem, const Target& target) {
  return target.l3_bytes / (problem.has_constant_weight ? 2 : 4);
}

Extents winograd_tile(const ConvProblem& problem, const Design& design, const Target& target) {
  const auto estimate = [&](const Extents& tile, const Spatial& steps, const StagedAxes&) {
    return effort_of(problem, design, tile, steps, target);
  };
  return choose_tile(problem, design, estimate, target);
}

Verdict consider_winograd(const ConvProblem& problem, const Target& target) {
  // Its chunks are added plainly too.
  constexpr int64_t kMostTerms = 2048;
  // Patches of longer steps would not fit a cache.
  constexpr int64_t kLongestStep = 8;
  // To transform a vector of weights, and to store it.
  constexpr double kWeightCycles = 30;
  // To read one from memory that was transformed beforehand. With fewer output channels than the second number, the
  // cores must share out the few patches, and each reads all the weights. Both were measured on Zen 5.
  constexpr double kReadCycles = 16;
  constexpr int64_t kLeastChannels = 128;

  if (problem.direct) return Verdict::cannot("precision is 'direct'");
  if (problem.sums() == DType::f64) return Verdict::cannot("the sums are float64");
  const Design design = winograd_design(problem, target);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PhasedAxis& axis = design.axes[i];
    if (axis.phases.empty() || axis.in_step > 1 || axis.spacing > 1 || axis.out_step > kLongestStep ||
        axis.reach > axis.most_taps) {
      return Verdict::cannot("the phases are not dense convolutions of the same cells");
    }
    if (i > 0 && axis.most_taps > WinogradKernels::kMostTaps)
      return Verdict::cannot("a phase has more than 3 taps");
  }
  if (!design.has_patches()) return Verdict::cannot("the phases have one tap each");
  if (problem.in_channels > kMostTerms / design.axes[0].most_taps) return Verdict::cannot("the sums are too long");

  if (problem.is_quantized()) {
    constexpr int64_t kLargestProduct = int64_t{255} * 128;
    int64_t largest = kLargestProduct * problem.in_channels * design.axes[0].most_taps;
    for (const int64_t taps : {design.axes[1].most_taps, design.axes[2].most_taps})
      largest *= taps << WinogradKernels::kLostBits[taps - 1];
    if (largest >= int64_t{1} << 31) return Verdict::cannot("the transforms could overflow");
  }

  const Extents all{problem.images,
                    1,
                    problem.out_channels,
                    {problem.out_length(0), problem.out_length(1), problem.out_length(2)}};
  const Effort effort = effort_of(problem, design, all, design.steps_of(all.cells), target);
  const Arithmetic direct(problem, 0, true, target);
  double direct_cycles = static_cast<double>(all.images * ceil_div(all.channels, direct.lanes)) *
                         static_cast<double>(ceil_div(problem.in_channels, direct.depth));
  for (const PhasedAxis& axis : design.axes)
    direct_cycles *= static_cast<double>(axis.taps) * static_cast<double>(ceil_div(axis.out_length, axis.out_step));
  if (direct.x_excess == std::byte{0})
    direct_cycles *=
        best_skipping(problem, phases_of(problem), ceil_div(problem.in_channels, direct.depth)).time_share;
  // Against dot products its numbers are twice as wide, and their way through the caches weighs more.
  const double margin = direct.depth > design.arithmetic.depth ? 1.4 : 1.1;
  const double weights = effort.weight_bytes / static_cast<double>(target.vector_bytes());
  const bool only_reads_weights = problem.has_constant_weight && problem.out_channels >= kLeastChannels &&
                                  effort.weight_bytes <= static_cast<double>(most_kept_bytes(problem, target));
  if (effort.cycles * margin + weights * (only_reads_weights ? kReadCycles : kWeightCycles) > direct_cycles)
    return Verdict::passes("the transforms would cost more than they save");
  return Verdict::takes();
}

}  // namespace tilewright::cpu
