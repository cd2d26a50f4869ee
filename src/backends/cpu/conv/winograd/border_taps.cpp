#include "backends/cpu/conv/winograd/border_taps.h"

#include <algorithm>

namespace tilewright::cpu {
namespace {

/// The least sets of a phase's taps that read one cell. A set's taps lie a stride apart, from `first` to `last`.
struct Readers {
  int64_t first;
  int64_t last;
};

std::vector<Readers> least_readers(const PhasedAxis& axis, const Phase& phase) {
  const int64_t span = (axis.steps_of({0, axis.out_length}, phase).count - 1) * axis.in_step;
  std::vector<Readers> least;
  const auto add = [&](int64_t cell) {
    const int64_t from_start = cell - phase.offset;
    if (cell < 0 || cell >= axis.in_length || from_start < 0) return;
    Readers own{std::max<int64_t>(ceil_div(from_start - span, axis.spacing), 0),
                std::min(from_start / axis.spacing, phase.taps - 1)};
    // An axis with a stride has no dilation.
    own.first += (from_start - own.first) % axis.in_step;
    const auto holds = [&](const Readers& more, const Readers& fewer) {
      return more.first <= fewer.first && fewer.last <= more.last && (fewer.first - more.first) % axis.in_step == 0;
    };
    if (own.first > own.last || std::ranges::any_of(least, [&](const Readers& other) { return holds(own, other); }))
      return;
    std::erase_if(least, [&](const Readers& other) { return holds(other, own); });
    least.push_back(own);
  };
  // The set changes only at the ends of x, and where a tap starts or stops reading.
  for (int64_t cell = 0; cell < axis.in_step; ++cell) {
    add(cell);
    add(axis.in_length - 1 - cell);
  }
  for (int64_t tap = 0; tap < phase.taps; ++tap) {
    add(phase.offset + tap * axis.spacing);
    add(phase.offset + tap * axis.spacing + span);
  }
  return least;
}

}  // namespace

std::vector<std::vector<int64_t>> border_taps(const PhasedAxes& axes, const Phases& phases) {
  const std::array least{least_readers(axes[0], *phases[0]), least_readers(axes[1], *phases[1]),
                         least_readers(axes[2], *phases[2])};
  std::vector<std::vector<int64_t>> sets;
  for_each_index({std::ssize(least[0]), std::ssize(least[1]), std::ssize(least[2])}, [&](const Spatial& corner) {
    Spatial counts;
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      counts[i] = (least[i][corner[i]].last - least[i][corner[i]].first) / axes[i].in_step + 1;
    std::vector<int64_t>& taps = sets.emplace_back();
    for_each_index(counts, [&](Spatial tap) {
      for (std::size_t i = 0; i < kSpatialAxes; ++i) tap[i] = least[i][corner[i]].first + tap[i] * axes[i].in_step;
      taps.push_back(filter_index(axes, phases, tap));
    });
  });
  return sets;
}

}  // namespace tilewright::cpu
