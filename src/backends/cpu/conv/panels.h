// Weights as the micro-kernels read them: cut along what lies in the lanes into panels, whose rows are consecutive.
#pragma once

#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {

struct Panels {
  /// The lanes hold output channels, and each group has a set of panels; or the other way round.
  int64_t sets;
  int64_t lanes;
  int64_t width;  ///< A panel's lanes. The last may have fewer...
  int64_t unit;   ///< ...but still a multiple of this.
  int64_t rows;
  int64_t word_bytes;

  int64_t per_set() const { return ceil_div(lanes, width); }
  int64_t width_of(int64_t panel) const { return std::min(width, round_up(lanes - panel * width, unit)); }
  int64_t set_bytes() const { return memory_product(rows, round_up(lanes, unit) * word_bytes); }
  int64_t bytes() const { return memory_product(sets, set_bytes()); }
  int64_t offset(int64_t set, int64_t panel, int64_t row = 0) const {
    return ((set * round_up(lanes, unit) + panel * width) * rows + row * width_of(panel)) * word_bytes;
  }
};

/// A panel has a row for each word of input channels, for each tap in turn.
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

  Convolution problem_;
  Arithmetic arithmetic_;
  Panels panels_;
  int64_t set_stride_;
  int64_t lane_stride_;
  int64_t channels_per_task_;
  int64_t sets_per_task_;
  int64_t scratch_bytes_ = 0;
  int workers_;
  BoxMover mover_;
};

}  // namespace tilewright::cpu
