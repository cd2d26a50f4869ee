#include "ops/group_norm.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

template <class O>
constexpr Option<O> kGroups = option<&O::groups>("groups", "How many groups the channels make").required();

constexpr OpDef<GroupNormOptions> kGroupNorm{
    .name = "group_norm",
    .summary = "Normalise groups of channels",
    .describe = described_by<ops::group_norm>,
    .inputs = {"x"},
    .outputs = {"out", "mean", "rstd"},
    .options = {kGroups<GroupNormOptions>, kChannelWeight, kChannelBias,
                option<&GroupNormOptions::eps>("eps", "What is added to the variance"),
                kActivation<GroupNormOptions>, kSlope<GroupNormOptions>, kLayout<GroupNormOptions>,
                option<&GroupNormOptions::return_stats>("return_stats",
                                                        "Give the mean and rstd as further results")},
};

constexpr OpDef<GroupNormGradOptions> kGroupNormGrad{
    .name = "group_norm_grad",
    .summary = "The gradients of group_norm, from its input and statistics",
    .describe = described_by<ops::group_norm_grad>,
    .inputs = {"x", "grad", "mean", "rstd"},
    .outputs = {"dx", "dweight", "dbias"},
    .options = {kGroups<GroupNormGradOptions>, kChannelWeight, kChannelBias, kActivation<GroupNormGradOptions>,
                kSlope<GroupNormGradOptions>, kLayout<GroupNormGradOptions>},
};

}  // namespace

Plan plan_group_norm(const TensorDesc& x, const OptionalDesc& weight, const OptionalDesc& bias,
                     const GroupNormOptions& options, const PlanOptions& how) {
  return plan_op<kGroupNorm>({x, weight, bias}, options, how);
}

void group_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const GroupNormOptions& options, const RunContext& context) {
  if (options.return_stats) fail("group_norm", "return_stats is true, but there are no tensors for the statistics");
  run_op<kGroupNorm>({x, weight, bias}, {y}, options, context);
}

void group_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const TensorView& mean, const TensorView& rstd, const GroupNormOptions& options,
                const RunContext& context) {
  GroupNormOptions all = options;
  all.return_stats = true;
  run_op<kGroupNorm>({x, weight, bias}, {y, mean, rstd}, all, context);
}

Plan plan_group_norm_grad(const TensorDesc& x, const TensorDesc& grad, const TensorDesc& mean,
                          const TensorDesc& rstd, const OptionalDesc& weight, const OptionalDesc& bias,
                          const GroupNormGradOptions& options, const PlanOptions& how) {
  return plan_op<kGroupNormGrad>({x, grad, mean, rstd, weight, bias}, options, how);
}

void group_norm_grad(const TensorView& x, const TensorView& grad, const TensorView& mean, const TensorView& rstd,
                     const OptionalView& weight, const OptionalView& bias, const TensorView& dx,
                     const TensorView& dweight, const TensorView& dbias, const GroupNormGradOptions& options,
                     const RunContext& context) {
  run_op<kGroupNormGrad>({x, grad, mean, rstd, weight, bias}, {dx, dweight, dbias}, options, context);
}

namespace families {
std::vector<Operator> group_norm() { return catalog_entries<kGroupNorm, kGroupNormGrad>(); }
}  // namespace families

}  // namespace tilewright
