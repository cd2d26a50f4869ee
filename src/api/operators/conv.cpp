#include "ops/conv.h"

#include "api/fused_conv.h"
#include "api/op_def.h"
#include "core/lazy.h"
#include "ops/fused_conv.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 3> kPrecisions{"full", "hf32", "direct"};

template <class O>
constexpr Option<O> kStride = option<&O::stride>("stride", "The step between windows").spelt(Spelling::per_axis);
template <class O>
constexpr Option<O> kOutputPadding =
    option<&O::output_padding>("output_padding", "Cells added at the end of each axis").spelt(Spelling::per_axis);
template <class O>
constexpr Option<O> kGroups = option<&O::groups>("groups", "The groups of a filter");
template <class O>
constexpr Option<O> kPrecision = option<&O::precision>(
    "precision", "hf32 rounds float32 operands, and with direct a result depends on its window alone", kPrecisions);

constexpr OpDef<ConvOptions> kConv{
    .name = "conv",
    .summary = "Convolution",
    .describe = described_by<ops::conv>,
    .inputs = {"x", "weight"},
    .packs_weight = true,
    .outputs = {"out"},
    .options = {kChannelBias, kStride<ConvOptions>, kPadding<ConvOptions>, kDilation<ConvOptions>,
                kGroups<ConvOptions>, kActivation<ConvOptions>, kSlope<ConvOptions>, kPrecision<ConvOptions>,
                kLayout<ConvOptions>, kEpilogue<ConvOptions>},
};

constexpr OpDef<ConvTransposeOptions> kConvTranspose{
    .name = "conv_transpose",
    .summary = "Transposed convolution",
    .describe = described_by<ops::conv_transpose>,
    .inputs = {"x", "weight"},
    .packs_weight = true,
    .outputs = {"out"},
    .options = {kChannelBias, kStride<ConvTransposeOptions>, kPadding<ConvTransposeOptions>,
                kOutputPadding<ConvTransposeOptions>, kDilation<ConvTransposeOptions>,
                kGroups<ConvTransposeOptions>, kActivation<ConvTransposeOptions>, kSlope<ConvTransposeOptions>,
                kPrecision<ConvTransposeOptions>, kLayout<ConvTransposeOptions>, kEpilogue<ConvTransposeOptions>},
};

constexpr OpDef<ConvInputGradOptions> kConvInputGrad{
    .name = "conv_input_grad",
    .summary = "The gradient of conv with respect to its input",
    .describe = described_by<ops::conv_input_grad>,
    .inputs = {"grad", "weight"},
    .packs_weight = true,
    .outputs = {"out"},
    .options = {option<&ConvInputGradOptions::input_shape>("input_shape", "The shape of conv's input").required(),
                kStride<ConvInputGradOptions>, kPadding<ConvInputGradOptions>, kDilation<ConvInputGradOptions>,
                kGroups<ConvInputGradOptions>, kPrecision<ConvInputGradOptions>, kLayout<ConvInputGradOptions>},
};

constexpr OpDef<ConvWeightGradOptions> kConvWeightGrad{
    .name = "conv_weight_grad",
    .summary = "The gradient of conv with respect to its weight",
    .describe = described_by<ops::conv_weight_grad>,
    .inputs = {"x", "grad"},
    .outputs = {"out"},
    .options =
        {option<&ConvWeightGradOptions::weight_shape>("weight_shape", "The shape of conv's weight").required(),
         kStride<ConvWeightGradOptions>, kPadding<ConvWeightGradOptions>, kDilation<ConvWeightGradOptions>,
         kGroups<ConvWeightGradOptions>, kPrecision<ConvWeightGradOptions>, kLayout<ConvWeightGradOptions>},
};

constexpr OpDef<QuantizedConvTransposeOptions> kQuantizedConvTranspose{
    .name = "quantized_conv_transpose",
    .summary = "Transposed convolution of 8-bit integers, with one or two results",
    .describe = described_by<ops::quantized_conv_transpose>,
    .inputs = {"x", "weight"},
    .packs_weight = true,
    .outputs = {"out", "out1"},
    .options = {kChannelBias, kStride<QuantizedConvTransposeOptions>, kPadding<QuantizedConvTransposeOptions>,
                kOutputPadding<QuantizedConvTransposeOptions>, kDilation<QuantizedConvTransposeOptions>,
                kGroups<QuantizedConvTransposeOptions>,
                option<&QuantizedConvTransposeOptions::outputs>("outputs", "How to write each result").required(),
                option<&QuantizedConvTransposeOptions::x_zero_point>("x_zero_point", "What is subtracted from x"),
                kLayout<QuantizedConvTransposeOptions>},
};

constexpr Option<FusedConvOptions> kPrologue = [] {
  Option<FusedConvOptions> made({"prologue", OptionKind::epilogue, "A formula that is applied to x"});
  made.is_member = true;
  made.read = [](FusedConvOptions& options, const OptionValue& value, const OptionSpec& /*spec*/,
                 const OptionPlace& /*place*/) { options.prologue = std::get<Epilogue>(value); };
  made.add_to_key = [](const FusedConvOptions& options, PlanKey& key) {
    detail::add_formula(key, options.prologue);
  };
  return made;
}();

template <auto describe>
constexpr OpDef<FusedConvOptions> fused(std::string_view name) {
  using O = FusedConvOptions;
  return {
      .name = name,
      .summary = "Convolution with the work around it",
      .describe = described_by<describe>,
      .inputs = {"x", "weight"},
      .packs_weight = true,
      .outputs = {"out", "scale", "shift", "gain"},
      .options = {kPrologue, option<&O::pads>("pads", "Cells before and after each axis of x"),
                  option<&O::pad_mode>("pad_mode", "What those cells hold", detail::kPadModes), kChannelBias,
                  kStride<O>, kPadding<O>, kOutputPadding<O>, kDilation<O>, kGroups<O>, kActivation<O>, kSlope<O>,
                  kPrecision<O>, kLayout<O>,
                  option<&O::statistics>("statistics", "The images and groups of a norm of the result"),
                  option<&O::eps>("eps", "What that norm adds to the variance"), kEpilogue<O>},
  };
}

constexpr OpDef<FusedConvOptions> kFusedConv = fused<ops::fused_conv>(kConv.name);
constexpr OpDef<FusedConvOptions> kFusedConvTranspose = fused<ops::fused_conv_transpose>(kConvTranspose.name);

void check_output_count(const QuantizedConvTransposeOptions& options, std::size_t tensors) {
  if (options.outputs.size() != tensors) {
    fail("quantized_conv_transpose", "outputs has ", options.outputs.size(), " entries, but must have ", tensors,
         ": one for each tensor to write");
  }
}

}  // namespace

Plan plan_conv(const TensorDesc& x, const TensorDesc& weight, const OptionalDesc& bias, const ConvOptions& options,
               const PlanOptions& how) {
  return plan_op<kConv>({x, weight, bias}, options, how);
}

void conv(const TensorView& x, const TensorView& weight, const OptionalView& bias, const TensorView& y,
          const ConvOptions& options, const RunContext& context) {
  run_op<kConv>({x, weight, bias}, {y}, options, context);
}

void conv(const TensorView& x, const TensorView& weight, const OptionalView& bias,
          std::span<const TensorView> operands, const TensorView& y, const ConvOptions& options,
          const RunContext& context) {
  run_op<kConv>({x, weight, bias}, {y}, options, context, operands);
}

Plan plan_conv_transpose(const TensorDesc& x, const TensorDesc& weight, const OptionalDesc& bias,
                         const ConvTransposeOptions& options, const PlanOptions& how) {
  return plan_op<kConvTranspose>({x, weight, bias}, options, how);
}

void conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias, const TensorView& y,
                    const ConvTransposeOptions& options, const RunContext& context) {
  run_op<kConvTranspose>({x, weight, bias}, {y}, options, context);
}

void conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias,
                    std::span<const TensorView> operands, const TensorView& y, const ConvTransposeOptions& options,
                    const RunContext& context) {
  run_op<kConvTranspose>({x, weight, bias}, {y}, options, context, operands);
}

Plan plan_conv_input_grad(const TensorDesc& grad, const TensorDesc& weight, const ConvInputGradOptions& options,
                          const PlanOptions& how) {
  return plan_op<kConvInputGrad>({grad, weight}, options, how);
}

void conv_input_grad(const TensorView& grad, const TensorView& weight, const TensorView& dx,
                     const ConvInputGradOptions& options, const RunContext& context) {
  run_op<kConvInputGrad>({grad, weight}, {dx}, options, context);
}

Plan plan_conv_weight_grad(const TensorDesc& x, const TensorDesc& grad, const ConvWeightGradOptions& options,
                           const PlanOptions& how) {
  return plan_op<kConvWeightGrad>({x, grad}, options, how);
}

void conv_weight_grad(const TensorView& x, const TensorView& grad, const TensorView& dweight,
                      const ConvWeightGradOptions& options, const RunContext& context) {
  run_op<kConvWeightGrad>({x, grad}, {dweight}, options, context);
}

Plan plan_quantized_conv_transpose(const TensorDesc& x, const TensorDesc& weight, const OptionalDesc& bias,
                                   const QuantizedConvTransposeOptions& options, const PlanOptions& how) {
  return plan_op<kQuantizedConvTranspose>({x, weight, bias}, options, how);
}

void quantized_conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias,
                              const TensorView& y, const QuantizedConvTransposeOptions& options,
                              const RunContext& context) {
  check_output_count(options, 1);
  run_op<kQuantizedConvTranspose>({x, weight, bias}, {y}, options, context);
}

void quantized_conv_transpose(const TensorView& x, const TensorView& weight, const OptionalView& bias,
                              const TensorView& y0, const TensorView& y1,
                              const QuantizedConvTransposeOptions& options, const RunContext& context) {
  check_output_count(options, 2);
  run_op<kQuantizedConvTranspose>({x, weight, bias}, {y0, y1}, options, context);
}

const Operator& fused_conv_operator(bool transposed) {
  static constinit Lazy<std::vector<Operator>> table;
  return table.get(catalog_entries<kFusedConv, kFusedConvTranspose>)[transposed ? 1 : 0];
}

namespace families {
std::vector<Operator> conv() {
  return catalog_entries<kConv, kConvTranspose, kConvInputGrad, kConvWeightGrad, kQuantizedConvTranspose>();
}
}  // namespace families

}  // namespace tilewright
