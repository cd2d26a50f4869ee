#include "backends/cpu/norm/measure.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/lists.h"

namespace tilewright::cpu {

Measurer::Measurer(const NormProblem& problem, const GroupLines& lines, const LineEngine& engine,
                   const Target& target)
    : sums_(sum_dtype(problem.dtype)),
      statistics_(kernels_for<NormKernels>(target).statistics(sums_)),
      lines_per_group_(lines.are == LinesAre::groups ? 1 : volume(problem.channels)),
      joins_lines_(lines_per_group_ == 1 || engine.can_join()),
      takes_mean_(problem.form != NormForm::rms),
      size_(problem.size()),
      eps_(problem.eps) {
  const auto sums = kernels_for<NormKernels>(target).sums;
  plain_ = sums(problem.dtype, lines.tiling.as, Centred::no);
  centred_ = sums(problem.dtype, lines.tiling.as, Centred::yes);
}

Centred Measurer::measure(const LineEngine::Batch& batch) const {
  const Arrays groups = batch.arrays();
  const int64_t count = groups_in(batch);
  fill_array(groups[Forward::kScale], sums_, count, 1);
  fill_array(groups[Forward::kShift], sums_, count, 0);
  sum(batch, Centred::no);
  int refinements = 0;
  for (; refinements < Forward::kMostRefinements && statistics_.refine(groups, count, size_, eps_); ++refinements)
    sum(batch, Centred::yes);
  statistics_.conclude(groups, count, size_, eps_);
  return refinements > 0 ? Centred::yes : Centred::no;
}

Arrays Measurer::spread(const LineEngine::Batch& batch, std::size_t first, std::size_t end) const {
  if (lines_per_group_ == 1) return batch.arrays();
  const Arrays channels = batch.arrays().from_array(Forward::kArrays);
  for (std::size_t array = first; array < end; ++array)
    statistics_.spread(batch.arrays()[array], channels[array], groups_in(batch), lines_per_group_);
  return channels;
}

void Measurer::sum(const LineEngine::Batch& batch, Centred centred) const {
  const Reducer& sums = centred == Centred::yes ? centred_ : plain_;
  const Arrays groups = batch.arrays();
  if (joins_lines_) {
    batch.reduce(sums, {0, groups}, groups.from_array(Forward::kSum), lines_per_group_);
  } else {
    const Arrays channels = spread(batch, centred == Centred::yes ? Forward::kScale : Forward::kSum, Forward::kSum);
    batch.reduce(sums, {0, channels}, channels.from_array(Forward::kSum));
    for (const std::size_t array : {Forward::kSum, Forward::kSquares})
      statistics_.add_up(channels[array], groups[array], groups_in(batch), lines_per_group_);
  }
  // With a mean of zero, the variance is the mean square, and no group is ever shifted.
  if (!takes_mean_) fill_array(groups[Forward::kSum], sums_, groups_in(batch), 0);
}

}  // namespace tilewright::cpu
