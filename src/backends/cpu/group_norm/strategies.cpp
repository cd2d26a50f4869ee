#include "backends/cpu/strategies.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "backends/cpu/group_norm/drivers.h"
#include "backends/cpu/lines/lists.h"
#include "backends/cpu/streaming.h"
#include "core/fail.h"

namespace tilewright::cpu {
namespace {

constexpr Verdict kNeedsElements = Verdict::cannot("x is empty");

bool is_empty(const Groups& problem) { return problem.images.length == 0 || problem.size() == 0; }

/// The workspace has arrays with an entry per channel. Refusing more channels than any memory could hold those for
/// keeps its size within int64.
template <class Problem>
std::unique_ptr<Kernel> build_checked(const Problem& problem, const GroupLines& lines, const Target& target) {
  constexpr int64_t kMostChannels = int64_t{1} << 40;
  if (problem.all_channels() > kMostChannels) {
    fail(std::is_same_v<Problem, GroupNormProblem> ? "group_norm" : "group_norm_grad", "x has ",
         problem.all_channels(), " channels, but there is workspace for at most ", kMostChannels);
  }
  return build_driver(problem, lines, target);
}

// empty: only the small outputs have elements, and they are what PyTorch gives.

template <class Problem>
Verdict consider_empty(const Problem& problem, const Target& /*target*/) {
  return is_empty(problem) ? Verdict::takes() : Verdict::cannot("x has elements");
}

std::unique_ptr<Kernel> build_empty(const GroupNormProblem& problem, const Target& /*target*/) {
  const int64_t groups = problem.images.length * problem.groups.length;
  return build_constants({{1, problem.mean.value_or(Strided()), groups, 0},
                          {2, problem.rstd.value_or(Strided()), groups, std::numeric_limits<double>::quiet_NaN()}});
}

std::unique_ptr<Kernel> build_empty(const GroupNormGradProblem& problem, const Target& /*target*/) {
  return build_constants(
      {{1, problem.dweight, problem.all_channels(), 0}, {2, problem.dbias, problem.all_channels(), 0}});
}

// small_planes: a group is one row, and the weights are repeated to match. Many tiny groups share each step.

template <class Problem>
LineJob job_of_groups(const Problem& problem) {
  LineJob job = start_job(problem);
  job.kept = {problem.images, problem.groups};
  job.along = problem.positions;
  job.along.insert(job.along.begin(), problem.channels);
  job.along = merged(job.along);
  return job;
}

template <class Problem>
Verdict consider_small_planes(const Problem& problem, const Target& target) {
  // Only a forced plan repeats the weights this often. One that is chosen repeats them only if they stay in cache.
  constexpr int64_t kMostPositions = 64;
  // With fewer images, repeating the weights and adding up their gradients costs more than short rows do.
  constexpr int64_t kEnoughImages = 4;
  if (is_empty(problem)) return kNeedsElements;
  const int64_t positions = volume(problem.positions);
  if (positions > kMostPositions) return Verdict::cannot("the planes are large");
  const LineJob job = job_of_groups(problem);
  if (positions == 1) return Verdict::takes();
  // From here on, a channel's own row costs less than loading a weight for each cell, at any vector width.
  const int64_t plane_bytes = positions * size_of(sum_dtype(problem.dtype));
  if (plane_bytes >= kLineBytes) return Verdict::passes("a plane is worth a row of its own");
  if (problem.channels.stride[kIn] == job.element_bytes() && problem.all_channels() >= job.lanes(target))
    return Verdict::passes("the channels are adjacent");
  if (problem.images.length < kEnoughImages) return Verdict::passes("too few images share the repeated weights");
  if (problem.all_channels() > target.l2_bytes / 2 / plane_bytes)
    return Verdict::passes("the repeated weights and biases would exceed the cache");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_small_planes(const GroupNormProblem& problem, const Target& target) {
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
  job.kept = {problem.images, problem.groups, problem.channels};
  job.along = problem.positions;
  job.unit = problem.channels.length;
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
constexpr auto kStrategies = std::to_array<Strategy<Problem>>({
    {"empty", consider_empty, build_empty},
    {"small_planes", consider_small_planes, build_small_planes},
    {"split_channels", consider_channels<LinesAs::columns, true>, build_channels<LinesAs::columns, true>},
    {"channels", consider_channels<LinesAs::columns, false>, build_channels<LinesAs::columns, false>},
    {"split_planes", consider_channels<LinesAs::rows, true>, build_channels<LinesAs::rows, true>},
    {"planes", consider_channels<LinesAs::rows, false>, build_channels<LinesAs::rows, false>},
});

}  // namespace

template <>
Strategies<GroupNormProblem> strategies() {
  return kStrategies<GroupNormProblem>;
}

template <>
Strategies<GroupNormGradProblem> strategies() {
  return kStrategies<GroupNormGradProblem>;
}

}  // namespace tilewright::cpu
