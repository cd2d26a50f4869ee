// A small transform over several axes, as one line: it goes into a lane whole, and comes out once.
#pragma once

#include <optional>

#include "backends/cpu/fft/line_pass.h"

namespace tilewright::cpu {

/// Nothing unless the axes are complex, and follow each other without gaps in every operand.
std::optional<Lines> joined_lines(const FftProblem& problem);

std::unique_ptr<Kernel> build_joined_axes(const FftProblem& problem, const Target& target);

}  // namespace tilewright::cpu
