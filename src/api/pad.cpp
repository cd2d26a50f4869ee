#include "ops/pad.h"

#include "api/make_plan.h"

namespace tilewright {

Plan plan_pad(const TensorDesc& x, const PadOptions& options, const PlanOptions& how) {
  return make_plan(ops::pad, how, x, options.pads, options.mode, options.value);
}

void pad(const TensorView& x, const TensorView& y, const PadOptions& options, const RunContext& context) {
  plan_pad(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_pad_grad(const TensorDesc& grad, const PadGradOptions& options, const PlanOptions& how) {
  return make_plan(ops::pad_grad, how, grad, options.pads, options.mode);
}

void pad_grad(const TensorView& grad, const TensorView& dx, const PadGradOptions& options,
              const RunContext& context) {
  plan_pad_grad(grad.desc(), options, one_shot(dx, context)).run({grad}, {dx}, context);
}

}  // namespace tilewright
