#pragma once

#include <span>

#include "errors.h"
#include "tilewright/plan.h"

namespace tilewright::python {

/// Runs a plan with one result on plain NumPy arrays that are just what it was made for. Call, which can borrow any
/// array and explain any fault, takes longer over that than a small operator takes to run.
class DirectCall {
 public:
  explicit DirectCall(const Plan& plan);

  /// Returns null, and has done nothing, if any argument needs a Call. `bias` may be null, or else is the plan's
  /// second input, which `inputs` then lacks.
  nb::object operator()(const Plan& plan, std::span<PyObject* const> inputs, nb::handle bias, nb::handle out) const;

 private:
  bool can_allocate_;
  bool releases_gil_;
};

}  // namespace tilewright::python
