// Measuring the mean and rstd of a batch of groups: in the forward direction, and in a gradient whose given
// statistics were rounded.
#pragma once

#include "backends/cpu/lines/engine.h"
#include "backends/cpu/norm/drivers.h"

namespace tilewright::cpu {

/// It works in the batch's arrays: Forward's for the groups, and after them as many for the channels.
class Measurer {
 public:
  Measurer(const NormProblem& problem, const GroupLines& lines, const LineEngine& engine, const Target& target);

  /// Fills the groups' arrays, and says whether any group needed a scale or a shift. Ordinary data is summed once,
  /// and data far from zero once more around its mean.
  Centred measure(const LineEngine::Batch& batch) const;

  /// Copies some of the groups' arrays to their channels' arrays, and returns the latter. Where a group is one
  /// line, they are the same arrays.
  Arrays spread(const LineEngine::Batch& batch, std::size_t first, std::size_t end) const;

 private:
  int64_t groups_in(const LineEngine::Batch& batch) const { return batch.lines().count / lines_per_group_; }
  void sum(const LineEngine::Batch& batch, Centred centred) const;

  DType sums_;
  Reducer plain_;
  Reducer centred_;
  StatisticsKernels statistics_;
  int64_t lines_per_group_;
  bool joins_lines_;
  bool takes_mean_;
  int64_t size_;
  double eps_;
};

}  // namespace tilewright::cpu
