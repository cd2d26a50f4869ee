// Transposition and broadcast are both a strided copy: they differ only in the strides that they read with.
#pragma once

#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/broadcast.h"
#include "tilewright/transpose.h"

namespace tilewright {

/// For every cell of `axes`, `run_bytes` adjacent bytes move from the input to the output.
struct CopyProblem {
  int64_t run_bytes = 1;  ///< An element, with the inner axes that are dense on both sides merged into it.
  Axes axes;              ///< Simplified. The output's strides are positive.
  Offsets origin{};       ///< Of the first cell.

  int64_t bytes() const { return run_bytes * volume(axes); }
};

CopyProblem make_copy_problem(int64_t element_bytes, Axes axes, Offsets origin = {});
std::string to_string(const CopyProblem& problem);

namespace ops {

Operation<CopyProblem> copy(OutputStrides strides, const TensorDesc& x);
Operation<CopyProblem> transpose(OutputStrides strides, const TensorDesc& x, const TransposeOptions& options);
Operation<CopyProblem> broadcast_to(OutputStrides strides, const TensorDesc& x, const BroadcastOptions& options);
Operation<CopyProblem> expand(OutputStrides strides, const TensorDesc& x, const BroadcastOptions& options);

}  // namespace ops
}  // namespace tilewright
