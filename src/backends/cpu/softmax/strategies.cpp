#include "backends/cpu/strategies.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/softmax/panels.h"
#include "backends/cpu/softmax/two_passes.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {
namespace {

int64_t lanes(const SoftmaxProblem& problem, const Target& target) {
  return target.vector_bytes() / sum_bytes(problem);
}
int64_t line_bytes(const SoftmaxProblem& problem) { return problem.axis.length * sum_bytes(problem); }
int64_t inner_lines(const SoftmaxProblem& problem) {
  return problem.batch.empty() ? 1 : problem.batch.back().length;
}

/// Elements of the input in a cache line.
int64_t per_cache_line(const SoftmaxProblem& problem) { return kLineBytes / size_of(problem.input); }

bool has_dense_rows(const SoftmaxProblem& problem) {
  for (std::size_t operand = 0; operand < problem.operands(); ++operand) {
    if (problem.axis.stride[operand] != problem.element_bytes(operand)) return false;
  }
  return true;
}

/// Whether neighbouring lines lie side by side in the input, at least this many of them.
bool has_dense_columns(const SoftmaxProblem& problem, int64_t least) {
  return inner_lines(problem) >= least && problem.batch.back().stride[kIn] == size_of(problem.input);
}

/// Whether they also leave few lanes idle.
bool has_full_columns(const SoftmaxProblem& problem, const Target& target) {
  const int64_t width = lanes(problem, target);
  return has_dense_columns(problem, width) && 5 * inner_lines(problem) >= 4 * round_up(inner_lines(problem), width);
}

/// A stretch of `preferred` elements, or more on a huge line: with the square root, neither a stretch's buffers nor
/// all the stretches' statistics come near the size of the tensor.
int64_t stretch_of(const SoftmaxProblem& problem, int64_t preferred) {
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(problem.axis.length)));
  return round_up(std::max(preferred, root), per_cache_line(problem));
}

/// Columns come in whole cache lines, and from one batch axis, so that they need no buffer.
int64_t column_count(const SoftmaxProblem& problem, int64_t wanted) {
  // Rounding would leave a sliver, and two threads would write the same cache lines all the way down.
  if (wanted >= inner_lines(problem)) return inner_lines(problem);
  return std::min(std::max(round_down(wanted, per_cache_line(problem)), per_cache_line(problem)),
                  inner_lines(problem));
}

// lane_groups: one or more whole rows in a vector.

Verdict consider_lane_groups(const SoftmaxProblem& problem, const Target& target) {
  if (lanes(problem, target) % problem.axis.length != 0) return Verdict::cannot("a row does not divide a vector");
  if (problem.kind == SoftmaxKind::log_softmax)
    return Verdict::passes("every lane would repeat its row's logarithm");
  return has_dense_rows(problem) ? Verdict::takes() : Verdict::passes("a row's elements are not adjacent");
}

std::unique_ptr<Kernel> build_lane_groups(const SoftmaxProblem& problem, const Target& target) {
  const int64_t lines = std::max<int64_t>(target.l1_bytes / 8 / line_bytes(problem), 1);
  return build_panels(problem, target, {Orientation::lane_groups, lines, problem.axis.length});
}

// short_rows: transposed into columns in the first cache, so that no lane idles and none is summed across.

Verdict consider_short_rows(const SoftmaxProblem& problem, const Target& target) {
  // From this many vectors on, a row's tail and its sums across lanes cost less than two transpositions. A
  // gradient has no maximum to find, and its dense rows suit two_passes unless they are of 16 bits.
  int64_t long_row_vectors = target.vector_bytes() > 32 ? 2 : 3;
  if (problem.is_gradient() && has_dense_rows(problem)) long_row_vectors = size_of(problem.input) > 2 ? 1 : 2;
  if (problem.axis.length > target.l2_bytes / kLineBytes)
    return Verdict::cannot("a panel of such rows exceeds the cache");
  if (has_full_columns(problem, target)) return Verdict::passes("the lines are columns already");
  if (problem.axis.length >= long_row_vectors * lanes(problem, target))
    return Verdict::passes("a row is worth vectors of its own");
  if (volume(problem.batch) < 2 * lanes(problem, target)) return Verdict::passes("there are too few rows");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_short_rows(const SoftmaxProblem& problem, const Target& target) {
  // The input, the exponentials, the output and their buffers share the cache.
  const int64_t lines =
      round_up(std::max<int64_t>(target.l1_bytes / 16 / line_bytes(problem), 1), 2 * lanes(problem, target));
  return build_panels(problem, target, {Orientation::columns, lines, problem.axis.length});
}

// two_passes: a gradient's sums, then its results, each in several streams.

Verdict consider_two_passes(const SoftmaxProblem& problem, const Target& target) {
  if (!problem.is_gradient()) return Verdict::cannot("it is only for gradients");
  if (volume(problem.batch) * problem.axis.length <= target.l1_bytes / sum_bytes(problem)) {
    return Verdict::passes("the tensor is in the first cache");
  }
  if (size_of(problem.input) == 2 && has_dense_rows(problem) && line_bytes(problem) <= target.l1_bytes) {
    return Verdict::passes("16-bit rows keep the CPU busy, which rows overlaps with memory");
  }
  // Several streams are for memory. Shorter rows than this gain by sharing their sums across lanes.
  const bool has_fair_rows =
      line_bytes(problem) >= 4 * target.vector_bytes() && line_bytes(problem) <= target.l1_bytes;
  if (has_dense_rows(problem) && has_fair_rows &&
      volume(problem.batch) <= target.l3_bytes / 8 / line_bytes(problem))
    return Verdict::passes("the tensor is in the last cache");
  if (has_full_columns(problem, target) &&
      problem.axis.length < target.l1_bytes / 16 / size_of(problem.input) / inner_lines(problem))
    return Verdict::passes("it would gather such small panels, which columns takes as they lie");
  if (problem.axis.stride[kIn] != size_of(problem.input) && !lies_as_columns(job_of_gradient(problem), target))
    return Verdict::passes("each pass would gather the lines anew");
  return Verdict::takes();
}

// columns and long_columns: the axis is not the last, and vectors run across it.

// Memory delivers rows of a panel at full speed from about this length.
constexpr int64_t kGoodRunBytes = 512;

/// A gradient's formulas are so cheap that half a vector of columns still beats gathering rows.
bool suits_columns(const SoftmaxProblem& problem, const Target& target) {
  const int64_t least =
      problem.is_gradient() ? std::max<int64_t>(lanes(problem, target) / 2, 2) : lanes(problem, target);
  return has_dense_columns(problem, least);
}

int64_t resident_columns(const SoftmaxProblem& problem, const Target& target) {
  return target.l2_bytes / 4 / line_bytes(problem);
}

Verdict consider_columns(const SoftmaxProblem& problem, const Target& target) {
  if (problem.axis.length > target.l2_bytes / kLineBytes)
    return Verdict::cannot("a panel of such columns exceeds the cache");
  if (!suits_columns(problem, target)) return Verdict::passes("too few lines lie side by side");
  if (resident_columns(problem, target) < std::min(inner_lines(problem), 4 * per_cache_line(problem))) {
    return Verdict::passes("only a narrow panel of whole columns stays in cache");
  }
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_columns(const SoftmaxProblem& problem, const Target& target) {
  const int64_t good = std::max(kGoodRunBytes / size_of(problem.input), target.l1_bytes / 4 / line_bytes(problem));
  const int64_t lines = column_count(problem, std::min(good, resident_columns(problem, target)));
  return build_panels(problem, target, {Orientation::columns, lines, problem.axis.length});
}

Verdict consider_long_columns(const SoftmaxProblem& problem, const Target& target) {
  return suits_columns(problem, target) ? Verdict::takes() : Verdict::passes("too few lines lie side by side");
}

std::unique_ptr<Kernel> build_long_columns(const SoftmaxProblem& problem, const Target& target) {
  // Wide panels read memory in long runs, and their statistics still fit the first cache.
  const int64_t lines = column_count(problem, target.l1_bytes / 8 / size_of(problem.input));
  const int64_t rows = target.l2_bytes / 4 / (lines * size_of(problem.input));
  return build_panels(problem, target, {Orientation::columns, lines, stretch_of(problem, rows)});
}

// rows and long_rows: vectors run along the axis.

/// Lines that are not dense share their cache lines with their neighbours, and are gathered together with them.
int64_t lines_gathered(const SoftmaxProblem& problem) {
  return has_dense_rows(problem) ? 1 : std::min(inner_lines(problem), per_cache_line(problem));
}

Verdict consider_rows(const SoftmaxProblem& problem, const Target& target) {
  // With fewer long rows than this, cores would stand idle. It is a constant because the choice affects the bits.
  constexpr int64_t kEnoughRows = 16;
  // Keeping exponentials beats computing them twice even when they spill a little into the last cache.
  if (problem.axis.length > 2 * target.l2_bytes / sum_bytes(problem) / lines_gathered(problem)) {
    return Verdict::cannot("a row does not stay in cache");
  }
  if (line_bytes(problem) > 4 * target.l1_bytes && volume(problem.batch) < kEnoughRows) {
    return Verdict::passes("a few long rows are better split over threads");
  }
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_rows(const SoftmaxProblem& problem, const Target& target) {
  int64_t lines = std::max(target.l1_bytes / 4 / line_bytes(problem), lines_gathered(problem));
  if (has_dense_rows(problem)) {
    // The kernel overlaps each row with the next, so it likes many; but every core should get a few panels.
    constexpr int64_t kPanelsPerCore = 2;
    const int64_t many = std::max<int64_t>(target.l2_bytes / line_bytes(problem), 16);
    const int64_t fair = ceil_div(volume(problem.batch), target.cores > 1 ? kPanelsPerCore * target.cores : 1);
    lines = std::min({std::max(lines, fair), many, inner_lines(problem)});
  }
  return build_panels(problem, target, {Orientation::rows, lines, problem.axis.length});
}

std::unique_ptr<Kernel> build_long_rows(const SoftmaxProblem& problem, const Target& target) {
  // A stretch is in the first cache after the pass for its maximum.
  const int64_t lines = lines_gathered(problem);
  return build_panels(
      problem, target,
      {Orientation::rows, lines, stretch_of(problem, target.l1_bytes / 2 / (lines * size_of(problem.input)))});
}

constexpr auto kStrategies = std::to_array<Strategy<SoftmaxProblem>>({
    {"lane_groups", consider_lane_groups, build_lane_groups},
    {"short_rows", consider_short_rows, build_short_rows},
    {"two_passes", consider_two_passes, build_two_passes},
    {"columns", consider_columns, build_columns},
    {"long_columns", consider_long_columns, build_long_columns},
    {"rows", consider_rows, build_rows},
    {"long_rows", takes_anything<SoftmaxProblem>, build_long_rows},
});

}  // namespace

template <>
Strategies<SoftmaxProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
