#include "ops/packed.h"

#include "api/make_plan.h"

namespace tilewright {

Plan plan_to_packed(const TensorDesc& x, const ToPackedOptions& options, const PlanOptions& how) {
  return make_plan(ops::to_packed, how, x, options.format, options.c0, options.groups);
}

void to_packed(const TensorView& x, const TensorView& y, const ToPackedOptions& options,
               const RunContext& context) {
  plan_to_packed(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_from_packed(const TensorDesc& x, const FromPackedOptions& options, const PlanOptions& how) {
  return make_plan(ops::from_packed, how, x, options.format, options.shape, options.groups);
}

void from_packed(const TensorView& x, const TensorView& y, const FromPackedOptions& options,
                 const RunContext& context) {
  plan_from_packed(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

}  // namespace tilewright
