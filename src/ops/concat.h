#pragma once

#include <string>
#include <vector>

#include "ops/copy.h"
#include "tilewright/concat.h"

namespace tilewright {

/// A strided copy for each input that is not empty, in the inputs' order.
struct ConcatProblem {
  struct Piece {
    std::size_t input = 0;
    CopyProblem copy;
  };

  std::vector<Piece> pieces;
};

std::string to_string(const ConcatProblem& problem);

namespace ops {

/// `xs` is not empty.
Operation<ConcatProblem> concatenate(OutputStrides strides, std::span<const TensorDesc> xs,
                                     const ConcatOptions& options);

}  // namespace ops
}  // namespace tilewright
