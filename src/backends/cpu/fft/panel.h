// The FFT works on panels, which hold one sequence in each lane. A point is a vector of real parts and then one of
// imaginary parts, so that no arithmetic needs a shuffle.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/integers.h"

namespace tilewright::cpu {

/// The index of a vector in a panel. A table of them has one for each real number of a sequence, and so two for
/// each complex one. Every reordering is in those tables, and costs nothing.
using Slot = std::uint32_t;

/// Panels side by side, whose lanes count on from each to the next.
struct PanelRow {
  std::byte* data = nullptr;
  int64_t pitch = 0;
};

/// Two ranges of addresses that the kernels prefetch on the side, while they leave the memory idle.
struct Ahead {
  std::array<std::uintptr_t, 2> next{};
  std::array<std::uintptr_t, 2> end{};
};

}  // namespace tilewright::cpu
