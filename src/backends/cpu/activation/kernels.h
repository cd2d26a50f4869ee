#pragma once

#include "backends/cpu/lines/tile.h"
#include "tilewright/activation.h"

namespace tilewright::cpu {

struct ActivationKernels {
  /// For rows. The constant is the slope.
  Mapper (*mapper)(Activation::Kind, DType);

  template <InstructionSet>
  static const ActivationKernels& compiled();
};

}  // namespace tilewright::cpu
