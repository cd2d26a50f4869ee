#pragma once

#include <optional>

#include "backends/cpu/lines/lists.h"
#include "backends/cpu/norm/kernels.h"
#include "ops/norm.h"

namespace tilewright::cpu {

/// An input that is read into an array, or else a number that stands for all its entries.
class ParameterList {
 public:
  ParameterList(const std::optional<Groups::Parameter>& parameter, double otherwise, DType sums,
                const Target& target);

  bool is_given() const { return list_.has_value(); }
  void read(const Launch& launch, Range entries, std::byte* array) const;
  /// The input itself if it is such an array already, and otherwise null.
  const std::byte* as_array(const Launch& launch) const { return is_array_ ? launch.input(input_) : nullptr; }

 private:
  std::optional<List> list_;
  std::size_t input_ = 0;
  bool is_array_ = false;
  double otherwise_;
  DType sums_;
};

/// The weight and the bias, as the kernels want them. Those that several lines share are prepared once in each run.
class Parameters {
 public:
  /// If lines are groups, each channel's number is repeated for each position. `may_borrow` says that the kernels
  /// read nothing beyond those numbers, and so could read them from the inputs.
  Parameters(const Groups& problem, LinesAre lines, bool may_borrow, const Target& target);

  int64_t workspace_bytes() const { return (repeats_ > 1 ? 3 : 2) * pitch_; }
  CellFactors prepare(const Launch& launch, std::byte* workspace) const;
  /// Gives each of some channels, counted through all the images, its weight and its bias. In the batch form those
  /// are groups.
  void deal(const Launch& launch, const CellFactors& prepared, Range channels, Arrays to) const;

 private:
  std::array<ParameterList, 2> lists_;
  DType sums_;
  int64_t channels_;
  int64_t repeats_;
  int64_t pitch_;               ///< 0 if nothing is prepared.
  int64_t borrowed_alignment_;  ///< 0 if nothing is borrowed.
  StatisticsKernels kernels_;
};

/// Calls visit(entries done, position, count) for each piece of a range that lies within one period.
template <class Visit>
void for_each_period(Range entries, int64_t period, Visit visit) {
  for (int64_t done = 0, position = entries.first % period; done < entries.count; position = 0) {
    const int64_t count = std::min(entries.count - done, period - position);
    visit(done, position, count);
    done += count;
  }
}

}  // namespace tilewright::cpu
