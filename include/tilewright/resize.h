// Resizing of one to three spatial axes, up or down, with the semantics of PyTorch's interpolate. The result keeps
// the memory order of the input by default.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewright/plan.h"
#include "tilewright/window.h"

namespace tilewright {

enum class ResizeMode : std::uint8_t {
  nearest,  ///< Copies the cell at or before each position. Takes elements of any type and size.
  linear,   ///< Interpolates between two cells along each axis. Takes f16, bf16, f32 and f64.
};

/// Exactly one of `size` and `scale` must be given, with one entry per spatial axis or one for them all.
struct ResizeOptions {
  Dims size{};  ///< The result's spatial lengths. Results lie length / size cells apart.
  /// The result has floor(length * scale) cells, which lie 1 / scale cells apart.
  std::vector<double> scale{};
  ResizeMode mode = ResizeMode::nearest;
  bool align_corners = false;  ///< For `linear`: the first and last results lie on the first and last cells.
  Layout layout = Layout::channels_first;
};

Plan plan_resize(const TensorDesc& x, const ResizeOptions& options, const PlanOptions& how = {});
void resize(const TensorView& x, const TensorView& y, const ResizeOptions& options, const RunContext& context = {});

}  // namespace tilewright
