#pragma once

#include <optional>

#include "backends/cpu/group_norm/kernels.h"
#include "backends/cpu/lines/lists.h"
#include "ops/group_norm.h"

namespace tilewright::cpu {

/// The weight and the bias as two arrays, which each run prepares in its workspace.
class Parameters {
 public:
  /// If lines are groups, each channel's number is repeated for each position.
  Parameters(const Groups& problem, LinesAre lines, const Target& target);

  int64_t workspace_bytes() const { return (repeats_ > 1 ? 3 : 2) * pitch_; }
  Arrays prepare(const Launch& launch, std::byte* workspace) const;
  /// Gives each of some channels, counted through all the images, its weight and its bias.
  void deal(Arrays prepared, Range channels, Arrays to) const;

 private:
  struct Given {
    std::size_t input;
    List list;
  };

  std::array<std::optional<Given>, 2> given_;
  DType sums_;
  int64_t channels_;
  int64_t repeats_;
  int64_t pitch_;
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
