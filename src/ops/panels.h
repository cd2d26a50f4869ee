// The FFT's split layout, as a repacking.
#pragma once

#include "ops/packed.h"

namespace tilewright::ops {

Operation<PackedProblem> to_panels(OutputStrides strides, const TensorDesc& x, int64_t width);
Operation<PackedProblem> from_panels(OutputStrides strides, const TensorDesc& x, int64_t n);

}  // namespace tilewright::ops
