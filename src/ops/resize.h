#pragma once

#include <array>
#include <string>

#include "ops/arguments.h"
#include "ops/pool_axes.h"
#include "plan/signature.h"
#include "tilewright/resize.h"

namespace tilewright {

/// Result `o` lies at the position (o + offset) * step - offset among the cells, or at 0 if that is negative.
struct ResizeAxis {
  enum class Taps : std::uint8_t {
    one,         ///< The cell at or before the position.
    two,         ///< That cell and the next, by their nearness. Where there is no next cell, the same one again.
    same_twice,  ///< The result's own cell with the weights 1 and 0, so that an infinity gives NaN as in PyTorch.
  };

  int64_t length = 1;
  int64_t size = 1;
  double step = 1;
  double offset = 0;
  bool rounds_to_f32 = false;  ///< Whether the position is rounded to float32, which decides PyTorch's cells.
  Taps taps = Taps::one;
};

/// Strides are in bytes.
struct ResizeProblem {
  ResizeMode mode = ResizeMode::nearest;
  DType dtype = DType::f32;
  int64_t element_bytes = 4;
  std::array<ResizeAxis, kPoolAxes> axes;
  PoolIndex x{};
  PoolIndex y{};
};

std::string to_string(const ResizeProblem& problem);

namespace ops {

Operation<ResizeProblem> resize(OutputStrides strides, const TensorDesc& x, const ResizeOptions& options);

}  // namespace ops
}  // namespace tilewright
