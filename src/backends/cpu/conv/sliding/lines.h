// An axis of a convolution, as lines that a kernel can slide along. A dilated convolution is several dense ones,
// interleaved, and so is a transposed one.
#pragma once

#include <algorithm>
#include <string_view>

#include "ops/conv_phases.h"

namespace tilewright::cpu {

/// Bounds the number of lines, which a transposed convolution's stride and a dilation multiply.
inline constexpr int64_t kMostLines = 64;

/// Why no sliding kernel takes the problem, whatever its layout. It is empty if they may.
std::string_view obstacle_to_sliding(const ConvProblem& problem);

/// For plan_workers.
int64_t sliding_cost_bytes(const ConvProblem& problem);

/// The length of the fewest pieces of at most `most`, or of 1, into which `length` can be cut evenly.
inline int64_t even_share(int64_t length, int64_t most) {
  return ceil_div(length, ceil_div(length, std::max<int64_t>(most, 1)));
}

/// Consecutive taps of a line. At step q, tap t reads cell q * stride + t.
struct TapSegment {
  int64_t x;        ///< The offset of cell 0.
  int64_t weights;  ///< The offset of the first tap.
  Range inside;     ///< The cells that are not padding.

  /// Those of these cells that are not padding, counted from the first of them.
  Range inside_of(Range cells) const {
    const int64_t first = std::clamp<int64_t>(inside.first - cells.first, 0, cells.count);
    return {first, std::clamp(inside.end() - cells.first, first, cells.count) - first};
  }
  /// The same for fewer than 64 cells, as a bit for each.
  std::uint64_t mask_of(Range cells) const {
    const Range some = inside_of(cells);
    return ((std::uint64_t{1} << some.count) - 1) << some.first;
  }
};

/// A tap that meets x, as offsets.
struct OuterTap {
  int64_t x;
  int64_t weights;
};

class AxisLines {
 public:
  /// The steps are in bytes, from one cell of x and from one tap of the packed filter to the next. If
  /// `shares_cells`, the windows along a line overlap. Otherwise a line's cells lie a stride apart, which
  /// suits any stride and dilation.
  AxisLines(PhasedAxis axis, bool shares_cells, bool transposed, int64_t cell_bytes, int64_t tap_bytes);

  /// Whether sharing cells would leave few enough lines, each with enough steps to keep the accumulators busy.
  static bool can_share_cells(const PhasedAxis& axis);
  /// What count() and stride() would then be.
  static int64_t count_if_shared(const PhasedAxis& axis);
  static int64_t stride_if_shared(const PhasedAxis& axis);

  /// Line i has the results i, i + count(), and so on.
  int64_t count() const { return count_; }
  int64_t stride() const { return stride_; }
  /// The taps of a segment are this many apart in the filter.
  int64_t tap_period() const { return tap_period_; }

  /// Calls visit(line, steps, index) for each line that has any of these results, which start with line 0. `index`
  /// counts from the first of the results to that of those steps. The steps come in blocks of at most most(line).
  template <class Most, class Visit>
  void for_each_block(Range results, Most most, Visit visit) const {
    const int64_t first_step = count_ > 1 ? results.first / count_ : results.first;
    for (int64_t line = 0; line < std::min(count_, results.count); ++line) {
      const int64_t longest = most(line);
      const int64_t steps = count_ > 1 ? ceil_div(results.count - line, count_) : results.count;
      for (int64_t done = 0, count = 0; done < steps; done += count) {
        // A short block would wait for its own multiply-adds, so the last two share what is left.
        const int64_t left = steps - done;
        count = left <= longest ? left : 2 * left < 3 * longest ? left / 2 : longest;
        visit(line, Range{first_step + done, count}, done * count_ + line);
      }
    }
  }

  int64_t taps(int64_t line) const;
  /// The segment that starts at that tap of the line.
  TapSegment segment(int64_t line, int64_t tap) const;
  /// The cells that a segment of that many taps reads at those steps.
  Range cells_of(Range steps, int64_t taps) const {
    return {steps.first * stride_, (steps.count - 1) * stride_ + taps};
  }
  /// In bytes, from one cell of a line to the next, and from one of its taps to the next.
  int64_t x_step() const { return cell_step_ * cell_bytes_; }
  int64_t weight_step() const { return (transposed_ ? -tap_bytes_ : tap_bytes_) * axis_.tap_step * tap_period_; }

  /// Calls visit(offsets) for each tap that meets x at that result.
  template <class Visit>
  void for_each_tap(int64_t result, Visit visit) const {
    const Phase* const phase = phase_at(result);
    if (phase == nullptr) return;
    int64_t cell = first_cell(result, *phase);
    for (int64_t tap = 0; tap < phase->taps && cell < axis_.in_length; ++tap, cell += axis_.spacing) {
      if (cell >= 0) visit(OuterTap{cell * cell_bytes_, weights_at(*phase, tap)});
    }
  }

 private:
  /// Null if no tap reaches that result.
  const Phase* phase_at(int64_t result) const;
  int64_t first_cell(int64_t result, const Phase& phase) const {
    return (axis_.out_step > 1 ? result / axis_.out_step : result * axis_.in_step) + phase.offset;
  }
  /// A transposed filter's taps count from its end.
  int64_t weights_at(const Phase& phase, int64_t tap) const {
    const int64_t index = phase.first_tap + tap * axis_.tap_step;
    return (transposed_ ? axis_.kernel - 1 - index : index) * tap_bytes_;
  }

  PhasedAxis axis_;
  bool transposed_;
  int64_t cell_bytes_;
  int64_t tap_bytes_;
  int64_t count_;
  int64_t stride_;     ///< In cells of a line.
  int64_t cell_step_;  ///< From one of those to the next, in cells of x.
  int64_t tap_period_;
};

}  // namespace tilewright::cpu
