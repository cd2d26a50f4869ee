#include "ops/group_norm.h"

#include "api/run_once.h"

namespace tilewright {

// Binding every member makes a new one a compile error here, not a stale plan.

template <>
void PlanKey::add_options(const GroupNormOptions& options) {
  const auto& [groups, eps, activation, layout, return_stats] = options;
  add_all(groups, eps, activation, layout, return_stats);
}

template <>
void PlanKey::add_options(const GroupNormGradOptions& options) {
  const auto& [groups, activation, layout] = options;
  add_all(groups, activation, layout);
}

Plan plan_group_norm(const TensorDesc& x, const std::optional<TensorDesc>& weight,
                     const std::optional<TensorDesc>& bias, const GroupNormOptions& options,
                     const PlanOptions& how) {
  return make_plan(ops::group_norm, how, x, weight, bias, options);
}

void group_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const GroupNormOptions& options, const RunContext& context) {
  if (options.return_stats) fail("group_norm", "return_stats is true, but there are no tensors for the statistics");
  run_once({x}, {&weight, &bias}, {y}, context, [&](const PlanOptions& how) {
    return plan_group_norm(x.desc(), desc_of(weight), desc_of(bias), options, how);
  });
}

void group_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const TensorView& mean, const TensorView& rstd, const GroupNormOptions& options,
                const RunContext& context) {
  GroupNormOptions with_stats = options;
  with_stats.return_stats = true;
  run_once({x}, {&weight, &bias}, {y, mean, rstd}, context, [&](const PlanOptions& how) {
    return plan_group_norm(x.desc(), desc_of(weight), desc_of(bias), with_stats, how);
  });
}

Plan plan_group_norm_grad(const TensorDesc& x, const TensorDesc& grad, const TensorDesc& mean,
                          const TensorDesc& rstd, const std::optional<TensorDesc>& weight,
                          const std::optional<TensorDesc>& bias, const GroupNormGradOptions& options,
                          const PlanOptions& how) {
  return make_plan(ops::group_norm_grad, how, x, grad, mean, rstd, weight, bias, options);
}

void group_norm_grad(const TensorView& x, const TensorView& grad, const TensorView& mean, const TensorView& rstd,
                     const OptionalView& weight, const OptionalView& bias, const TensorView& dx,
                     const TensorView& dweight, const TensorView& dbias, const GroupNormGradOptions& options,
                     const RunContext& context) {
  run_once({x, grad, mean, rstd}, {&weight, &bias}, {dx, dweight, dbias}, context, [&](const PlanOptions& how) {
    return plan_group_norm_grad(x.desc(), grad.desc(), mean.desc(), rstd.desc(), desc_of(weight), desc_of(bias),
                                options, how);
  });
}

}  // namespace tilewright
