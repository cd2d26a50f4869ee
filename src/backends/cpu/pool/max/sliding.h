// The strategy for windows whose halo would make another's workspace a copy of the input, or that overlap so much
// that scanning each would take far longer. It gives the same bits as the others.
#pragma once

#include "backends/cpu/pool/max/search.h"

namespace tilewright::cpu {

Verdict consider_sliding(const MaxPoolProblem& problem, const Target& target);
Verdict consider_sliding(const MaxPoolGradProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_sliding(const MaxPoolProblem& problem, const Target& target);
std::unique_ptr<Kernel> build_sliding(const MaxPoolGradProblem& problem, const Target& target);

}  // namespace tilewright::cpu
