#pragma once

#include <string>
#include <vector>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/pad.h"

namespace tilewright {

/// An axis has `length` cells, and padded() positions once `before` and `after` are added.
struct PadAxis {
  int64_t length = 1;
  int64_t before = 0;
  int64_t after = 0;
  Offsets stride{};

  constexpr int64_t padded() const { return length + before + after; }
  constexpr bool is_plain() const { return before == 0 && after == 0; }
};

/// What padding and its gradient share. The output has the positions in the one, and the cells in the other.
struct PadShape {
  PadMode mode = PadMode::constant;
  std::vector<PadAxis> axes;  ///< At least one, in the output's memory order. Its strides are not negative.
  Offsets origin{};
};

struct PadProblem : PadShape {
  int64_t element_bytes = 1;
  Scalar::Bytes fill;  ///< One element, or nothing for zeros.
};

struct PadGradProblem : PadShape {
  DType dtype = DType::f32;  ///< Real: the parts of a complex number are one more axis.
};

/// Simplifies the shape.
PadProblem make_pad_problem(PadShape shape, int64_t element_bytes, Scalar::Bytes fill);

std::string to_string(const PadProblem& problem);
std::string to_string(const PadGradProblem& problem);

namespace ops {

Operation<PadProblem> pad(OutputStrides strides, const TensorDesc& x, const PadOptions& options);
Operation<PadGradProblem> pad_grad(OutputStrides strides, const TensorDesc& grad, const PadGradOptions& options);

}  // namespace ops
}  // namespace tilewright
