#include "backends/cpu/dispatch.h"
#include "backends/cpu/expr/epilogue.h"
#include "backends/cpu/lines/engine.h"
#include "backends/cpu/norm/drivers.h"
#include "backends/cpu/norm/measure.h"
#include "backends/cpu/norm/parameters.h"

namespace tilewright::cpu {
namespace {

/// Whether the kernels' own activations are not enough.
bool needs_epilogue(const NormProblem& problem, Fusion fusion) {
  const Activation::Kind kind = problem.activation.kind;
  return problem.epilogue.after_activation != Expr() ||
         !(fusion == Fusion::none ? is_in_registers(kind, problem.dtype) : kind == Activation::Kind::none);
}

TileLayout layout_of(const NormParts& parts, const GroupLines& lines) {
  Dims kept;
  Dims along;
  const auto append = [](Dims& to, const AxisList& axes) {
    for (const std::size_t axis : axes) to.push_back(static_cast<int64_t>(axis));
  };
  append(kept, parts.images);
  append(kept, parts.groups);
  append(lines.are == LinesAre::channels ? kept : along, parts.channels);
  append(along, parts.positions);
  return lines.tiling.as == LinesAs::rows ? TileLayout{kept, along} : TileLayout{along, kept};
}

/// What every way of running a norm does around its batches.
class NormKernel : public LineKernel {
 public:
  NormKernel(const NormProblem& problem, const GroupLines& lines, const Target& target)
      : LineKernel(lines.job, lines.tiling, target),
        parameters_(problem, lines.are,
                    lines.tiling.fusion != Fusion::none || engine().shortest_step() >= lines.job.lanes(target),
                    target),
        lines_per_group_(lines.are == LinesAre::groups ? 1 : volume(problem.channels)) {
    const DType sums = sum_dtype(problem.dtype);
    if (problem.mean && problem.rstd)
      stats_ = {List(*problem.mean, sums, target), List(*problem.rstd, sums, target)};
    if (needs_epilogue(problem, lines.tiling.fusion))
      epilogue_.emplace(problem.epilogue, layout_of(problem.parts, lines), target);
  }

  void run(const Launch& launch) const final {
    CellFactors prepared{};
    in_default_float_mode(
        launch, [&] { prepared = parameters_.prepare(launch, launch.workspace + engine().workspace_bytes()); });
    engine().run(launch, {launch.output(0), launch.input(0)}, {0, engine().batches()},
                 [&](const LineEngine::Batch& batch) { normalise(launch, batch, prepared); });
  }

  int64_t workspace_bytes() const final { return engine().workspace_bytes() + parameters_.workspace_bytes(); }

 protected:
  virtual void normalise(const Launch& launch, const LineEngine::Batch& batch,
                         const CellFactors& prepared) const = 0;

  const Parameters& parameters() const { return parameters_; }
  bool has_statistics() const { return !stats_.empty(); }
  Range groups_of(const LineEngine::Batch& batch) const {
    return {batch.lines().first / lines_per_group_, batch.lines().count / lines_per_group_};
  }

  void map(const LineEngine::Batch& batch, Mapper mapper, const Factors& factors) const {
    epilogue_ ? batch.map(mapper, factors, *epilogue_) : batch.map(mapper, factors);
  }

  void write_statistics(const Launch& launch, const LineEngine::Batch& batch) const {
    for (std::size_t which = 0; which < stats_.size(); ++which)
      stats_[which].write(batch.arrays()[Forward::kMean + which], groups_of(batch), launch.output(1 + which));
  }

 private:
  Parameters parameters_;
  int64_t lines_per_group_;
  std::vector<List> stats_;
  std::optional<TileEpilogue> epilogue_;
};

/// One kernel measures each group and writes its results.
class FusedNorm final : public NormKernel {
 public:
  FusedNorm(const NormProblem& problem, const GroupLines& lines, const Target& target)
      : NormKernel(problem, lines, target),
        kernel_(kernels_for<FusedNormKernels>(target).find(problem.dtype, lines.tiling.as,
                                                           problem.form != NormForm::rms)),
        groups_(problem.groups.length),
        eps_(problem.eps) {}

 private:
  void normalise(const Launch& launch, const LineEngine::Batch& batch, const CellFactors& prepared) const override {
    map(batch, kernel_, {eps_, has_statistics() ? batch.arrays() : Arrays{}, prepared, groups_});
    write_statistics(launch, batch);
  }

  Mapper kernel_;
  int64_t groups_;  ///< Of one image.
  double eps_;
};

/// A batch's groups are measured, unless their statistics are given, and are then mapped.
class NormInSteps final : public NormKernel {
 public:
  NormInSteps(const NormProblem& problem, const GroupLines& lines, const Target& target)
      : NormKernel(problem, lines, target),
        lines_are_(lines.are),
        weighs_groups_(problem.form == NormForm::batch),
        statistics_(kernels_for<NormKernels>(target).statistics(sum_dtype(problem.dtype))),
        measurer_(problem, lines, engine(), target),
        groups_(problem.groups.length),
        eps_(problem.eps),
        slope_(problem.activation.slope) {
    const auto results = kernels_for<NormKernels>(target).results;
    const auto kind = needs_epilogue(problem, Fusion::none) ? std::nullopt : std::optional(problem.activation.kind);
    plain_ = results(problem.dtype, kind, lines.are, lines.tiling.as, Centred::no);
    centred_ = results(problem.dtype, kind, lines.are, lines.tiling.as, Centred::yes);
    if (!problem.given) return;
    for (const Groups::Parameter& given : {problem.given->mean, problem.given->variance})
      given_.emplace_back(given, 0, sum_dtype(problem.dtype), target);
  }

 private:
  void normalise(const Launch& launch, const LineEngine::Batch& batch, const CellFactors& prepared) const override {
    bool centred = given_.empty() && measurer_.measure(batch) == Centred::yes;
    write_statistics(launch, batch);
    Factors factors{slope_, batch.arrays(), prepared, groups_};
    if (weighs_groups_) {
      centred |= weigh_groups(launch, batch, prepared);
      factors.per_line = centred ? measurer_.spread(batch, 0, Forward::kArrays)
                                 : measurer_.spread(batch, Forward::kGain, Forward::kFactors);
    } else if (lines_are_ == LinesAre::channels) {
      factors.per_line = measurer_.spread(batch, Forward::kGain, Forward::kFactors);
      parameters().deal(launch, prepared, batch.lines(), factors.per_line.from_array(Forward::kWeight));
      centred |= statistics_.apply_weights(factors.per_line, batch.lines().count);
      if (centred) measurer_.spread(batch, Forward::kScale, Forward::kGain);
    }
    map(batch, centred ? centred_ : plain_, factors);
  }

  /// Says whether any group's weight stays apart from its gain.
  bool weigh_groups(const Launch& launch, const LineEngine::Batch& batch, const CellFactors& prepared) const {
    const Range groups = groups_of(batch);
    const Arrays arrays = batch.arrays();
    parameters().deal(launch, prepared, groups, arrays.from_array(Forward::kWeight));
    if (given_.empty()) return statistics_.apply_weights(arrays, groups.count);
    given_[0].read(launch, groups, arrays[Forward::kGivenMean]);
    given_[1].read(launch, groups, arrays[Forward::kGivenVariance]);
    return statistics_.apply_given(arrays, groups.count, eps_);
  }

  LinesAre lines_are_;
  bool weighs_groups_;
  Mapper plain_;
  Mapper centred_;
  StatisticsKernels statistics_;
  Measurer measurer_;
  std::vector<ParameterList> given_;
  int64_t groups_;  ///< Of one image.
  double eps_;
  double slope_;
};

}  // namespace

LineJob start_job(const NormProblem& problem) {
  // The variance may have five times the error of the sums, so their chains are short.
  return {
      .kept = {},
      .along = {},
      .dtype = problem.dtype,
      .writes = true,
      .rereads = !problem.given,
      .arrays = 2 * Forward::kArrays,
      .totals = problem.given ? 0U : 2U,
      .chain = 16,
      .cost = problem.activation.kind == Activation::Kind::silu || needs_epilogue(problem, Fusion::none) ? 28 : 12};
}

std::unique_ptr<Kernel> build_driver(const NormProblem& problem, const GroupLines& lines, const Target& target) {
  if (lines.tiling.fusion != Fusion::none) return std::make_unique<FusedNorm>(problem, lines, target);
  return std::make_unique<NormInSteps>(problem, lines, target);
}

}  // namespace tilewright::cpu
