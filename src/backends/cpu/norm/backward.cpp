#include <algorithm>
#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/engine.h"
#include "backends/cpu/norm/drivers.h"
#include "backends/cpu/norm/measure.h"
#include "backends/cpu/norm/parameters.h"

namespace tilewright::cpu {
namespace {

/// dweight and dbias are sums over the images, in their order. Tasks write their parts of them to a ledger, which
/// is added up after each wave of tasks. Its entries are lines, or if those are groups, each task's cells of an
/// image.
class GroupNormGrad final : public LineKernel {
 public:
  GroupNormGrad(const GroupNormGradProblem& problem, const GroupLines& lines, const Target& target)
      : LineKernel(lines.job, lines.tiling, target),
        by_groups_(lines.are == LinesAre::groups),
        sums_(sum_dtype(problem.dtype)),
        sum_bytes_(size_of(sums_)),
        kernels_(kernels_for<GroupNormGradKernels>(target).find(problem.dtype, problem.activation.kind, lines.are,
                                                                lines.tiling.as)),
        statistics_(kernels_for<NormKernels>(target).statistics(sums_)),
        merge_(kernels_for<ListKernels>(target).merge(Combine::add, sums_)),
        parameters_(problem, lines.are, false, target),
        mean_(problem.mean, sums_, target),
        rstd_(problem.rstd, sums_, target),
        rounded_(problem.rounded.value_or(RoundedStatistics{})),
        gradients_{List(problem.dweight, sums_, target), List(problem.dbias, sums_, target)},
        groups_(problem.groups.length),
        channels_(problem.all_channels()),
        lines_per_group_(by_groups_ ? 1 : volume(problem.channels)),
        cells_per_channel_(by_groups_ ? volume(problem.positions) : 1),
        size_(problem.size()),
        slope_(problem.activation.slope),
        totals_pitch_(array_pitch(sums_, channels_ * cells_per_channel_)) {
    if (problem.rounded) measurer_.emplace(problem.measurement(), lines, engine(), target);
    // Enough tasks for many cores. It is a constant because it affects the bits.
    constexpr int64_t kEnoughTasks = 16;
    if (by_groups_) {
      const int64_t images = std::min(kImagesInChain, volume(problem.images) / kEnoughTasks);
      task_batches_ = std::max<int64_t>(images * groups_ / engine().most_batch_lines(), 1);
    }
    task_bytes_ = by_groups_ ? totals_pitch_ : engine().most_batch_lines() * sum_bytes_;
    const int64_t tasks = std::min(std::max(target.l2_bytes / 2 / task_bytes_, int64_t{2}) * threads(),
                                   ceil_div(engine().batches(), task_batches_));
    wave_batches_ = tasks * task_batches_;
    ledger_pitch_ = array_pitch(sums_, tasks * task_bytes_ / sum_bytes_);
  }

  void run(const Launch& launch) const override {
    std::byte* const memory = launch.workspace + engine().workspace_bytes();

    const Arrays totals{memory + parameters_.workspace_bytes(), totals_pitch_};
    const Arrays ledger{totals[kTotalsArrays], ledger_pitch_};
    std::memset(totals.data, 0, kTotalsArrays * totals_pitch_);
    const LineEngine::Tensors tensors{launch.output(0), launch.input(0), launch.input(1)};
    in_default_float_mode(launch, [&] {
      const CellFactors parameters = parameters_.prepare(launch, memory);
      for (int64_t first = 0; first < engine().batches(); first += wave_batches_) {
        const Range wave{first, std::min(wave_batches_, engine().batches() - first)};
        engine().run(
            launch, tensors, wave,
            [&](const LineEngine::Batch& batch) {
              read_statistics(launch, batch);
              by_groups_ ? run_groups(batch, parameters, ledger, first)
                         : run_channels(launch, batch, parameters, ledger, first);
            },
            task_batches_);
        post(ledger, wave, totals);
      }
      for (std::size_t which = 0; which < gradients_.size(); ++which) {
        // The errors are no longer needed, so their array takes the channels' totals.
        std::byte* const per_channel = totals[2 + which];
        statistics_.add_up(totals[which], per_channel, channels_, cells_per_channel_);
        gradients_[which].write(per_channel, {0, channels_}, launch.output(1 + which));
      }
    });
  }

  int64_t workspace_bytes() const override {
    return engine().workspace_bytes() + parameters_.workspace_bytes() + int64_t{kTotalsArrays} * totals_pitch_ +
           2 * ledger_pitch_;
  }

 private:
  /// Two sums, and their errors.
  static constexpr std::size_t kTotalsArrays = 4;

  void read_statistics(const Launch& launch, const LineEngine::Batch& batch) const {
    const Range groups{batch.lines().first / lines_per_group_, batch.lines().count / lines_per_group_};
    const Arrays arrays = batch.arrays();
    if (measurer_) measurer_->measure(batch);
    rstd_.read(launch.input(3), groups, arrays[Backward::kRstd]);
    measurer_ ? statistics_.adopt(arrays, groups.count, rounded_.relative, rounded_.absolute)
              : mean_.read(launch.input(2), groups, arrays[Backward::kHalfMean]);
    statistics_.start_gradient(arrays, groups.count);
  }

  void run_groups(const LineEngine::Batch& batch, const CellFactors& parameters, Arrays ledger,
                  int64_t first_batch) const {
    const Arrays groups = batch.arrays();
    const Arrays cell_sums = ledger.from_byte((batch.index() - first_batch) / task_batches_ * task_bytes_);
    if (batch.index() % task_batches_ == 0) {
      for (std::size_t which = 0; which < 2; ++which) std::memset(cell_sums[which], 0, task_bytes_);
    }
    const Factors factors{slope_, groups, parameters, groups_, cell_sums};
    batch.reduce(kernels_.sums, factors, groups.from_array(Backward::kSlope));
    batch.map(kernels_.results, factors);
  }

  void run_channels(const Launch& launch, const LineEngine::Batch& batch, const CellFactors& parameters,
                    Arrays ledger, int64_t first_batch) const {
    const Arrays groups = batch.arrays();
    const Arrays channels = groups.from_array(Backward::kArrays);
    const Range lines = batch.lines();
    const int64_t count = lines.count / lines_per_group_;
    const auto spread = [&](std::size_t array) {
      statistics_.spread(groups[array], channels[array], count, lines_per_group_);
    };
    for (const std::size_t array : {Backward::kHalfMean, Backward::kTwiceRstd, Backward::kRstd}) spread(array);
    parameters_.deal(launch, parameters, lines, channels.from_array(Backward::kWeight));
    batch.reduce(kernels_.sums, {slope_, channels}, channels.from_array(Backward::kSlope));
    ledger = ledger.from_byte((lines.first - engine().first_line(first_batch)) * sum_bytes_);
    for (const std::size_t array : {Backward::kSlope, Backward::kOffset}) {
      std::memcpy(ledger[array - Backward::kSlope], channels[array], lines.count * sum_bytes_);
    }
    statistics_.share_sums(channels, lines.count, size_);
    for (const std::size_t array : {Backward::kSlope, Backward::kOffset}) {
      statistics_.add_up(channels[array], groups[array], count, lines_per_group_);
      spread(array);
    }
    batch.map(kernels_.results, {slope_, channels});
  }

  /// Adds a wave's ledger to the totals.
  void post(Arrays ledger, Range wave, Arrays totals) const {
    const auto add = [&](int64_t ledger_byte, int64_t position, int64_t count) {
      const Arrays at = totals.from_byte(position * sum_bytes_);
      for (std::size_t which = 0; which < 2; ++which)
        merge_(at[which], at[2 + which], ledger[which] + ledger_byte, count);
    };
    if (by_groups_) {
      for (int64_t task = 0; task * task_batches_ < wave.count; ++task)
        add(task * task_bytes_, 0, channels_ * cells_per_channel_);
      return;
    }
    const int64_t first = engine().first_line(wave.first);
    for_each_period({first, engine().first_line(wave.end()) - first}, channels_,
                    [&](int64_t done, int64_t channel, int64_t count) { add(done * sum_bytes_, channel, count); });
  }

  bool by_groups_;
  DType sums_;
  int64_t sum_bytes_;
  GroupKernels kernels_;
  StatisticsKernels statistics_;
  ListKernels::Merge merge_;
  Parameters parameters_;
  List mean_;
  List rstd_;
  RoundedStatistics rounded_;
  std::optional<Measurer> measurer_;  ///< If the statistics were rounded.
  std::array<List, 2> gradients_;
  // Of one image.
  int64_t groups_;
  int64_t channels_;
  int64_t lines_per_group_;
  int64_t cells_per_channel_;  ///< In the ledger.
  int64_t size_;
  double slope_;
  int64_t totals_pitch_;
  int64_t task_batches_ = 1;
  int64_t task_bytes_ = 0;  ///< In one array of the ledger.
  int64_t wave_batches_ = 0;
  int64_t ledger_pitch_ = 0;
};

}  // namespace

LineJob start_job(const GroupNormGradProblem& problem) {
  return {.kept = {},
          .along = {},
          .dtype = problem.dtype,
          .inputs = 2,
          .writes = true,
          .rereads = true,
          .arrays = 2 * Backward::kArrays,
          .totals = 2,
          .cost = problem.activation.kind == Activation::Kind::silu ? 56 : 20};
}

std::unique_ptr<Kernel> build_driver(const GroupNormGradProblem& problem, const GroupLines& lines,
                                     const Target& target) {
  return std::make_unique<GroupNormGrad>(problem, lines, target);
}

}  // namespace tilewright::cpu
