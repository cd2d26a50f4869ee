#include "ops/conv.h"

#include "api/run_once.h"

namespace tilewright {

// Binding every member makes a new one a compile error here, not a stale plan.

template <>
void PlanKey::add_options(const ConvOptions& options) {
  const auto& [stride, padding, dilation, groups, activation, precision, layout] = options;
  add_all(stride, padding, dilation, groups, activation, precision, layout);
}

template <>
void PlanKey::add_options(const ConvTransposeOptions& options) {
  const auto& [stride, padding, output_padding, dilation, groups, activation, precision, layout] = options;
  add_all(stride, padding, output_padding, dilation, groups, activation, precision, layout);
}

template <>
void PlanKey::add_options(const ConvInputGradOptions& options) {
  const auto& [input_shape, stride, padding, dilation, groups, precision, layout] = options;
  add_all(input_shape, stride, padding, dilation, groups, precision, layout);
}

template <>
void PlanKey::add_options(const ConvWeightGradOptions& options) {
  const auto& [weight_shape, stride, padding, dilation, groups, precision, layout] = options;
  add_all(weight_shape, stride, padding, dilation, groups, precision, layout);
}

template <>
void PlanKey::add_options(const QuantizedConvTransposeOptions& options) {
  const auto& [stride, padding, output_padding, dilation, groups, outputs, x_zero_point, layout] = options;
  add_all(stride, padding, output_padding, dilation, groups, outputs.size(), x_zero_point, layout);
  for (const Output& output : outputs) add(output);
}

namespace {

void quantized_once(const TensorView& x, const TensorView& weight, const OptionalView& bias,
                    std::initializer_list<TensorView> outputs, const QuantizedConvTransposeOptions& options,
                    const RunContext& context) {
  if (options.outputs.size() != outputs.size()) {
    fail("quantized_conv_transpose", "outputs has ", options.outputs.size(), " entries, but must have ",
         outputs.size(), ": one for each tensor to write");
  }
  run_once({x, weight}, {&bias}, outputs, context, [&](const PlanOptions& how) {
    return plan_quantized_conv_transpose(x.desc(), weight.desc(), desc_of(bias), options, how);
  });
}

}  // namespace

Plan plan_conv(const TensorDesc& x, const TensorDesc& weight, const std::optional<TensorDesc>& bias,
               const ConvOptions& options, const PlanOptions& how) {
  return make_plan(ops::conv, how, x, weight, bias, options);
}

void conv(const TensorView& x, const TensorView& weight, const OptionalView& bias, const TensorView& y,
          const ConvOptions& options, const RunContext& context) {
  run_once({x, weight}, {&bias}, {y}, context,
           [&](const PlanOptions& how) { return plan_conv(x.desc(), weight.desc(), desc_of(bias), options, how); });
}

Plan plan_conv_transpose(const TensorDesc& x, const TensorDesc& weight, const std::optional<TensorDesc>& bias,
                         const ConvTransposeOptions& options, const PlanOptions& how) {
  return make_plan(ops::conv_transpose, how, x, weight, bias, options);
}

void conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias, const TensorView& y,
                    const ConvTransposeOptions& options, const RunContext& context) {
  run_once({x, weight}, {&bias}, {y}, context, [&](const PlanOptions& how) {
    return plan_conv_transpose(x.desc(), weight.desc(), desc_of(bias), options, how);
  });
}

Plan plan_conv_input_grad(const TensorDesc& grad, const TensorDesc& weight, const ConvInputGradOptions& options,
                          const PlanOptions& how) {
  return make_plan(ops::conv_input_grad, how, grad, weight, options);
}

void conv_input_grad(const TensorView& grad, const TensorView& weight, const TensorView& dx,
                     const ConvInputGradOptions& options, const RunContext& context) {
  plan_conv_input_grad(grad.desc(), weight.desc(), options, one_shot(dx, context))
      .run({grad, weight}, {dx}, context);
}

Plan plan_conv_weight_grad(const TensorDesc& x, const TensorDesc& grad, const ConvWeightGradOptions& options,
                           const PlanOptions& how) {
  return make_plan(ops::conv_weight_grad, how, x, grad, options);
}

void conv_weight_grad(const TensorView& x, const TensorView& grad, const TensorView& dweight,
                      const ConvWeightGradOptions& options, const RunContext& context) {
  plan_conv_weight_grad(x.desc(), grad.desc(), options, one_shot(dweight, context))
      .run({x, grad}, {dweight}, context);
}

Plan plan_quantized_conv_transpose(const TensorDesc& x, const TensorDesc& weight,
                                   const std::optional<TensorDesc>& bias,
                                   const QuantizedConvTransposeOptions& options, const PlanOptions& how) {
  return make_plan(ops::quantized_conv_transpose, how, x, weight, bias, options);
}

void quantized_conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias,
                              const TensorView& y, const QuantizedConvTransposeOptions& options,
                              const RunContext& context) {
  quantized_once(x, weight, bias, {y}, options, context);
}

void quantized_conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias,
                              const TensorView& y0, const TensorView& y1,
                              const QuantizedConvTransposeOptions& options, const RunContext& context) {
  quantized_once(x, weight, bias, {y0, y1}, options, context);
}

}  // namespace tilewright
