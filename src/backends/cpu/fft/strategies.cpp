#include "backends/cpu/strategies.h"

#include <cmath>
#include <iterator>

#include "backends/cpu/fft/joined_axes.h"
#include "backends/cpu/fft/slabs.h"
#include "backends/cpu/fft/stages.h"

namespace tilewright::cpu {
namespace {

constexpr LineMethod kLanes{lanes_cycles, build_lanes_pass};
constexpr LineMethod kShortRows{short_rows_cycles, build_short_rows_pass};
constexpr LineMethod kTiles{tiles_cycles, build_tiles_pass};
constexpr LineMethod kChirp{chirp_cycles, build_chirp_pass};

std::vector<Lines> lines_of(const FftProblem& problem, const Target& target) {
  std::vector<Lines> all;
  for (const FftProblem& stage : stages_of(problem, target))
    std::ranges::move(SlabPasses(stage, slabs_of(stage, target).shape(0)).lines, std::back_inserter(all));
  // A pass without lines will be skipped, and any answer will do for it.
  for (Lines& lines : all) std::erase_if(lines.batch, [](const Axis& axis) { return axis.length == 0; });
  return all;
}

LineMethod quickest(const Lines& lines, const Target& target) {
  const std::array methods{kLanes, kShortRows, kTiles, kChirp};
  std::array<double, methods.size()> cycles{};
  std::ranges::transform(methods, cycles.begin(),
                         [&](const LineMethod& method) { return method.cycles(lines, target); });
  return methods[std::ranges::min_element(cycles) - cycles.begin()];
}

template <const LineMethod& method>
Verdict consider_only(const FftProblem& problem, const Target& target) {
  Verdict verdict = Verdict::takes();
  for (const Lines& lines : lines_of(problem, target)) {
    if (std::isinf(method.cycles(lines, target)))
      return Verdict::cannot(&method == &kShortRows ? "the lines are not short complex rows of a suitable length"
                                                    : "a panel would be far larger than the cache");
    if (quickest(lines, target).build != method.build)
      verdict = Verdict::passes("another method suits an axis better");
  }
  return verdict;
}

template <const LineMethod& method>
std::unique_ptr<Kernel> build_only(const FftProblem& problem, const Target& target) {
  return build_stages(problem, std::vector(problem.axes.size(), method), target);
}

std::unique_ptr<Kernel> build_by_axis(const FftProblem& problem, const Target& target) {
  std::vector<LineMethod> methods;
  for (const Lines& lines : lines_of(problem, target)) methods.push_back(quickest(lines, target));
  return build_stages(problem, methods, target);
}

Verdict consider_joined(const FftProblem& problem, const Target& target) {
  const std::optional<Lines> joined = joined_lines(problem);
  if (!joined) return Verdict::cannot("the transform is not a complex one over several dense axes");
  const double cycles = lanes_cycles(*joined, target);
  if (std::isinf(cycles))
    return Verdict::cannot("a panel would be too large, or a length has a large prime factor");
  double by_axis = 0;
  for (const Lines& lines : lines_of(problem, target)) {
    // These are the lines of one slab.
    const double slabs = static_cast<double>(joined->items()) / static_cast<double>(lines.items());
    by_axis += slabs * quickest(lines, target).cycles(lines, target);
  }
  return cycles < by_axis ? Verdict::takes() : Verdict::passes("a pass for each axis is quicker");
}

constexpr auto kStrategies = std::to_array<Strategy<FftProblem>>({
    {"joined_axes", consider_joined, build_joined_axes},
    {"short_rows", consider_only<kShortRows>, build_only<kShortRows>},
    {"lanes", consider_only<kLanes>, build_only<kLanes>},
    {"tiles", consider_only<kTiles>, build_only<kTiles>},
    {"chirp_tiles", consider_only<kChirp>, build_only<kChirp>},
    {"by_axis", takes_anything<FftProblem>, build_by_axis},
});

}  // namespace

template <>
Strategies<FftProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
