#pragma once

#include <cstddef>
#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/take.h"

namespace tilewright {

/// The place of the indices in a TakeProblem's Offsets.
inline constexpr std::size_t kIndices = kIn2;

/// For every cell of `axes`, `run_bytes` adjacent bytes move to the output. They come from the cell's place in x,
/// advanced along the indexed axis by the cell's index.
struct TakeProblem {
  int64_t run_bytes = 1;  ///< An element, with the inner axes that are dense on both sides merged into it.
  Axes axes;              ///< Simplified.
  int64_t length = 0;     ///< Of the indexed axis.
  int64_t step = 0;       ///< Its stride in x.
  DType index_type = DType::i64;
  Axes index_axes;  ///< The indices' own axes, as operand 0. Those that only repeat have length 1.

  /// As it is stored, so perhaps negative.
  int64_t index_at(const std::byte* address) const;
  /// Throws an Error that names the first index that is out of range, if there is one.
  void check_indices(const std::byte* indices) const;
};

std::string to_string(const TakeProblem& problem);

namespace ops {

Operation<TakeProblem> take(OutputStrides strides, const TensorDesc& x, const TensorDesc& indices,
                            const TakeOptions& options);

}  // namespace ops
}  // namespace tilewright
