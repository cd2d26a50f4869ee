// Random inputs for the operators that resample spatial axes.
#pragma once

#include "support/accuracy.h"
#include "support/random.h"
#include "tilewright/window.h"

namespace tilewright::testing {

struct SpatialTensor {
  Layout layout;
  Dims lengths;  ///< Of the spatial axes.
  Dims shape;
  Dims strides;
};

/// With one to three spatial axes, and channels that fill part of a vector or several.
SpatialTensor random_spatial_tensor(Random& random, std::int64_t most_elements);

/// Normal numbers, in some tensors with a few infinities and NaNs among them.
Values random_cells(Random& random, const Dims& shape);

}  // namespace tilewright::testing
