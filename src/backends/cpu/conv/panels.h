// Weights as the micro-kernels read them: cut along what lies in the lanes into panels, whose rows are consecutive.
#pragma once

#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {

/// Adjacent lanes of Lanes::taps that are taps along the last axis, of one output channel.
struct TapRun {
  int64_t lane;  ///< The first.
  int64_t count;
  int64_t channel;
  Spatial tap;  ///< The first.
};

/// Cuts those lanes into runs, none of which passes a multiple of `longest` along the last axis.
template <class Visit>
void for_each_tap_run(const Convolution& problem, Range lanes, int64_t longest, Visit visit) {
  for (TapRun run{lanes.first, 0, 0, {}}; run.lane < lanes.end(); run.lane += run.count) {
    run.channel = run.lane;
    for (std::size_t i = kSpatialAxes; i-- > 0; run.channel /= problem.axes[i].kernel)
      run.tap[i] = run.channel % problem.axes[i].kernel;
    run.count =
        std::min({lanes.end() - run.lane, problem.axes[2].kernel - run.tap[2], longest - run.tap[2] % longest});
    visit(std::as_const(run));
  }
}

/// The lanes hold output channels, and each group has a set of panels; or the other way round.
/// A panel has a row for each word of input channels: for each tap in turn, unless its lanes are the taps.
Panels panels_of(const Convolution& problem, Lanes order, const Arithmetic& arithmetic, const Target& target);

class WeightPacker {
 public:
  WeightPacker(const Convolution& problem, Lanes order, const Arithmetic& arithmetic, const Target& target);

  /// All the taps of some words of input channels, in one panel of some sets.
  struct Piece {
    Range sets;
    int64_t panel;
    Range words;
  };

  /// Calls then(piece) for each, while it is in cache.
  template <class Then>
  void pack(const std::byte* weight, std::byte* packed, const Launch& launch, Then then) const {
    parallel_for(launch, workers_, tasks(), [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task)
        then(pack_piece(weight, packed, task, launch.workspace + worker * scratch_bytes_));
    });
  }

  const Panels& panels() const { return panels_; }
  int workers() const { return workers_; }
  int64_t workspace_bytes() const { return workers_ * scratch_bytes_; }

 private:
  Piece pack_piece(const std::byte* weight, std::byte* packed, int64_t task, std::byte* scratch) const;
  int64_t tasks() const;
  /// Copies the lanes of each cell of `rows` side by side, and those of one tap `tap_bytes` after the last one's.
  void gather(BoxAxes rows, Range lanes, int64_t tap_bytes, const std::byte* weight, std::byte* to) const;

  Convolution problem_;
  Arithmetic arithmetic_;
  Panels panels_;
  bool has_taps_in_lanes_;
  int64_t taps_;  ///< Those that have rows of their own.
  int64_t set_stride_;
  int64_t lane_stride_;
  int64_t channels_per_task_;
  int64_t sets_per_task_;
  int64_t scratch_bytes_ = 0;
  int workers_;
  BoxMover mover_;
};

}  // namespace tilewright::cpu
