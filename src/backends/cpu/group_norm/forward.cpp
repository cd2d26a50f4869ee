#include "backends/cpu/dispatch.h"
#include "backends/cpu/group_norm/drivers.h"
#include "backends/cpu/group_norm/parameters.h"
#include "backends/cpu/lines/engine.h"

namespace tilewright::cpu {
namespace {

class GroupNorm final : public LineKernel {
 public:
  GroupNorm(const GroupNormProblem& problem, const GroupLines& lines, const Target& target)
      : LineKernel(lines.job, lines.tiling, target),
        lines_are_(lines.are),
        sums_(sum_dtype(problem.dtype)),
        statistics_(kernels_for<GroupNormKernels>(target).statistics(sums_)),
        parameters_(problem, lines.are, target),
        groups_(problem.groups.length),
        lines_per_group_(lines.are == LinesAre::groups ? 1 : problem.channels.length),
        size_(problem.size()),
        eps_(problem.eps),
        slope_(problem.activation.slope) {
    const auto find = kernels_for<GroupNormKernels>(target).find;
    plain_ = find(problem.dtype, problem.activation.kind, lines.are, lines.tiling.as, Centred::no);
    centred_ = find(problem.dtype, problem.activation.kind, lines.are, lines.tiling.as, Centred::yes);
    if (problem.mean && problem.rstd)
      stats_ = {List(*problem.mean, sums_, target), List(*problem.rstd, sums_, target)};
  }

  void run(const Launch& launch) const override {
    Arrays parameters;
    in_default_float_mode(
        launch, [&] { parameters = parameters_.prepare(launch, launch.workspace + engine().workspace_bytes()); });
    const LineEngine::Tensors tensors{launch.output(0), launch.input(0)};
    engine().run(launch, tensors, {0, engine().batches()}, [&](const LineEngine::Batch& batch) {
      const Range groups{batch.lines().first / lines_per_group_, batch.lines().count / lines_per_group_};
      const Centred centred = measure(batch, groups.count);
      for (std::size_t which = 0; which < stats_.size(); ++which) {
        stats_[which].write(batch.arrays()[Forward::kMean + which], groups, launch.output(1 + which));
      }
      if (lines_are_ == LinesAre::channels) return map_channels(batch, groups.count, centred, parameters);
      batch.map(kernels(centred).results, {slope_, batch.arrays(), parameters, groups_});
    });
  }

  int64_t workspace_bytes() const override { return engine().workspace_bytes() + parameters_.workspace_bytes(); }

 private:
  const GroupKernels& kernels(Centred centred) const { return centred == Centred::yes ? centred_ : plain_; }

  /// Copies some of the groups' arrays to their channels' arrays, and returns those.
  Arrays spread(const LineEngine::Batch& batch, int64_t groups, std::size_t first, std::size_t end) const {
    const Arrays channels = batch.arrays().from_array(Forward::kArrays);
    for (std::size_t array = first; array < end; ++array) {
      statistics_.spread(batch.arrays()[array], channels[array], groups, lines_per_group_);
    }
    return channels;
  }

  void sum(const LineEngine::Batch& batch, int64_t count, Centred centred) const {
    const Reducer& sums = kernels(centred).sums;
    const Arrays groups = batch.arrays();
    if (lines_per_group_ == 1 || engine().can_join()) {
      return batch.reduce(sums, {0, groups}, groups.from_array(Forward::kSum), lines_per_group_);
    }
    const Arrays channels =
        spread(batch, count, centred == Centred::yes ? Forward::kScale : Forward::kSum, Forward::kSum);
    batch.reduce(sums, {0, channels}, channels.from_array(Forward::kSum));
    for (const std::size_t array : {Forward::kSum, Forward::kSquares}) {
      statistics_.add_up(channels[array], groups[array], count, lines_per_group_);
    }
  }

  /// Ordinary data is summed once, and data far from zero once more around its mean.
  Centred measure(const LineEngine::Batch& batch, int64_t count) const {
    // One change of scale, and three shifts: near the mean, to the nearest number, and one to spare.
    constexpr int kMostRefinements = 4;
    const Arrays groups = batch.arrays();
    fill_array(groups[Forward::kScale], sums_, count, 1);
    fill_array(groups[Forward::kShift], sums_, count, 0);
    sum(batch, count, Centred::no);
    int refinements = 0;
    for (; refinements < kMostRefinements && statistics_.refine(groups, count, size_, eps_); ++refinements)
      sum(batch, count, Centred::yes);
    statistics_.conclude(groups, count, size_, eps_);
    return refinements > 0 ? Centred::yes : Centred::no;
  }

  void map_channels(const LineEngine::Batch& batch, int64_t count, Centred centred, Arrays parameters) const {
    const Arrays channels = spread(batch, count, Forward::kGain, Forward::kFactors);
    parameters_.deal(parameters, batch.lines(), channels.from_array(Forward::kWeight));
    if (statistics_.apply_weights(channels, batch.lines().count)) centred = Centred::yes;
    if (centred == Centred::yes) spread(batch, count, Forward::kScale, Forward::kGain);
    batch.map(kernels(centred).results, {slope_, channels});
  }

  LinesAre lines_are_;
  DType sums_;
  GroupKernels plain_;
  GroupKernels centred_;
  StatisticsKernels statistics_;
  Parameters parameters_;
  int64_t groups_;  ///< Of one image.
  int64_t lines_per_group_;
  int64_t size_;
  double eps_;
  double slope_;
  std::vector<List> stats_;
};

}  // namespace

LineJob start_job(const GroupNormProblem& problem) {
  // The variance may have five times the error of the sums, so their chains are short.
  return {.kept = {},
          .along = {},
          .dtype = problem.dtype,
          .writes = true,
          .rereads = true,
          .arrays = 2 * Forward::kArrays,
          .totals = 2,
          .chain = 16,
          .cost = problem.activation.kind == Activation::Kind::silu ? 28 : 12};
}

std::unique_ptr<Kernel> build_driver(const GroupNormProblem& problem, const GroupLines& lines,
                                     const Target& target) {
  return std::make_unique<GroupNorm>(problem, lines, target);
}

}  // namespace tilewright::cpu
