// Copies what a tile reads of a tensor into a buffer: padded, converted, and in the order that a micro-kernel
// wants. That is why the micro-kernels know nothing of borders, strides or stored types. A tensor that is already
// in that form can serve as its own buffer. A fused convolution's prologue and pads are applied here too.
#pragma once

#include <vector>

#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/conv/prologue.h"
#include "backends/cpu/copy/box_mover.h"
#include "ops/conv_phases.h"

namespace tilewright::cpu {

/// How a buffer holds the cells that some steps of one axis read. A strand is a sequence of evenly spaced cells of
/// x, and each of them takes one slot of the buffer. Usually one strand has all the cells within reach. Taps may
/// get strands of their own instead, which leave out the cells between long steps or widely dilated taps.
struct StagedAxis {
  /// One strand with all the cells.
  explicit StagedAxis(const PhasedAxis& axis) : slots_per_step(axis.in_step), extra_slots(axis.reach) {}
  /// Takes the smallest form that suits. With positions in the lanes, each step is one slot after the last;
  /// with taps, there is always one strand.
  StagedAxis(const PhasedAxis& axis, int64_t steps, Lanes order, bool innermost);

  int64_t period = 0;  ///< A phase's taps share a strand if they are this many apart; 0 if all do.
  int64_t strands = 1;
  int64_t slots_per_step = 1;
  int64_t extra_slots = 0;  ///< The slots that follow the last step's first one.

  int64_t slots(int64_t steps) const { return (steps - 1) * slots_per_step + 1 + extra_slots; }
};

using StagedAxes = std::array<StagedAxis, kSpatialAxes>;
StagedAxes staged_axes(const PhasedAxes& axes, const Spatial& steps, Lanes order);

class Stager {
 public:
  /// What a worker's buffer holds, so that it is neither staged nor padded twice. It starts as {}.
  struct Memo {
    std::array<int64_t, 6> origin{-1};
    std::array<Range, kSpatialAxes> padding{{{0, -1}}};
  };

  /// `most` is the largest tile, with its cells counted in steps. `pitch` is the number of elements that each cell
  /// has for its channels or groups. It is not used if the lanes hold positions.
  Stager(const DataStrides& source, PhasedAxes axes, const Extents& most, Lanes order, int64_t pitch,
         const Arithmetic& arithmetic, const Target& target, Arena& arena);

  /// Copies nothing: the buffer is the tensor itself, so its reader must skip the taps in the padding.
  Stager(const DataStrides& source, PhasedAxes axes, const Arithmetic& arithmetic, const Target& target);

  /// Makes a stager that copies x apply the problem's prologue and pads, if it has any.
  void fuse(const ConvProblem& problem, Lanes order, const Target& target);

  /// Stages the launch's input of that number, and returns the buffer.
  const std::byte* stage(const Launch& launch, std::size_t input, const Box& steps, std::byte* scratch,
                         Memo& memo) const;

  /// The same buffer before its elements were converted.
  const std::byte* as_stored(const std::byte* scratch) const { return scratch + stored_at_; }

  /// Lists for prefetching the part of the tensor that those steps read, unless the buffer holds them already.
  void foresee(const std::byte* tensor, const Box& steps, const Memo& memo, Lookahead& lookahead) const;

  const PhasedAxes& axes() const { return axes_; }
  /// The buffer's strides in bytes. Those of the cells lead from one step to the next.
  DataStrides strides() const;
  int64_t elements() const { return elements_; }
  /// The number of cells that the buffer holds, if each has its channels side by side.
  int64_t cells() const { return elements_ / strides_.cell[2]; }
  /// The distances in bytes from one slot to the next.
  Spatial cell_strides() const {
    const int64_t bytes = arithmetic_.element_bytes();
    return {strides_.cell[0] * bytes, strides_.cell[1] * bytes, strides_.cell[2] * bytes};
  }
  /// The offset in bytes, within the buffer, of the cell that a tap reads at the first step.
  int64_t offset(const Phases& phases, const Spatial& tap) const;

 private:
  /// Slots of a strand whose cells lie evenly spaced in the tensor.
  struct SlotRun {
    Range slots;
    int64_t first_cell = 0;
    int64_t cell_step = 0;
  };
  using SlotRuns = std::array<SlotRun, kSpatialAxes>;

  /// How many strands of the last axis, from that one on, start at adjacent cells and have the same slots inside
  /// the tensor. Moving them together is a transposition, whereas moving each alone would be a gather.
  int64_t strands_alike(int64_t first, Range steps) const;
  /// Moves `count` strands of the last axis, for one strand of each other axis.
  void move_strands(const Launch& launch, const std::byte* tensor, const Box& steps, const Spatial& strand,
                    int64_t count, std::byte* buffer) const;
  /// Moves one run of each axis. `buffer` points to the first slot of the first strand.
  void move_runs(const Launch& launch, const std::byte* tensor, const Box& steps, const SlotRuns& runs,
                 int64_t strands, std::byte* buffer) const;
  /// Calls visit(run) for the slots of a strand that lie inside the tensor. Without pads they are one run.
  template <class Visit>
  void for_each_run(std::size_t axis, int64_t strand, Range steps, Visit visit) const;
  /// The slots of a strand that lie inside the tensor or its pads.
  Range inside(std::size_t axis, int64_t strand, Range steps) const;
  int64_t source_step(std::size_t axis) const { return staged_[axis].period > 0 ? axes_[axis].in_step : 1; }

  DataStrides source_;
  PhasedAxes axes_;
  StagedAxes staged_;
  std::array<std::vector<int64_t>, kSpatialAxes> strand_starts_;
  std::array<std::vector<int64_t>, kSpatialAxes> first_strands_;  ///< By phase.
  // In elements.
  DataStrides strides_;
  Spatial strand_strides_{};
  int64_t elements_ = 0;
  bool in_place_ = false;

  Arithmetic arithmetic_;
  BoxMover mover_;
  std::optional<ConvPrologue> prologue_;
  std::optional<ConvProblem::Pads> pads_;
  int64_t stored_at_ = 0;
  int64_t converted_at_ = 0;
};

}  // namespace tilewright::cpu
