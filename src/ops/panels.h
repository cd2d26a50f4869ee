// The FFT's split layout, as a repacking.
#pragma once

#include "ops/packed.h"
#include "tilewright/fft.h"

namespace tilewright::ops {

Operation<PackedProblem> to_panels(OutputStrides strides, const TensorDesc& x, const ToPanelsOptions& options);
Operation<PackedProblem> from_panels(OutputStrides strides, const TensorDesc& x, const FromPanelsOptions& options);

}  // namespace tilewright::ops
