#include "ops/cast.h"

#include "api/make_plan.h"
#include "tilewright/cast.h"

namespace tilewright {

Plan plan_cast(const TensorDesc& x, const CastOptions& options, const PlanOptions& how) {
  return make_plan(ops::cast, how, x, options.dtype);
}

void cast(const TensorView& x, const TensorView& y, const CastOptions& options, const RunContext& context) {
  plan_cast(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

}  // namespace tilewright
