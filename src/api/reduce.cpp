#include "ops/reduce.h"

#include "api/make_plan.h"

namespace tilewright {

// Binding every member makes a new one a compile error here, not a stale plan.

template <>
void PlanKey::add_options(const SumOptions& options) {
  const auto& [axes, keepdims, dtype] = options;
  add_all(axes, keepdims, dtype);
}

template <>
void PlanKey::add_options(const LpNormOptions& options) {
  const auto& [p, axes, keepdims, floor, dtype] = options;
  add_all(p, axes, keepdims, floor, dtype);
}

template <>
void PlanKey::add_options(const LpNormGradOptions& options) {
  const auto& [p, axes] = options;
  add_all(p, axes);
}

Plan plan_sum(const TensorDesc& x, const SumOptions& options, const PlanOptions& how) {
  return make_plan(ops::sum, how, x, options);
}

void sum(const TensorView& x, const TensorView& y, const SumOptions& options, const RunContext& context) {
  plan_sum(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_lp_norm(const TensorDesc& x, const LpNormOptions& options, const PlanOptions& how) {
  return make_plan(ops::lp_norm, how, x, options);
}

void lp_norm(const TensorView& x, const TensorView& y, const LpNormOptions& options, const RunContext& context) {
  plan_lp_norm(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_lp_norm_grad(const TensorDesc& x, const TensorDesc& norm, const TensorDesc& grad,
                       const LpNormGradOptions& options, const PlanOptions& how) {
  return make_plan(ops::lp_norm_grad, how, x, norm, grad, options);
}

void lp_norm_grad(const TensorView& x, const TensorView& norm, const TensorView& grad, const TensorView& dx,
                  const LpNormGradOptions& options, const RunContext& context) {
  plan_lp_norm_grad(x.desc(), norm.desc(), grad.desc(), options, one_shot(dx, context))
      .run({x, norm, grad}, {dx}, context);
}

}  // namespace tilewright
