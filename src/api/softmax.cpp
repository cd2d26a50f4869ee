#include "ops/softmax.h"

#include "api/make_plan.h"

namespace tilewright {

Plan plan_softmax(const TensorDesc& x, const SoftmaxOptions& options, const PlanOptions& how) {
  return make_plan(ops::softmax, how, SoftmaxKind::softmax, x, options.axis, options.dtype, options.masked);
}

void softmax(const TensorView& x, const TensorView& y, const SoftmaxOptions& options, const RunContext& context) {
  plan_softmax(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_log_softmax(const TensorDesc& x, const LogSoftmaxOptions& options, const PlanOptions& how) {
  return make_plan(ops::softmax, how, SoftmaxKind::log_softmax, x, options.axis, options.dtype, Masked::nan);
}

void log_softmax(const TensorView& x, const TensorView& y, const LogSoftmaxOptions& options,
                 const RunContext& context) {
  plan_log_softmax(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_softmax_grad(const TensorDesc& y, const TensorDesc& grad, const SoftmaxGradOptions& options,
                       const PlanOptions& how) {
  return make_plan(ops::softmax_grad, how, SoftmaxKind::softmax_grad, y, grad, options.axis);
}

void softmax_grad(const TensorView& y, const TensorView& grad, const TensorView& dx,
                  const SoftmaxGradOptions& options, const RunContext& context) {
  plan_softmax_grad(y.desc(), grad.desc(), options, one_shot(dx, context)).run({y, grad}, {dx}, context);
}

Plan plan_log_softmax_grad(const TensorDesc& y, const TensorDesc& grad, const SoftmaxGradOptions& options,
                           const PlanOptions& how) {
  return make_plan(ops::softmax_grad, how, SoftmaxKind::log_softmax_grad, y, grad, options.axis);
}

void log_softmax_grad(const TensorView& y, const TensorView& grad, const TensorView& dx,
                      const SoftmaxGradOptions& options, const RunContext& context) {
  plan_log_softmax_grad(y.desc(), grad.desc(), options, one_shot(dx, context)).run({y, grad}, {dx}, context);
}

}  // namespace tilewright
