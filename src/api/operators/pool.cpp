#include "ops/pool.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 3> kIndexBases{"plane", "image", "batch"};

template <class O>
constexpr Option<O> kIndexBase = option<&O::index_base>("index_base", "What indices count within", kIndexBases);

constexpr OpDef<MaxPoolOptions> kMaxPool{
    .name = "max_pool",
    .summary = "The largest cell of each window",
    .describe = described_by<ops::max_pool>,
    .inputs = {"x"},
    .outputs = {"out", "indices"},
    .options = {kPoolKernel<MaxPoolOptions>, kPoolStride<MaxPoolOptions>, kPadding<MaxPoolOptions>,
                kDilation<MaxPoolOptions>, kCeilMode<MaxPoolOptions>, kLayout<MaxPoolOptions>,
                option<&MaxPoolOptions::return_indices>("return_indices",
                                                        "Give the winners' indices as a second result"),
                option<&MaxPoolOptions::index_dtype>("index_dtype", "int64 or int32"), kIndexBase<MaxPoolOptions>},
};

constexpr OpDef<MaxPoolGradOptions> kMaxPoolGrad{
    .name = "max_pool_grad",
    .summary = "The gradient of max_pool, from its input",
    .describe = described_by<ops::max_pool_grad>,
    .inputs = {"x", "grad"},
    .outputs = {"out"},
    .options = {kPoolKernel<MaxPoolGradOptions>, kPoolStride<MaxPoolGradOptions>, kPadding<MaxPoolGradOptions>,
                kDilation<MaxPoolGradOptions>, kCeilMode<MaxPoolGradOptions>, kLayout<MaxPoolGradOptions>},
};

constexpr OpDef<MaxPoolGradWithArgmaxOptions> kMaxPoolGradWithArgmax{
    .name = "max_pool_grad_with_argmax",
    .summary = "The gradient of max_pool, from its indices",
    .describe = described_by<ops::max_pool_grad_with_argmax>,
    .inputs = {"grad", "indices"},
    .outputs = {"out"},
    .options = {option<&MaxPoolGradWithArgmaxOptions::input_shape>("input_shape", "The shape of max_pool's input")
                    .required(),
                kPoolKernel<MaxPoolGradWithArgmaxOptions>, kPoolStride<MaxPoolGradWithArgmaxOptions>,
                kPadding<MaxPoolGradWithArgmaxOptions>, kDilation<MaxPoolGradWithArgmaxOptions>,
                kCeilMode<MaxPoolGradWithArgmaxOptions>, kLayout<MaxPoolGradWithArgmaxOptions>,
                kIndexBase<MaxPoolGradWithArgmaxOptions>},
};

constexpr OpDef<AvgPoolOptions> kAvgPool{
    .name = "avg_pool",
    .summary = "The mean of each window",
    .describe = described_by<ops::avg_pool>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kPoolKernel<AvgPoolOptions>, kPoolStride<AvgPoolOptions>, kPadding<AvgPoolOptions>,
                kCeilMode<AvgPoolOptions>,
                option<&AvgPoolOptions::count_include_pad>("count_include_pad", "Count padding in the divisor"),
                option<&AvgPoolOptions::divisor_override>("divisor_override",
                                                          "Divides each sum (default: the window's count)"),
                kLayout<AvgPoolOptions>},
};

constexpr OpDef<AdaptiveAvgPoolOptions> kAdaptiveAvgPool{
    .name = "adaptive_avg_pool",
    .summary = "The means of windows that give the result a size",
    .describe = described_by<ops::adaptive_avg_pool>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&AdaptiveAvgPoolOptions::size>("size", "The result's length, or one per spatial axis")
                    .required()
                    .spelt(Spelling::per_axis),
                kLayout<AdaptiveAvgPoolOptions>},
};

}  // namespace

Plan plan_max_pool(const TensorDesc& x, const MaxPoolOptions& options, const PlanOptions& how) {
  return plan_op<kMaxPool>({x}, options, how);
}

void max_pool(const TensorView& x, const TensorView& y, const MaxPoolOptions& options, const RunContext& context) {
  if (options.return_indices) fail("max_pool", "return_indices is true, but there is no tensor for the indices");
  run_op<kMaxPool>({x}, {y}, options, context);
}

void max_pool(const TensorView& x, const TensorView& y, const TensorView& indices, const MaxPoolOptions& options,
              const RunContext& context) {
  MaxPoolOptions all = options;
  all.return_indices = true;
  all.index_dtype = indices.desc().dtype;
  run_op<kMaxPool>({x}, {y, indices}, all, context);
}

Plan plan_max_pool_grad(const TensorDesc& x, const TensorDesc& grad, const MaxPoolGradOptions& options,
                        const PlanOptions& how) {
  return plan_op<kMaxPoolGrad>({x, grad}, options, how);
}

void max_pool_grad(const TensorView& x, const TensorView& grad, const TensorView& dx,
                   const MaxPoolGradOptions& options, const RunContext& context) {
  run_op<kMaxPoolGrad>({x, grad}, {dx}, options, context);
}

Plan plan_max_pool_grad_with_argmax(const TensorDesc& grad, const TensorDesc& indices,
                                    const MaxPoolGradWithArgmaxOptions& options, const PlanOptions& how) {
  return plan_op<kMaxPoolGradWithArgmax>({grad, indices}, options, how);
}

void max_pool_grad_with_argmax(const TensorView& grad, const TensorView& indices, const TensorView& dx,
                               const MaxPoolGradWithArgmaxOptions& options, const RunContext& context) {
  run_op<kMaxPoolGradWithArgmax>({grad, indices}, {dx}, options, context);
}

Plan plan_avg_pool(const TensorDesc& x, const AvgPoolOptions& options, const PlanOptions& how) {
  return plan_op<kAvgPool>({x}, options, how);
}

void avg_pool(const TensorView& x, const TensorView& y, const AvgPoolOptions& options, const RunContext& context) {
  run_op<kAvgPool>({x}, {y}, options, context);
}

Plan plan_adaptive_avg_pool(const TensorDesc& x, const AdaptiveAvgPoolOptions& options, const PlanOptions& how) {
  return plan_op<kAdaptiveAvgPool>({x}, options, how);
}

void adaptive_avg_pool(const TensorView& x, const TensorView& y, const AdaptiveAvgPoolOptions& options,
                       const RunContext& context) {
  run_op<kAdaptiveAvgPool>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> pool() {
  return catalog_entries<kMaxPool, kMaxPoolGrad, kMaxPoolGradWithArgmax, kAvgPool, kAdaptiveAvgPool>();
}
}  // namespace families

}  // namespace tilewright
