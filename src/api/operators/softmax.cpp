#include "ops/softmax.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

Operation<SoftmaxProblem> describe_softmax(ops::OutputStrides strides, const TensorDesc& x,
                                           const SoftmaxOptions& options) {
  return ops::softmax(strides, SoftmaxKind::softmax, x, options.axis, options.dtype, options.masked);
}

Operation<SoftmaxProblem> describe_log(ops::OutputStrides strides, const TensorDesc& x,
                                       const LogSoftmaxOptions& options) {
  return ops::softmax(strides, SoftmaxKind::log_softmax, x, options.axis, options.dtype, Masked::nan);
}

template <SoftmaxKind kind>
Operation<SoftmaxProblem> describe_grad(ops::OutputStrides strides, const TensorDesc& y, const TensorDesc& grad,
                                        const SoftmaxGradOptions& options) {
  return ops::softmax_grad(strides, kind, y, grad, options.axis);
}

constexpr std::array<std::string_view, 2> kMasked{"nan", "zero"};

template <class O>
constexpr Option<O> kAxis = option<&O::axis>("axis", "The axis to normalise along").spelt(Spelling::axis);

constexpr OpDef<SoftmaxOptions> kSoftmax{
    .name = "softmax",
    .summary = "Softmax along an axis",
    .describe = described_by<describe_softmax>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kAxis<SoftmaxOptions>, kResultType<SoftmaxOptions>,
                option<&SoftmaxOptions::masked>("masked", "What a row of only -inf gives", kMasked)},
    .key_prefix = {static_cast<int64_t>(SoftmaxKind::softmax)},
};

constexpr OpDef<LogSoftmaxOptions> kLogSoftmax{
    .name = "log_softmax",
    .summary = "The logarithm of softmax along an axis",
    .describe = described_by<describe_log>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kAxis<LogSoftmaxOptions>, kResultType<LogSoftmaxOptions>},
    .key_prefix = {static_cast<int64_t>(SoftmaxKind::log_softmax)},
    .key_suffix = {static_cast<int64_t>(Masked::nan)},
};

constexpr OpDef<SoftmaxGradOptions> kSoftmaxGrad{
    .name = "softmax_grad",
    .summary = "The gradient of softmax, from its result",
    .describe = described_by<describe_grad<SoftmaxKind::softmax_grad>>,
    .inputs = {"y", "grad"},
    .outputs = {"out"},
    .options = {kAxis<SoftmaxGradOptions>},
    .key_prefix = {static_cast<int64_t>(SoftmaxKind::softmax_grad)},
};

constexpr OpDef<SoftmaxGradOptions> kLogSoftmaxGrad{
    .name = "log_softmax_grad",
    .summary = "The gradient of log_softmax, from its result",
    .describe = described_by<describe_grad<SoftmaxKind::log_softmax_grad>>,
    .inputs = {"y", "grad"},
    .outputs = {"out"},
    .options = {kAxis<SoftmaxGradOptions>},
    .key_prefix = {static_cast<int64_t>(SoftmaxKind::log_softmax_grad)},
};

}  // namespace

Plan plan_softmax(const TensorDesc& x, const SoftmaxOptions& options, const PlanOptions& how) {
  return plan_op<kSoftmax>({x}, options, how);
}

void softmax(const TensorView& x, const TensorView& y, const SoftmaxOptions& options, const RunContext& context) {
  run_op<kSoftmax>({x}, {y}, options, context);
}

Plan plan_log_softmax(const TensorDesc& x, const LogSoftmaxOptions& options, const PlanOptions& how) {
  return plan_op<kLogSoftmax>({x}, options, how);
}

void log_softmax(const TensorView& x, const TensorView& y, const LogSoftmaxOptions& options,
                 const RunContext& context) {
  run_op<kLogSoftmax>({x}, {y}, options, context);
}

Plan plan_softmax_grad(const TensorDesc& y, const TensorDesc& grad, const SoftmaxGradOptions& options,
                       const PlanOptions& how) {
  return plan_op<kSoftmaxGrad>({y, grad}, options, how);
}

void softmax_grad(const TensorView& y, const TensorView& grad, const TensorView& dx,
                  const SoftmaxGradOptions& options, const RunContext& context) {
  run_op<kSoftmaxGrad>({y, grad}, {dx}, options, context);
}

Plan plan_log_softmax_grad(const TensorDesc& y, const TensorDesc& grad, const SoftmaxGradOptions& options,
                           const PlanOptions& how) {
  return plan_op<kLogSoftmaxGrad>({y, grad}, options, how);
}

void log_softmax_grad(const TensorView& y, const TensorView& grad, const TensorView& dx,
                      const SoftmaxGradOptions& options, const RunContext& context) {
  run_op<kLogSoftmaxGrad>({y, grad}, {dx}, options, context);
}

namespace families {
std::vector<Operator> softmax() { return catalog_entries<kSoftmax, kLogSoftmax, kSoftmaxGrad, kLogSoftmaxGrad>(); }
}  // namespace families

}  // namespace tilewright
