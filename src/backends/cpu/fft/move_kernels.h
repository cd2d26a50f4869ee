// Between tensors and panels, and from one step's panels to the next's.
#pragma once

#include "backends/cpu/fft/panel.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// A grid of items in memory, each one real number or an interleaved pair. Steps in memory are in bytes.
struct PanelMove {
  std::byte* memory;  ///< Of lane 0's first item.
  int64_t lane_step;
  int64_t item_step;
  Range lanes;
  int64_t items;
  PanelRow panels;
  const Slot* slots;
  int64_t slot_step;              ///< From item to item.
  std::array<double, 2> factors;  ///< For an item's first number, and for its second.
  Ahead* ahead;
};

/// Multiplies a panel's points by twiddles, and deals them to the lanes of a row of panels. Its own lanes become
/// their points.
struct PanelTurn {
  const std::byte* panel;
  const Slot* slots;
  int64_t points;
  int64_t lanes;
  // Twiddles are points whose lanes go with a run of the panel's points.
  const std::byte* lane_twiddles;   ///< For each run, one for each lane...
  const std::byte* panel_twiddles;  ///< ...which is multiplied by one for the run, if there are any.
  PanelRow to;
  const Slot* to_slots;
  Ahead* ahead;
};

struct MoveKernels {
  using Move = void (*)(const PanelMove&);

  /// The first two start at lane 0, and may load anything into the rest of their last panel.
  struct Moves {
    Move rows;     ///< Items are adjacent.
    Move columns;  ///< Lanes are adjacent; for pairs, in either direction.
    Move numbers;
  };

  /// `stored` is the type of one number. Only single numbers may have 16 bits, and those are only loaded.
  Moves (*loads)(DType stored, bool pairs);
  Moves (*stores)(DType stored, bool pairs);
  void (*turn_f32)(const PanelTurn&);
  void (*turn_f64)(const PanelTurn&);

  template <InstructionSet>
  static const MoveKernels& compiled();
};

}  // namespace tilewright::cpu
