#include "ops/activation.h"

#include "api/make_plan.h"

namespace tilewright {

Plan plan_activate(const TensorDesc& x, const ActivateOptions& options, const PlanOptions& how) {
  return make_plan(ops::activate, how, x, options.activation);
}

void activate(const TensorView& x, const TensorView& y, const ActivateOptions& options, const RunContext& context) {
  plan_activate(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

}  // namespace tilewright
