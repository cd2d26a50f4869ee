#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/conv/winograd/transform_kernels.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// The bits of a float32 without its sign. They order as the magnitudes do, with NaN above infinity.
using Magnitude = std::int32_t;

/// A number for each lane of the widest panel.
using PerFilter = std::array<float, 64>;

/// What one tap of each filter holds, over the input channels.
struct TapSurvey {
  PerFilter absolute;    ///< The sum of the magnitudes.
  PerFilter fractional;  ///< The largest magnitude that is not a whole number.
};

/// The sums of a panel's filters at the points of a patch, as the taps contribute to them.
struct PointSums {
  /// A block has no more taps than a patch has points.
  static constexpr std::size_t kMostTaps = kMostPoints;

  struct Tap {
    int64_t row;    ///< Of the panel, for its first channel.
    int64_t index;  ///< Within its block.
    float magnification;
    float vote;  ///< Its weight in choosing the sign of a channel's cells.
  };

  std::vector<std::vector<Tap>> blocks;
  int64_t channels;
  int64_t kc;  ///< The terms that are added in a row.
};

/// How those sums grow on the data that makes them grow fastest.
struct Growth {
  PerFilter absolute;  ///< The sum of the magnitudes of the weights.
  PerFilter squares;   ///< The sum of the squares of all that is rounded, magnified.
  PerFilter repeated;  ///< The share of the terms that equal one just before them, and so are rounded alike.
};

struct GuardKernels {
  /// Sets out[i] to the largest, or the least, of cells[i + k * step] for each k below `length`. It rounds `count`
  /// up to whole vectors, and may work in place.
  using FindInWindows = void (*)(const Magnitude* cells, int64_t length, int64_t step, int64_t count,
                                 Magnitude* out);

  /// Finds the largest magnitude in each of `count` rows, which lie `pitch` apart and hold whole vectors of floats.
  void (*largest_in_rows)(const std::byte* rows, int64_t pitch, int64_t count, int64_t row_bytes, Magnitude* out);
  FindInWindows largest_in_windows;
  FindInWindows least_in_windows;
  /// The rows of a panel, one for each channel, follow each other.
  void (*survey_tap)(const std::byte* rows, int64_t count, int64_t row_bytes, TapSurvey& survey);
  /// Each filter's weights are first multiplied by its scale, so that their squares stay in range.
  void (*survey_growth)(const std::byte* panel, int64_t row_bytes, const PointSums& sums, const PerFilter& scales,
                        Growth& growth);

  template <InstructionSet>
  static const GuardKernels& compiled();
};

}  // namespace tilewright::cpu
