// A loop nest over several tensors at once: the form in which Problems and tiles describe memory.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/integers.h"
#include "tilewright/tensor.h"

namespace tilewright {

inline constexpr std::size_t kMaxOperands = 3;

/// A distance in bytes for each operand.
using Offsets = std::array<int64_t, kMaxOperands>;

// The operands' places in Offsets.
inline constexpr std::size_t kOut = 0;
inline constexpr std::size_t kIn = 1;
inline constexpr std::size_t kIn2 = 2;

struct Axis {
  int64_t length = 1;
  Offsets stride{};
  friend bool operator==(const Axis&, const Axis&) = default;
};

/// Outermost first.
using Axes = std::vector<Axis>;

constexpr Offsets advanced(Offsets offsets, const Offsets& stride, int64_t steps) {
  for (std::size_t operand = 0; operand < kMaxOperands; ++operand) offsets[operand] += stride[operand] * steps;
  return offsets;
}

int64_t volume(std::span<const Axis> axes);

/// The axes of checked tensors of one shape, which are the operands in their order.
Axes axes_of(std::initializer_list<TensorDesc> operands);

/// The same cells in the same order, in the fewest axes: those of length 1 dropped, and neighbours merged where
/// every operand allows it.
Axes merged(const Axes& axes);

/// The axes in one operand's memory order, and merged.
Axes simplified(Axes axes, std::size_t operand = kOut);

/// Gives one operand the strides of a dense buffer that holds the axes in their order. Returns its size.
int64_t make_dense(std::span<Axis> axes, std::size_t operand, int64_t element_bytes);

/// The distance from each cell to the next in one operand, if it is always the same; 0 if there is only one cell.
std::optional<int64_t> even_stride(std::span<const Axis> axes, std::size_t operand);

/// Whether an operand's elements fill the memory that they span, in any order.
bool is_gapless(Axes axes, std::size_t operand, int64_t element_bytes);

/// "8 x 512 x 32".
std::string lengths_text(std::span<const Axis> axes);

/// Calls visit(offsets) for every cell, the last axis fastest. For planners and the reference, not for kernels.
template <class Visit>
void for_each_cell(std::span<const Axis> axes, Visit&& visit, const Offsets& origin = {}) {
  if (axes.empty()) {
    visit(origin);
    return;
  }
  for (int64_t i = 0; i < axes[0].length; ++i) {
    for_each_cell(axes.subspan(1), visit, advanced(origin, axes[0].stride, i));
  }
}

}  // namespace tilewright
