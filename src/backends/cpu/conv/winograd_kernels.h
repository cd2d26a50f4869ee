#pragma once

#include <array>
#include <cstddef>

#include "core/integers.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// A small matrix, applied to f32 vectors along one axis of a grid of them. Distances are in bytes.
struct TransformPass {
  struct Steps {
    int64_t point;  ///< Along that axis.
    int64_t line;   ///< Along the other.
  };

  const std::byte* in;
  Steps in_steps;
  std::byte* out;
  Steps out_steps;
  int64_t lines;
  int64_t bytes;  ///< At each point: whole vectors.
};

struct WinogradKernels {
  struct Transform {
    int64_t from;  ///< Points.
    int64_t to;
    void (*apply)(const TransformPass&);
  };

  /// Along one axis, a filter's results are results(cells(x) * weights(w)).
  struct Method {
    Transform cells;
    Transform weights;
    Transform results;
  };

  static constexpr int64_t kMostTaps = 3;
  static constexpr int64_t kMostResults = 4;
  static constexpr int64_t kMostPoints = kMostTaps + kMostResults - 1;

  std::array<Method, kMostTaps> by_taps;  ///< From 1 tap on.

  template <InstructionSet>
  static const WinogradKernels& compiled();
};

}  // namespace tilewright::cpu
