#include "backends/cpu/strategies.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "backends/cpu/lines/fusion.h"
#include "backends/cpu/lines/lists.h"
#include "backends/cpu/norm/drivers.h"
#include "backends/cpu/streaming.h"
#include "core/fail.h"

namespace tilewright::cpu {
namespace {

constexpr Verdict kNeedsElements = Verdict::cannot("x is empty");

bool is_empty(const Groups& problem) { return volume(problem.images) == 0 || problem.size() == 0; }

/// The workspace has arrays with an entry per channel. Refusing more channels than any memory could hold those for
/// keeps its size within int64.
template <class Problem>
std::unique_ptr<Kernel> build_checked(const Problem& problem, const GroupLines& lines, const Target& target) {
  constexpr int64_t kMostChannels = int64_t{1} << 40;
  if (problem.all_channels() > kMostChannels) {
    fail(std::is_same_v<Problem, NormProblem> ? problem.name() : "group_norm_grad", "x has ",
         problem.all_channels(), " channels, but there is workspace for at most ", kMostChannels);
  }
  return build_driver(problem, lines, target);
}

// empty: only the small outputs have elements, and they are what PyTorch gives.

template <class Problem>
Verdict consider_empty(const Problem& problem, const Target& /*target*/) {
  return is_empty(problem) ? Verdict::takes() : Verdict::cannot("x has elements");
}

std::unique_ptr<Kernel> build_empty(const NormProblem& problem, const Target& /*target*/) {
  const int64_t groups = volume(problem.images) * problem.groups.length;
  return build_constants({{1, problem.mean.value_or(Strided()), groups, 0},
                          {2, problem.rstd.value_or(Strided()), groups, std::numeric_limits<double>::quiet_NaN()}});
}

std::unique_ptr<Kernel> build_empty(const GroupNormGradProblem& problem, const Target& /*target*/) {
  return build_constants(
      {{1, problem.dweight, problem.all_channels(), 0}, {2, problem.dbias, problem.all_channels(), 0}});
}

Axes followed_by(Axes outer, const Axes& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

template <class Problem>
LineJob job_of_groups(const Problem& problem) {
  LineJob job = start_job(problem);
  job.kept = followed_by(problem.images, {problem.groups});
  job.along = merged(followed_by(problem.channels, problem.positions));
  return job;
}

Verdict consider_groups_as_lines(const GroupNormGradProblem& problem) {
  return is_empty(problem) ? kNeedsElements : Verdict::takes();
}

Verdict consider_groups_as_lines(const NormProblem& problem) {
  if (is_empty(problem)) return kNeedsElements;
  if (problem.form == NormForm::batch) return Verdict::cannot("a batch norm's weights go with its groups");
  if (problem.groups.length > 1 && !problem.epilogue.operands.empty())
    return Verdict::cannot("the groups would cut an axis of the epilogue's operands");
  return Verdict::takes();
}

// rows, columns and short_rows: a group is one line of a fused kernel, which reads a weight for each cell.

LineJob fused_job(const NormProblem& problem) {
  LineJob job = job_of_groups(problem);
  job.kept = merged(job.kept);
  job.arrays = problem.mean ? Forward::kArrays : 0;
  return job;
}

/// What all three ask.
Verdict consider_fusing(const NormProblem& problem, const Target& target) {
  // With fewer images, filling arrays with ones and zeros costs more than fusing saves.
  constexpr int64_t kEnoughImages = 16;
  if (const Verdict verdict = consider_groups_as_lines(problem); !verdict.applies) return verdict;
  if (size_of(problem.dtype) == 2 && !problem.epilogue.is_identity())
    return Verdict::cannot("the epilogue would need a buffer for whole groups");
  if (volume(problem.positions) == 1) return Verdict::takes();
  if (problem.all_channels() > target.l2_bytes / volume(problem.positions) / size_of(sum_dtype(problem.dtype)))
    return Verdict::cannot("the repeated weights and biases would exceed the cache");
  if (problem.form == NormForm::group) return Verdict::passes("a plane shares one weight");
  return volume(problem.images) < kEnoughImages ? Verdict::passes("there are few lines") : Verdict::takes();
}

template <Verdict (*consider)(const LineJob&, const Target&), LinesAs as>
Verdict consider_fused(const NormProblem& problem, const Target& target) {
  const Verdict shared = consider_fusing(problem, target);
  if (!shared.applies) return shared;
  const LineJob job = fused_job(problem);
  if (!(as == LinesAs::rows ? can_fuse_rows : can_fuse_columns)(job, target))
    return Verdict::cannot("whole groups do not stay in cache");
  if (as == LinesAs::columns && problem.groups.length > 1)
    return Verdict::cannot("neighbouring groups have different weights");
  return shared.reason.empty() ? consider(job, target) : shared;
}

Verdict consider_columns(const LineJob& job, const Target& target) {
  if (!has_dense_columns(job, job.lanes(target))) return Verdict::passes("too few groups lie side by side");
  return has_resident_columns(job, target) ? Verdict::takes() : Verdict::passes("the columns are long");
}

Verdict consider_short_rows(const LineJob& job, const Target& target) {
  return has_short_rows(job, target) ? Verdict::takes() : Verdict::passes("the groups fill a vector, or are few");
}

Verdict consider_rows(const LineJob& job, const Target& target) {
  if (has_few_long_rows(job, target)) return Verdict::passes("a few long groups are better split over threads");
  if (!has_dense_rows(job)) return Verdict::takes();
  // On Zen 5, small_planes is up to a third quicker below this, and up to twice as quick on 16-bit types. It also
  // ends a ragged row more cheaply, with a whole vector that overlaps the one before.
  const int64_t least_vectors = volume(job.along) % job.lanes(target) == 0 ? 6 : 20;
  if (volume(job.along) < least_vectors * job.lanes(target))
    return Verdict::passes("short groups gain by sharing each step");
  if (job.element_bytes() == 2) return Verdict::passes("16-bit rows keep the CPU busy, and separate loops do less");
  return Verdict::takes();
}

template <LineTiling (*cut)(const LineJob&, const Target&)>
std::unique_ptr<Kernel> build_fused(const NormProblem& problem, const Target& target) {
  LineJob job = fused_job(problem);
  if (has_dense_columns(job, 2) && inner_lines(job) == volume(job.kept) &&
      inner_lines(job) * job.element_bytes() < kLeastSharedBytes)
    job.cost = 1;
  return build_checked(problem, {LinesAre::groups, job, cut(job, target)}, target);
}

// small_planes: a group is one row, and the weights are repeated to match. Many tiny groups share each step.

template <class Problem>
Verdict consider_small_planes(const Problem& problem, const Target& target) {
  // Only a forced plan repeats the weights this often. One that is chosen repeats them only if they stay in cache.
  constexpr int64_t kMostPositions = 64;
  // With fewer images, repeating the weights and adding up their gradients costs more than short rows do.
  constexpr int64_t kEnoughImages = 4;
  if (const Verdict verdict = consider_groups_as_lines(problem); !verdict.applies) return verdict;
  const int64_t positions = volume(problem.positions);
  if (positions > kMostPositions) return Verdict::cannot("the planes are large");
  const LineJob job = job_of_groups(problem);
  if (positions == 1) return Verdict::takes();
  // From here on, a channel's own row costs less than loading a weight for each cell, at any vector width.
  const int64_t plane_bytes = positions * size_of(sum_dtype(problem.dtype));
  if (plane_bytes >= kLineBytes) return Verdict::passes("a plane is worth a row of its own");
  if (problem.form == NormForm::group && problem.channels[0].stride[kIn] == job.element_bytes() &&
      problem.all_channels() >= job.lanes(target))
    return Verdict::passes("the channels are adjacent");
  if (volume(problem.images) < kEnoughImages) return Verdict::passes("too few images share the repeated weights");
  if (problem.all_channels() > target.l2_bytes / 2 / plane_bytes)
    return Verdict::passes("the repeated weights and biases would exceed the cache");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_small_planes(const NormProblem& problem, const Target& target) {
  const LineJob job = job_of_groups(problem);
  return build_checked(problem, {LinesAre::groups, job, cut_and_share(job, LinesAs::rows, target)}, target);
}

std::unique_ptr<Kernel> build_small_planes(const GroupNormGradProblem& problem, const Target& target) {
  LineJob job = job_of_groups(problem);
  job.unit = problem.groups.length;
  Target one_core = target;
  one_core.cores = 1;
  LineTiling tiling = cut_lines(job, LinesAs::rows, one_core);
  tiling.lines = std::min(tiling.lines, kImagesInChain * job.unit);
  return build_checked(problem, {LinesAre::groups, job, tiling}, target);
}

// planes and channels: a channel is a row or a column. A thread takes whole groups, and reads them again from its
// cache. The split forms deal a few groups' tiles to all the threads, and give the same bits.

template <class Problem>
GroupLines lines_of_channels(const Problem& problem, LinesAs as, const Target& target) {
  LineJob job = start_job(problem);
  job.kept = followed_by(followed_by(problem.images, {problem.groups}), problem.channels);
  job.along = problem.positions;
  job.unit = volume(problem.channels);
  const LineTiling tiling = cut_lines(job, as, target);
  return {LinesAre::channels, std::move(job), tiling};
}

template <LinesAs as, bool splits, class Problem>
Verdict consider_channels(const Problem& problem, const Target& target) {
  if (is_empty(problem)) return kNeedsElements;
  const auto [are, job, tiling] = lines_of_channels(problem, as, target);
  if (as == LinesAs::columns && !lies_as_columns(job, target))
    return Verdict::passes("too few channels lie side by side");
  if (splits && !is_better_split(job, tiling, target))
    return Verdict::passes("there are groups enough, and they stay in cache");
  return Verdict::takes();
}

template <LinesAs as, bool splits, class Problem>
std::unique_ptr<Kernel> build_channels(const Problem& problem, const Target& target) {
  GroupLines lines = lines_of_channels(problem, as, target);
  if (splits) lines.tiling = split(lines.job, lines.tiling, target);
  return build_checked(problem, lines, target);
}

template <class Problem>
constexpr auto kInSteps = std::to_array<Strategy<Problem>>({
    {"empty", consider_empty, build_empty},
    {"small_planes", consider_small_planes, build_small_planes},
    {"split_channels", consider_channels<LinesAs::columns, true>, build_channels<LinesAs::columns, true>},
    {"channels", consider_channels<LinesAs::columns, false>, build_channels<LinesAs::columns, false>},
    {"split_planes", consider_channels<LinesAs::rows, true>, build_channels<LinesAs::rows, true>},
    {"planes", consider_channels<LinesAs::rows, false>, build_channels<LinesAs::rows, false>},
});

constexpr auto kFused = std::to_array<Strategy<NormProblem>>({
    {"columns", consider_fused<consider_columns, LinesAs::columns>, build_fused<fuse_columns>},
    {"short_rows", consider_fused<consider_short_rows, LinesAs::columns>, build_fused<fuse_as_columns>},
    {"rows", consider_fused<consider_rows, LinesAs::rows>, build_fused<fuse_rows>},
});

constexpr auto kForward = [] {
  std::array<Strategy<NormProblem>, kFused.size() + kInSteps<NormProblem>.size()> all{};
  std::ranges::copy(kInSteps<NormProblem>, std::ranges::copy(kFused, all.begin()).out);
  return all;
}();

}  // namespace

template <>
Strategies<NormProblem> strategies() {
  return kForward;
}

template <>
Strategies<GroupNormGradProblem> strategies() {
  return kInSteps<GroupNormGradProblem>;
}

}  // namespace tilewright::cpu
