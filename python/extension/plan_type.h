// The type tilewright.Plan.
#pragma once

#include "bound_plan.h"

namespace tilewright::python {

nb::object to_python(BoundPlan plan);

void bind_plan(nb::module_& module);

}  // namespace tilewright::python
