// Moves sequences between a tensor and panels, whatever their form and strides.
#pragma once

#include "backends/cpu/fft/move_kernels.h"
#include "backends/cpu/fft/point_kernels.h"
#include "backends/cpu/fft/tables.h"
#include "core/axes.h"

namespace tilewright::cpu {

enum class Form : std::uint8_t { real, interleaved, split };

struct Format {
  DType number;
  Form form;

  /// What lies together in memory.
  int64_t item_bytes() const { return size_of(number) * (form == Form::interleaved ? 2 : 1); }
};

/// A distance in bytes; for the split form, one for each part.
struct Step {
  int64_t re = 0;
  int64_t im = 0;

  Step operator*(int64_t count) const { return {re * count, im * count}; }
};

inline Step read_step(const Offsets& stride) { return {stride[kIn], stride[kIn2]}; }
inline Step write_step(const Offsets& stride) { return {stride[kOut], stride[kOut]}; }

struct Place {
  std::byte* re = nullptr;
  std::byte* im = nullptr;  ///< Only for the split form.

  Place operator+(Step step) const { return {re + step.re, im != nullptr ? im + step.im : nullptr}; }
};

/// Some items of some sequences, in memory and in panels.
struct Patch {
  Place origin;  ///< Of lane 0's first item.
  Step lane_step;
  Step item_step;
  Range lanes;
  Range items;  ///< As the slots count them.
  PanelRow panels;
  const Slot* slots;
  bool conjugate;
  Ahead* ahead = nullptr;
};

class Port {
 public:
  enum class Way : bool { load, store };

  /// If `complex`, an item has two slots, even if the tensor holds only the real part.
  Port(Way way, Format format, bool complex, double scale, const PanelType& type);

  /// A load may fill the other lanes of its last panel with anything.
  void move(const Patch& patch) const { move(patch, false); }
  /// It leaves them alone, and its lanes may start anywhere.
  void move_exactly(const Patch& patch) const { move(patch, true); }
  /// Zeroes those items of the panels that hold that many lanes.
  void clear(PanelRow panels, int64_t lanes, const Slot* slots, Range items) const;

  /// Whether EdgePasses can do the moves of sequences that lie this far apart.
  static bool suits_edges(Format format, Step lane_step) {
    return format.form == Form::interleaved && lane_step.re == format.item_bytes();
  }

  /// Roughly, to move one item of one panel.
  static double cycles(Format format, Step lane_step, Step item_step, const PanelType& type);

 private:
  void move(const Patch& patch, bool exactly) const;

  Way way_;
  Format format_;
  int64_t item_bytes_;
  int64_t item_slots_;
  int64_t panel_lanes_;
  double scale_;
  MoveKernels::Moves moves_;
  decltype(PointKernels::clear) clear_;
};

}  // namespace tilewright::cpu
