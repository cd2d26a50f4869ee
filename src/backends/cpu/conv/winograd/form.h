// A fast convolution's form is a Method for each axis, nested. Each point of a patch is then a matrix product of
// its own: the patches are its rows, and the output channels its columns. This file has the geometry of a form.
#pragma once

#include "backends/cpu/conv/tile_search.h"
#include "backends/cpu/conv/winograd/transform_kernels.h"

namespace tilewright::cpu {

/// How the patches cover one phase of one axis.
///
/// A dilated axis is `spacing` dense ones, interleaved, and so are its patches. A filter that is longer than the
/// method's is cut into blocks of taps. The next block reads the next patch's cells, so those are transformed once,
/// and the blocks are added up inside the matrix products.
struct PatchAxis {
  const Method* method = &kDirectMethod;
  int64_t taps = 1;
  int64_t spacing = 1;
  int64_t stride = 1;

  bool is_transformed() const { return method != &kDirectMethod; }
  int64_t blocks() const { return ceil_div(taps, method->taps); }
  /// The cells that one patch reads, which lie `spacing` apart.
  int64_t cells_read() const { return (blocks() - 1) * method->taps + method->cells; }
  /// The steps that `spacing` interleaved patches cover.
  int64_t unit() const { return method->results * spacing; }
  template <class Visit>
  void for_each_first_step(int64_t steps, Visit visit) const {
    for (int64_t start = 0; start < steps; start += unit()) {
      for (int64_t step = start; step < std::min(start + spacing, steps); ++step) visit(step);
    }
  }

  // These count what a number of steps take.
  int64_t patches(int64_t steps) const { return ceil_div(steps, unit()) * spacing; }
  int64_t cells(int64_t steps) const {
    return (round_up(steps, unit()) - unit()) * stride + cells_read() * spacing;
  }
  /// A slot holds one point of one patch's cells. Without a transform it holds a cell.
  int64_t slots(int64_t steps) const {
    return is_transformed() ? patches(steps) + (blocks() - 1) * spacing : cells(steps);
  }
  int64_t slots_per_patch() const { return is_transformed() ? 1 : stride; }
};

/// The patches of one phase of each axis.
struct Patch {
  std::array<PatchAxis, kSpatialAxes> axes;

  template <class Of>
  Spatial each(Of of) const {
    return {std::invoke(of, axes[0]), std::invoke(of, axes[1]), std::invoke(of, axes[2])};
  }
  template <class Of>
  int64_t product(Of of) const {
    return std::invoke(of, axes[0]) * std::invoke(of, axes[1]) * std::invoke(of, axes[2]);
  }
  int64_t points() const {
    return product([](const PatchAxis& axis) { return axis.method->points; });
  }
  int64_t blocks() const { return product(&PatchAxis::blocks); }
  std::size_t last_transformed() const { return axes[2].is_transformed() ? 2 : axes[1].is_transformed() ? 1 : 0; }
  /// The taps that a block takes along each axis, from the phase's tap `first` on. The last block may have fewer.
  struct Taps {
    Spatial first;
    Spatial count;
  };
  Taps taps_of(const Spatial& block) const {
    Taps taps{};
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      taps.first[i] = block[i] * axes[i].method->taps;
      taps.count[i] = std::min(axes[i].method->taps, axes[i].taps - taps.first[i]);
    }
    return taps;
  }
  Spatial counts(const Spatial& steps) const {
    return {axes[0].patches(steps[0]), axes[1].patches(steps[1]), axes[2].patches(steps[2])};
  }

  /// Calls visit(first step) for each patch that gives a result within those steps.
  template <class Visit>
  void for_each_first_step(const Spatial& steps, Visit visit) const {
    axes[0].for_each_first_step(steps[0], [&](int64_t d) {
      axes[1].for_each_first_step(steps[1], [&](int64_t h) {
        axes[2].for_each_first_step(steps[2], [&](int64_t w) { visit(Spatial{d, h, w}); });
      });
    });
  }
  /// How many results the patch that starts at that step gives within those steps.
  Spatial results_from(const Spatial& first, const Spatial& steps) const {
    Spatial results;
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      results[i] = std::min(axes[i].method->results, ceil_div(steps[i] - first[i], axes[i].spacing));
    return results;
  }
};

struct Form {
  /// For each axis, an entry for each phase.
  std::array<std::vector<PatchAxis>, kSpatialAxes> axes;
  /// Whether the weights are transformed as they are packed. Otherwise each tile transforms them in cache, which
  /// saves memory, and time too if they are packed in every run and few tiles read them.
  bool keeps_weights = true;
  /// The most terms that a point's sum adds in a row. The transforms magnify their rounding errors.
  int64_t most_kc = kMaxKc;
  /// For a phase that has one tap along all the transformed axes, so that every patch has some transform.
  const Method* copying = nullptr;

  Patch patch(const Spatial& phases) const {
    Patch made{{axes[0][phases[0]], axes[1][phases[1]], axes[2][phases[2]]}};
    if (made.points() == 1) made.axes.back().method = copying;
    return made;
  }

  /// In the order of for_each_phase.
  template <class Visit>
  void for_each_patch(Visit visit) const {
    for_each_index({std::ssize(axes[0]), std::ssize(axes[1]), std::ssize(axes[2])},
                   [&](const Spatial& phases) { visit(patch(phases)); });
  }
};

}  // namespace tilewright::cpu
