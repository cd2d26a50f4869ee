#include "backends/cpu/strategies.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/engine.h"
#include "backends/cpu/lines/folding.h"
#include "backends/cpu/lines/fusion.h"
#include "backends/cpu/softmax/kernels.h"

namespace tilewright::cpu {
namespace {

double if_masked(const SoftmaxProblem& problem) {
  return problem.masked == Masked::zero ? 0 : std::numeric_limits<double>::quiet_NaN();
}

LineEngine::Tensors tensors_of(const Launch& launch, bool is_gradient) {
  return {launch.output(0), launch.input(0), is_gradient ? launch.input(1) : nullptr};
}

LineJob job_of(const SoftmaxProblem& problem) {
  return {.kept = problem.batch,
          .along = {problem.axis},
          .dtype = problem.input,
          .output = problem.output,
          .inputs = problem.operands() - 1,
          .writes = true,
          .rereads = true,
          .cost = 24,
          .keeps_terms = problem.kind == SoftmaxKind::softmax};
}

class Fused final : public LineKernel {
 public:
  Fused(const SoftmaxProblem& problem, const LineJob& job, const LineTiling& tiling, const Target& target)
      : LineKernel(job, tiling, target),
        kernel_(kernels_for<SoftmaxKernels>(target).fused(problem, tiling.as, tiling.fusion)),
        factors_{if_masked(problem)},
        is_gradient_(problem.is_gradient()) {}

  void run(const Launch& launch) const override {
    engine().run(launch, tensors_of(launch, is_gradient_), {0, engine().batches()},
                 [&](const LineEngine::Batch& batch) { batch.map(kernel_, factors_); });
  }

 private:
  Mapper kernel_;
  Factors factors_;
  bool is_gradient_;
};

template <LineTiling (*cut)(const LineJob&, const Target&)>
std::unique_ptr<Kernel> build_fused(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  return std::make_unique<Fused>(problem, job, cut(job, target), target);
}

class TwoPasses final : public LineKernel {
 public:
  TwoPasses(const SoftmaxProblem& problem, const LineJob& job, const LineTiling& tiling, const Target& target)
      : LineKernel(job, tiling, target),
        passes_(kernels_for<SoftmaxKernels>(target).passes(problem, tiling.as)),
        if_masked_(if_masked(problem)),
        is_gradient_(problem.is_gradient()) {}

  void run(const Launch& launch) const override {
    engine().run(launch, tensors_of(launch, is_gradient_), {0, engine().batches()},
                 [&](const LineEngine::Batch& batch) {
                   batch.reduce(passes_.sums, {}, batch.arrays().from_array(passes_.first_total));
                   if (passes_.conclude != nullptr)
                     passes_.conclude(batch.arrays(), batch.lines().count, if_masked_);
                   batch.map(passes_.results, {if_masked_, batch.arrays()});
                 });
  }

 private:
  SoftmaxPasses passes_;
  double if_masked_;
  bool is_gradient_;
};

/// Whether a gradient's few columns would leave lanes idle, and have enough cells to repay repeating their sums.
bool is_worth_folding(const LineJob& job, const Target& target) {
  constexpr int64_t kLeastCells = 1024;
  return has_few_columns(job) && inner_lines(job) % job.lanes(target) != 0 &&
         volume(job.along) * inner_lines(job) >= kLeastCells;
}

/// A gradient has no maximum to find, so it reads each tile once in each pass, in several streams.
template <LinesAs as>
std::unique_ptr<Kernel> build_passes(const SoftmaxProblem& problem, const Target& target) {
  LineJob job = job_of(problem);
  job.arrays = SoftmaxArrays::kArrays;
  job.totals = problem.is_gradient() ? 1 : SoftmaxArrays::kArrays;
  job.cost = problem.kind == SoftmaxKind::softmax_grad ? 16 : problem.is_gradient() ? 32 : 48;
  static_assert(SoftmaxArrays::kArrays <= FoldedTile::kMostFactors);
  const bool folds = as == LinesAs::columns && is_worth_folding(job, target);
  const LineTiling tiling = !problem.is_gradient() ? cut_stretches(job, as, target)
                            : folds                ? fold_and_share(job, target)
                                                   : cut_and_share(job, as, target);
  return std::make_unique<TwoPasses>(problem, job, tiling, target);
}

// lane_groups: one or more whole rows in a vector.

Verdict consider_lane_groups(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  if (job.lanes(target) % problem.axis.length != 0) return Verdict::cannot("a row does not divide a vector");
  if (problem.kind == SoftmaxKind::log_softmax)
    return Verdict::passes("every lane would repeat its row's logarithm");
  return has_dense_rows(job) ? Verdict::takes() : Verdict::passes("a row's elements are not adjacent");
}

// short_rows: transposed into columns.

Verdict consider_short_rows(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  // From this many vectors on, a row's tail and its sums across lanes cost less than two transpositions. A
  // gradient has no maximum to find, and its dense rows suit two_passes unless they are of 16 bits.
  int64_t long_row_vectors = target.vector_bytes() > 32 ? 2 : 3;
  if (problem.is_gradient() && has_dense_rows(job)) long_row_vectors = job.element_bytes() > 2 ? 1 : 2;
  if (!can_fuse_columns(job, target)) return Verdict::cannot("a panel of such rows exceeds the cache");
  if (has_full_columns(job, target)) return Verdict::passes("the lines are columns already");
  if (problem.axis.length >= long_row_vectors * job.lanes(target))
    return Verdict::passes("a row is worth vectors of its own");
  if (volume(problem.batch) < 2 * job.lanes(target)) return Verdict::passes("there are too few rows");
  return Verdict::takes();
}

// two_passes: a gradient's sums, then its results.

Verdict consider_two_passes(const SoftmaxProblem& problem, const Target& target) {
  if (!problem.is_gradient()) return Verdict::cannot("it is only for gradients");
  const LineJob job = job_of(problem);
  if (volume(problem.batch) * problem.axis.length <= target.l1_bytes / job.sum_bytes()) {
    return Verdict::passes("the tensor is in the first cache");
  }
  if (is_worth_folding(job, target)) return Verdict::takes();
  if (job.element_bytes() == 2 && has_dense_rows(job) && line_bytes(job) <= target.l1_bytes) {
    return Verdict::passes("16-bit rows keep the CPU busy, which rows overlaps with memory");
  }
  // Several streams are for memory. Shorter rows than this gain by sharing their sums across lanes.
  const bool has_fair_rows = line_bytes(job) >= 4 * target.vector_bytes() && line_bytes(job) <= target.l1_bytes;
  if (has_dense_rows(job) && has_fair_rows && volume(problem.batch) <= target.l3_bytes / 8 / line_bytes(job))
    return Verdict::passes("the tensor is in the last cache");
  if (has_full_columns(job, target) &&
      problem.axis.length < target.l1_bytes / 16 / job.element_bytes() / inner_lines(job))
    return Verdict::passes("it would gather such small panels, which columns takes as they lie");
  if (problem.axis.stride[kIn] != job.element_bytes() && !lies_as_columns(job, target))
    return Verdict::passes("each pass would gather the lines anew");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_two_passes(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  return lies_as_columns(job, target) || is_worth_folding(job, target)
             ? build_passes<LinesAs::columns>(problem, target)
             : build_passes<LinesAs::rows>(problem, target);
}

// columns and long_columns: the axis is not the last, and vectors run across it.

/// A gradient's formulas are so cheap that half a vector of columns still beats gathering rows.
Verdict consider_long_columns(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  const int64_t least = problem.is_gradient() ? std::max<int64_t>(job.lanes(target) / 2, 2) : job.lanes(target);
  return has_dense_columns(job, least) ? Verdict::takes() : Verdict::passes("too few lines lie side by side");
}

Verdict consider_columns(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  if (!can_fuse_columns(job, target)) return Verdict::cannot("a panel of such columns exceeds the cache");
  const Verdict verdict = consider_long_columns(problem, target);
  if (verdict.reason.empty() && !has_resident_columns(job, target))
    return Verdict::passes("only a narrow panel of whole columns stays in cache");
  return verdict;
}

// rows and long_rows: vectors run along the axis.

Verdict consider_rows(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  if (!can_fuse_rows(job, target)) return Verdict::cannot("a row does not stay in cache");
  if (has_few_long_rows(job, target)) return Verdict::passes("a few long rows are better split over threads");
  return Verdict::takes();
}

constexpr auto kStrategies = std::to_array<Strategy<SoftmaxProblem>>({
    {"lane_groups", consider_lane_groups, build_fused<fuse_lane_groups>},
    {"short_rows", consider_short_rows, build_fused<fuse_as_columns>},
    {"two_passes", consider_two_passes, build_two_passes},
    {"columns", consider_columns, build_fused<fuse_columns>},
    {"long_columns", consider_long_columns, build_passes<LinesAs::columns>},
    {"rows", consider_rows, build_fused<fuse_rows>},
    {"long_rows", takes_anything<SoftmaxProblem>, build_passes<LinesAs::rows>},
});

}  // namespace

template <>
Strategies<SoftmaxProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
