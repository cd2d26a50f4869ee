// Chooses a fast convolution's form, and then its tile. The form decides the bits, so it must not depend on the
// number of cores. The tile may.
#pragma once

#include <optional>

#include "backends/cpu/conv/winograd/form.h"

namespace tilewright::cpu {

struct WinogradPlan {
  Form form;
  Design design;
  Extents tile;
};

/// For a problem that consider_winograd() does not refuse.
WinogradPlan plan_winograd(const ConvProblem& problem, const Target& target);

/// The same form with its weights kept, if that pays once they are constant. The bits stay the same.
std::optional<WinogradPlan> plan_keeping(ConvProblem problem, const Form& form, const Target& target);

}  // namespace tilewright::cpu
