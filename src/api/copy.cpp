#include "ops/copy.h"

#include "api/make_plan.h"
#include "tilewright/broadcast.h"
#include "tilewright/transpose.h"

namespace tilewright {

Plan plan_copy(const TensorDesc& x, const PlanOptions& how) { return make_plan(ops::copy, how, x); }

void copy(const TensorView& x, const TensorView& y, const RunContext& context) {
  plan_copy(x.desc(), one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_transpose(const TensorDesc& x, const TransposeOptions& options, const PlanOptions& how) {
  return make_plan(ops::transpose, how, x, options.perm);
}

void transpose(const TensorView& x, const TensorView& y, const TransposeOptions& options,
               const RunContext& context) {
  plan_transpose(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_broadcast_to(const TensorDesc& x, const BroadcastOptions& options, const PlanOptions& how) {
  return make_plan(ops::broadcast_to, how, x, options.shape);
}

void broadcast_to(const TensorView& x, const TensorView& y, const BroadcastOptions& options,
                  const RunContext& context) {
  plan_broadcast_to(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_expand(const TensorDesc& x, const BroadcastOptions& options, const PlanOptions& how) {
  return make_plan(ops::expand, how, x, options.shape);
}

void expand(const TensorView& x, const TensorView& y, const BroadcastOptions& options, const RunContext& context) {
  plan_expand(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

}  // namespace tilewright
