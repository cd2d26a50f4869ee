#include "backends/cpu/fft/port.h"

#include <cstdlib>

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

bool are_columns(Format format, int64_t item_bytes, int64_t lane_step) {
  return (format.form == Form::interleaved ? std::abs(lane_step) : lane_step) == item_bytes;
}

}  // namespace

Port::Port(Way way, Format format, bool complex, double scale, const PanelType& type)
    : way_(way),
      format_(format),
      item_bytes_(format.item_bytes()),
      item_slots_(complex ? 2 : 1),
      panel_lanes_(type.lanes),
      scale_(scale),
      moves_((way == Way::load
                  ? kernels_for<MoveKernels>(type.target).loads
                  : kernels_for<MoveKernels>(type.target).stores)(format.number, format.form == Form::interleaved)),
      clear_(kernels_for<PointKernels>(type.target).clear) {}

void Port::move(const Patch& patch, bool exactly) const {
  if (patch.items.count == 0) return;
  const Slot* const slots = patch.slots + patch.items.first * item_slots_;
  const double imaginary_scale = patch.conjugate ? -scale_ : scale_;
  Ahead none;
  const auto move_part = [&](std::byte* memory, int64_t lane_step, int64_t item_step, int part) {
    const MoveKernels::Move kernel = exactly                                        ? moves_.numbers
                                     : item_step == item_bytes_                     ? moves_.rows
                                     : are_columns(format_, item_bytes_, lane_step) ? moves_.columns
                                                                                    : moves_.numbers;
    kernel({memory,
            lane_step,
            item_step,
            patch.lanes,
            patch.items.count,
            patch.panels,
            slots + part,
            item_slots_,
            {part == 0 ? scale_ : imaginary_scale, imaginary_scale},
            patch.ahead != nullptr ? patch.ahead : &none});
  };
  move_part(patch.origin.re, patch.lane_step.re, patch.item_step.re, 0);
  if (format_.form == Form::split) move_part(patch.origin.im, patch.lane_step.im, patch.item_step.im, 1);
  if (format_.form != Form::real || item_slots_ == 1 || way_ == Way::store) return;
  for (int64_t panel = 0; panel * panel_lanes_ < patch.lanes.end(); ++panel)
    clear_({patch.panels.data + panel * patch.panels.pitch, slots + 1}, 2, patch.items.count);
}

void Port::clear(PanelRow panels, int64_t lanes, const Slot* slots, Range items) const {
  for (int64_t panel = 0; items.count > 0 && panel * panel_lanes_ < lanes; ++panel)
    clear_({panels.data + panel * panels.pitch, slots + items.first * item_slots_}, 1, items.count * item_slots_);
}

double Port::cycles(Format format, Step lane_step, Step item_step, const PanelType& type) {
  const int64_t bytes = format.item_bytes();
  const double numbers = format.form == Form::real ? 1 : 2;
  if (item_step.re == bytes) return 2.6 * numbers;
  if (are_columns(format, bytes, lane_step.re)) return 1.4 * numbers;
  // Each number on its own, and perhaps each in a cache line of its own.
  const bool scattered = std::min(std::abs(lane_step.re), std::abs(item_step.re)) >= 64;
  return static_cast<double>(type.lanes) * (1.2 * numbers + (scattered ? 3 : 0));
}

}  // namespace tilewright::cpu
