#pragma once

#include <array>
#include <cstddef>

#include "ops/copy.h"
#include "tilewright/packed.h"

namespace tilewright {

/// Repacking is a few strided copies: one for the whole blocks, and one for each ragged edge.
struct PackedProblem {
  /// What the fills read.
  static constexpr std::array<std::byte, 16> kZeros{};

  std::vector<CopyProblem> fills;  ///< They run first, and clear the blocks that hold any padding.
  std::vector<CopyProblem> copies;
};

std::string to_string(const PackedProblem& problem);

namespace ops {

Operation<PackedProblem> to_packed(OutputStrides strides, const TensorDesc& x, const ToPackedOptions& options);
Operation<PackedProblem> from_packed(OutputStrides strides, const TensorDesc& x, const FromPackedOptions& options);

}  // namespace ops
}  // namespace tilewright
