// Padding of any axes. A negative pad crops, and a pad may be longer than its axis; what is mirrored or wrapped is
// always the uncropped axis. Results keep the input's memory order by default.
#pragma once

#include <cstdint>

#include "tilewright/plan.h"
#include "tilewright/scalar.h"
#include "tilewright/window.h"

namespace tilewright {

/// With what each makes of 0 1 2 and two cells at either end.
enum class PadMode : std::uint8_t {
  constant,   ///< c c 0 1 2 c c
  reflect,    ///< 2 1 0 1 2 1 0
  symmetric,  ///< 1 0 0 1 2 2 1
  edge,       ///< 0 0 0 1 2 2 2
  circular,   ///< 1 2 0 1 2 0 1
};

struct PadOptions {
  Margins pads{};  ///< One per axis, from the first, or one for them all.
  PadMode mode = PadMode::constant;
  /// The constant; other modes ignore it. An integer type must hold it exactly, and a float type rounds it once.
  /// Opaque elements take zero, or their bytes.
  Scalar value{};
};

struct PadGradOptions {
  Margins pads{};
  PadMode mode = PadMode::constant;
};

/// Takes elements of any type.
Plan plan_pad(const TensorDesc& x, const PadOptions& options, const PlanOptions& how = {});
void pad(const TensorView& x, const TensorView& y, const PadOptions& options, const RunContext& context = {});

/// Adds each element of `grad`, which has the padded shape, to the cell that pad reads it from. Takes f16, bf16,
/// f32, f64, c64 and c128; sums in f32 (or f64) without stalling, and rounds once.
Plan plan_pad_grad(const TensorDesc& grad, const PadGradOptions& options, const PlanOptions& how = {});
void pad_grad(const TensorView& grad, const TensorView& dx, const PadGradOptions& options,
              const RunContext& context = {});

}  // namespace tilewright
