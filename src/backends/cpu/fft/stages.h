// If one transform is too large for the cache, but its inner axes are not, those are a problem of their own, with
// the outer axes in its batch. The rest follows in place.
#pragma once

#include "backends/cpu/fft/line_pass.h"

namespace tilewright::cpu {

/// One problem, or two.
std::vector<FftProblem> stages_of(const FftProblem& problem, const Target& target);

/// With a method for each axis.
std::unique_ptr<Kernel> build_stages(const FftProblem& problem, std::span<const LineMethod> methods,
                                     const Target& target);

}  // namespace tilewright::cpu
