#include "ops/reduce.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

template <class O>
constexpr Option<O> kP = option<&O::p>("p", "The norm's exponent: any number, inf or -inf");
template <class O>
constexpr Option<O> kAxes = option<&O::axes>("axes", "The axes to reduce (default: all)").spelt(Spelling::axis_set);
template <class O>
constexpr Option<O> kKeepDims = option<&O::keepdims>("keepdims", "Keep the reduced axes, with length 1");

constexpr OpDef<SumOptions> statistic(std::string_view name, std::string_view summary,
                                      decltype(OpDef<SumOptions>::describe) describe) {
  return {.name = name,
          .summary = summary,
          .describe = describe,
          .inputs = {"x"},
          .outputs = {"out"},
          .options = {kAxes<SumOptions>, kKeepDims<SumOptions>, kResultType<SumOptions>}};
}

constexpr auto kSum = statistic("sum", "The sum over any axes", described_by<ops::sum>);
constexpr auto kMean = statistic("mean", "The mean over any axes", described_by<ops::mean>);
constexpr auto kAmax = statistic("amax", "The greatest element over any axes", described_by<ops::amax>);
constexpr auto kAmin = statistic("amin", "The least element over any axes", described_by<ops::amin>);

constexpr OpDef<LpNormOptions> kLpNorm{
    .name = "lp_norm",
    .summary = "A vector norm over any axes",
    .describe = described_by<ops::lp_norm>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kP<LpNormOptions>, kAxes<LpNormOptions>, kKeepDims<LpNormOptions>,
                option<&LpNormOptions::floor>("floor", "The least result"), kResultType<LpNormOptions>},
};

constexpr OpDef<LpNormGradOptions> kLpNormGrad{
    .name = "lp_norm_grad",
    .summary = "The gradient of lp_norm, from its input and result",
    .describe = described_by<ops::lp_norm_grad>,
    .inputs = {"x", "norm", "grad"},
    .outputs = {"out"},
    .options = {kP<LpNormGradOptions>, kAxes<LpNormGradOptions>},
};

}  // namespace

Plan plan_sum(const TensorDesc& x, const SumOptions& options, const PlanOptions& how) {
  return plan_op<kSum>({x}, options, how);
}

void sum(const TensorView& x, const TensorView& y, const SumOptions& options, const RunContext& context) {
  run_op<kSum>({x}, {y}, options, context);
}

Plan plan_mean(const TensorDesc& x, const SumOptions& options, const PlanOptions& how) {
  return plan_op<kMean>({x}, options, how);
}

void mean(const TensorView& x, const TensorView& y, const SumOptions& options, const RunContext& context) {
  run_op<kMean>({x}, {y}, options, context);
}

Plan plan_amax(const TensorDesc& x, const SumOptions& options, const PlanOptions& how) {
  return plan_op<kAmax>({x}, options, how);
}

void amax(const TensorView& x, const TensorView& y, const SumOptions& options, const RunContext& context) {
  run_op<kAmax>({x}, {y}, options, context);
}

Plan plan_amin(const TensorDesc& x, const SumOptions& options, const PlanOptions& how) {
  return plan_op<kAmin>({x}, options, how);
}

void amin(const TensorView& x, const TensorView& y, const SumOptions& options, const RunContext& context) {
  run_op<kAmin>({x}, {y}, options, context);
}

Plan plan_lp_norm(const TensorDesc& x, const LpNormOptions& options, const PlanOptions& how) {
  return plan_op<kLpNorm>({x}, options, how);
}

void lp_norm(const TensorView& x, const TensorView& y, const LpNormOptions& options, const RunContext& context) {
  run_op<kLpNorm>({x}, {y}, options, context);
}

Plan plan_lp_norm_grad(const TensorDesc& x, const TensorDesc& norm, const TensorDesc& grad,
                       const LpNormGradOptions& options, const PlanOptions& how) {
  return plan_op<kLpNormGrad>({x, norm, grad}, options, how);
}

void lp_norm_grad(const TensorView& x, const TensorView& norm, const TensorView& grad, const TensorView& dx,
                  const LpNormGradOptions& options, const RunContext& context) {
  run_op<kLpNormGrad>({x, norm, grad}, {dx}, options, context);
}

namespace families {
std::vector<Operator> reduce() { return catalog_entries<kSum, kMean, kAmax, kAmin, kLpNorm, kLpNormGrad>(); }
}  // namespace families

}  // namespace tilewright
