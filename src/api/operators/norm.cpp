#include "ops/norm.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

template <class O>
constexpr Option<O> kGroups = option<&O::groups>("groups", "How many groups the channels make").required();

template <class O>
constexpr Option<O> kEps = option<&O::eps>("eps", "What is added to the variance");
template <class O>
constexpr Option<O> kNormalizedShape =
    option<&O::normalized_shape>("normalized_shape", "The last lengths of x, which are normalised together")
        .required();

constexpr OptionalInput kCellWeight{"weight", "Factors of the normalized_shape (default: 1)"};

constexpr OpDef<GroupNormOptions> kGroupNorm{
    .name = "group_norm",
    .summary = "Normalise groups of channels",
    .describe = described_by<ops::group_norm>,
    .inputs = {"x"},
    .outputs = {"out", "mean", "rstd"},
    .options = {kGroups<GroupNormOptions>, kChannelWeight, kChannelBias, kEps<GroupNormOptions>,
                kActivation<GroupNormOptions>, kSlope<GroupNormOptions>, kLayout<GroupNormOptions>,
                option<&GroupNormOptions::return_stats>("return_stats",
                                                        "Give the mean and rstd as further results"),
                kEpilogue<GroupNormOptions>},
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

constexpr OpDef<LayerNormOptions> kLayerNorm{
    .name = "layer_norm",
    .summary = "Normalise the last axes",
    .describe = described_by<ops::layer_norm>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kNormalizedShape<LayerNormOptions>, kCellWeight,
                OptionalInput{"bias", "Addends of the normalized_shape (default: 0)"}, kEps<LayerNormOptions>,
                kActivation<LayerNormOptions>, kSlope<LayerNormOptions>, kEpilogue<LayerNormOptions>},
};

constexpr OpDef<RmsNormOptions> kRmsNorm{
    .name = "rms_norm",
    .summary = "Divide by the root mean square of the last axes",
    .describe = described_by<ops::rms_norm>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kNormalizedShape<RmsNormOptions>, kCellWeight, kEps<RmsNormOptions>, kActivation<RmsNormOptions>,
                kSlope<RmsNormOptions>, kEpilogue<RmsNormOptions>},
};

constexpr OpDef<BatchNormOptions> kBatchNorm{
    .name = "batch_norm",
    .summary = "Normalise each channel, by given statistics or the batch's own",
    .describe = described_by<ops::batch_norm>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {OptionalInput{"mean", "Each channel's mean (default: the batch's)"},
                OptionalInput{"variance", "Each channel's variance (default: the batch's)"}, kChannelWeight,
                kChannelBias, kEps<BatchNormOptions>, kActivation<BatchNormOptions>, kSlope<BatchNormOptions>,
                kLayout<BatchNormOptions>, kEpilogue<BatchNormOptions>},
};

}  // namespace

Plan plan_group_norm(const TensorDesc& x, const OptionalDesc& weight, const OptionalDesc& bias,
                     const GroupNormOptions& options, const PlanOptions& how) {
  return plan_op<kGroupNorm>({x, weight, bias}, options, how);
}

void group_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const GroupNormOptions& options, const RunContext& context) {
  group_norm(x, weight, bias, {}, y, options, context);
}

void group_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias,
                std::span<const TensorView> operands, const TensorView& y, const GroupNormOptions& options,
                const RunContext& context) {
  if (options.return_stats) fail("group_norm", "return_stats is true, but there are no tensors for the statistics");
  run_op<kGroupNorm>({x, weight, bias}, {y}, options, context, operands);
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

Plan plan_layer_norm(const TensorDesc& x, const OptionalDesc& weight, const OptionalDesc& bias,
                     const LayerNormOptions& options, const PlanOptions& how) {
  return plan_op<kLayerNorm>({x, weight, bias}, options, how);
}

void layer_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const LayerNormOptions& options, const RunContext& context) {
  layer_norm(x, weight, bias, {}, y, options, context);
}

void layer_norm(const TensorView& x, const OptionalView& weight, const OptionalView& bias,
                std::span<const TensorView> operands, const TensorView& y, const LayerNormOptions& options,
                const RunContext& context) {
  run_op<kLayerNorm>({x, weight, bias}, {y}, options, context, operands);
}

Plan plan_rms_norm(const TensorDesc& x, const OptionalDesc& weight, const RmsNormOptions& options,
                   const PlanOptions& how) {
  return plan_op<kRmsNorm>({x, weight}, options, how);
}

void rms_norm(const TensorView& x, const OptionalView& weight, const TensorView& y, const RmsNormOptions& options,
              const RunContext& context) {
  rms_norm(x, weight, {}, y, options, context);
}

void rms_norm(const TensorView& x, const OptionalView& weight, std::span<const TensorView> operands,
              const TensorView& y, const RmsNormOptions& options, const RunContext& context) {
  run_op<kRmsNorm>({x, weight}, {y}, options, context, operands);
}

Plan plan_batch_norm(const TensorDesc& x, const OptionalDesc& mean, const OptionalDesc& variance,
                     const OptionalDesc& weight, const OptionalDesc& bias, const BatchNormOptions& options,
                     const PlanOptions& how) {
  return plan_op<kBatchNorm>({x, mean, variance, weight, bias}, options, how);
}

void batch_norm(const TensorView& x, const OptionalView& mean, const OptionalView& variance,
                const OptionalView& weight, const OptionalView& bias, const TensorView& y,
                const BatchNormOptions& options, const RunContext& context) {
  batch_norm(x, mean, variance, weight, bias, {}, y, options, context);
}

void batch_norm(const TensorView& x, const OptionalView& mean, const OptionalView& variance,
                const OptionalView& weight, const OptionalView& bias, std::span<const TensorView> operands,
                const TensorView& y, const BatchNormOptions& options, const RunContext& context) {
  run_op<kBatchNorm>({x, mean, variance, weight, bias}, {y}, options, context, operands);
}

namespace families {
std::vector<Operator> norm() {
  return catalog_entries<kGroupNorm, kGroupNormGrad, kLayerNorm, kRmsNorm, kBatchNorm>();
}
}  // namespace families

}  // namespace tilewright
