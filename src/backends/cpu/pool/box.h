// The part of a tensor that a kernel of pooling or resizing works on at a time.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "ops/pool_axes.h"

namespace tilewright::cpu {

/// Some of a tensor's cells, or of its windows.
using Box = std::array<Range, kPoolAxes>;

/// Whether a box has its rows or its channels innermost.
enum class Order : bool { planar, channels_last };

struct BoxView {
  const std::byte* corner;
  PoolIndex strides;                      ///< In bytes.
  std::span<const std::byte> readable{};  ///< The tensor or buffer that holds the box.
};

}  // namespace tilewright::cpu
