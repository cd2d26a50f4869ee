// The driver that every softmax strategy shares: it cuts panels, and deals them to threads.
#pragma once

#include <memory>

#include "backends/cpu/softmax/kernels.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

/// How a strategy wants the lines cut.
struct PanelTiling {
  Orientation orientation = Orientation::rows;
  int64_t lines = 1;    ///< In a panel. No effect on the results' bits.
  int64_t stretch = 0;  ///< Elements of a line in a panel. If less than all, a line is read twice.
};

/// The size of the type that sums are kept in.
inline int64_t sum_bytes(const SoftmaxProblem& problem) { return problem.input == DType::f64 ? 8 : 4; }

/// An operand that does not lie as the orientation needs goes through a buffer, so any tiling is correct.
std::unique_ptr<Kernel> build_panels(const SoftmaxProblem& problem, const Target& target,
                                     const PanelTiling& tiling);

}  // namespace tilewright::cpu
