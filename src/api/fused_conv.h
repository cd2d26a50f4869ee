#pragma once

#include "tilewright/catalog.h"

namespace tilewright {

/// The fused form of conv or of conv_transpose: see ops/fused_conv.h. It has the plain operator's name and all its
/// options, but is not in the catalog.
const Operator& fused_conv_operator(bool transposed);

}  // namespace tilewright
