// The fast algorithms for one axis of a convolution. Each has Winograd's form: a patch of results is
// results(cells(x) * weights(w)), where the three transforms are linear and the product is taken point by point.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "core/integers.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// One transform, applied to many lines of vectors. Distances are in bytes.
struct TransformPass {
  struct Loop {
    int64_t count = 1;
    int64_t in_step = 0;
    int64_t out_step = 0;
  };

  /// Along the axis that is transformed. The count is that of the taps, for weights, and of the results, for sums.
  /// Taps beyond it are taken for zeros.
  Loop along;
  std::array<Loop, 2> lines;  ///< The outer loop comes first.
  int64_t bytes = 0;          ///< At each place: whole vectors.
  int shift = 0;              ///< Integer results are divided by this power of 2.
};

/// Of a patch, along all its axes together. This bounds the buffers on the stack in which weights are handled.
inline constexpr int64_t kMostPoints = 400;

struct Method {
  using Transform = void (*)(const TransformPass&, const std::byte* in, std::byte* out);
  static constexpr int64_t kMostTaps = 20;
  static constexpr int64_t kMostResults = 28;

  enum class Family : std::uint8_t { direct, toom_cook, fourier };

  Family family = Family::direct;
  int64_t stride = 1;
  int64_t taps = 1;
  // Of one patch.
  int64_t results = 1;
  int64_t cells = 1;
  int64_t points = 1;
  Transform transform_cells = nullptr;
  Transform transform_weights = nullptr;
  Transform transform_sums = nullptr;
  /// For floats: how many times the rounding errors in one tap's sums are magnified, in the worst result, on the
  /// worst cells.
  std::array<float, kMostTaps> magnification{1};
  /// For floats: how many times smaller than that each result's errors are, at least.
  std::array<float, kMostResults> slack{1};
  /// For integers: the results are too large by this power of 2.
  int lost_bits = 0;
};

/// One tap, one point and no transforms. An axis with this method adds its taps as the direct formula does.
inline constexpr Method kDirectMethod;

struct TransformKernels {
  struct Methods {
    std::span<const Method> fast;
    Method copying;  ///< As kDirectMethod, but with transforms, which copy.
  };

  Methods floats;
  /// For 16-bit cells and weights that come from bytes. They are exact along up to two axes, if the results have
  /// the lost bits to spare.
  Methods integers;

  template <InstructionSet>
  static const TransformKernels& compiled();
};

/// The methods for floats, or else for integers, on that target.
const TransformKernels::Methods& methods_for(bool integers, const Target& target);

}  // namespace tilewright::cpu
