// The shapes of a convolution's tiles.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/arena.h"
#include "ops/conv.h"

namespace tilewright::cpu {

/// What lies in the lanes of a vector, and so is adjacent in a buffer. `taps` are those of all the output channels;
/// x is then staged as for `channels`, and the sums lie in planes.
enum class Lanes : std::uint8_t { channels, groups, positions, taps };

/// The sizes of a box of a data tensor.
struct Extents {
  int64_t images = 1;
  int64_t groups = 1;
  int64_t channels = 1;  ///< Of each group.
  Spatial cells{1, 1, 1};
};

struct Box {
  Range images;
  Range groups;
  Range channels;
  std::array<Range, kSpatialAxes> cells;

  /// Of its first image, group and channel.
  int64_t offset(const DataStrides& strides) const {
    return images.first * strides.image + groups.first * strides.group + channels.first * strides.channel;
  }
};

}  // namespace tilewright::cpu
