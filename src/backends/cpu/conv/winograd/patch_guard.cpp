#include "backends/cpu/conv/winograd/patch_guard.h"

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {

PatchGuard::PatchGuard(int64_t cells, const Nest::Strides& strides, int64_t cell_bytes, const Target& target,
                       Arena& arena)
    : kernels_(&kernels_for<GuardKernels>(target)),
      cells_(cells),
      pitch_(strides.cell.back()),
      cell_bytes_(cell_bytes),
      strides_{strides.image / pitch_, {strides.cell[0] / pitch_, strides.cell[1] / pitch_, 1}},
      cells_at_(arena.add(cells * int64_t{sizeof(Magnitude)})),
      windows_at_(arena.add(cells * int64_t{sizeof(Magnitude)})),
      highest_at_(arena.add(cells * int64_t{sizeof(Magnitude)})),
      lowest_at_(arena.add(cells * int64_t{sizeof(Magnitude)})) {}

void PatchGuard::measure_cells(const std::byte* staged, std::byte* scratch) const {
  kernels_->largest_in_rows(staged, pitch_, cells_, cell_bytes_, reinterpret_cast<Magnitude*>(scratch + cells_at_));
}

void PatchGuard::measure_patches(const Patch& patch, int64_t offset, const Spatial& steps,
                                 std::byte* scratch) const {
  // The buffer is taken as one long row, and searched one axis at a time. Windows that wrap around an axis are
  // never looked at.
  struct Search {
    const Magnitude* in;
    Magnitude* out;
    int64_t count;

    void pass(GuardKernels::FindInWindows find, int64_t length, int64_t step) {
      if (length == 1 && in == out) return;
      count -= (length - 1) * step;
      find(std::exchange(in, out), length, step, count, out);
    }
  };
  const Magnitude* const first = reinterpret_cast<const Magnitude*>(scratch + cells_at_) + offset / pitch_;
  Search highest{first, reinterpret_cast<Magnitude*>(scratch + highest_at_), cells_ - offset / pitch_};
  Search windows{first, reinterpret_cast<Magnitude*>(scratch + windows_at_), highest.count};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PatchAxis& axis = patch.axes[i];
    highest.pass(kernels_->largest_in_windows, axis.cells_read(), axis.spacing * strides_.cell[i]);
    windows.pass(kernels_->largest_in_windows, axis.taps, axis.spacing * strides_.cell[i]);
  }
  // The windows that overhang the output must not count as the least.
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const int64_t wanted = steps[i] * patch.axes[i].stride * strides_.cell[i];
    const int64_t outer = i > 0 ? strides_.cell[i - 1] : strides_.image;
    for (int64_t start = 0; steps[i] % patch.axes[i].unit() != 0 && start < windows.count; start += outer) {
      const int64_t end = std::min(start + outer, windows.count);
      std::fill(windows.out + std::min(start + wanted, end), windows.out + end,
                std::numeric_limits<Magnitude>::max());
    }
  }
  Search lowest{windows.out, reinterpret_cast<Magnitude*>(scratch + lowest_at_), windows.count};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PatchAxis& axis = patch.axes[i];
    lowest.pass(kernels_->least_in_windows, axis.method->results, axis.spacing * axis.stride * strides_.cell[i]);
  }
}

}  // namespace tilewright::cpu
