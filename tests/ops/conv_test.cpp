#include <array>
#include <limits>

#include "support/plans.h"

namespace tilewright::testing {
namespace {

constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
const TensorDesc kImages(DType::f32, {2, 4, 5, 6});
const TensorDesc kWeight(DType::f32, {4, 4, 3, 3});

Dims shape_of(const Plan& plan) { return plan.outputs()[0].shape; }

Plan transposed(const ConvTransposeOptions& options) { return plan_conv_transpose(kImages, kWeight, {}, options); }

Plan quantized(const QuantizedConvTransposeOptions& options, DType dtype = DType::i8) {
  return plan_quantized_conv_transpose({dtype, kImages.shape}, {DType::i8, kWeight.shape}, {}, options);
}

TEST(ConvArguments, Shapes) {
  EXPECT_EQ(shape_of(plan_conv(kImages, {DType::f32, {6, 2, 3, 1}}, {}, {.groups = 2})), (Dims{2, 6, 3, 6}));
  EXPECT_EQ(shape_of(plan_conv(kImages, kWeight, {}, {.stride = {2}, .padding = Padding::same()})),
            (Dims{2, 4, 3, 3}));
  EXPECT_EQ(shape_of(transposed({.stride = {2}, .padding = 1, .output_padding = {0, 1}, .groups = 2})),
            (Dims{2, 8, 9, 12}));
  EXPECT_EQ(shape_of(transposed({.stride = {2, 5}, .padding = Padding::same()})), (Dims{2, 4, 10, 30}));
  EXPECT_EQ(
      shape_of(plan_conv_transpose(kImages, {DType::f32, {6, 1, 2, 2}}, {}, {.layout = Layout::channels_last})),
      (Dims{2, 5, 6, 1}));
}

TEST(ConvArguments, Tensors) {
  const auto refused = [](const TensorDesc& x, const TensorDesc& weight, const std::optional<TensorDesc>& bias,
                          std::string_view message) {
    EXPECT_TRUE(fails_with([&] { plan_conv(x, weight, bias, {}); }, {"conv: ", message}));
    EXPECT_TRUE(fails_with([&] { plan_conv_transpose(x, weight, bias, {}); }, {"conv_transpose: ", message}));
  };
  refused({DType::f32, {4, 5}}, kWeight, {}, "x has shape (4, 5)");
  refused({DType::f32, {2, 4, 0, 6}}, kWeight, {}, "none may be 0");
  refused({DType::i8, kImages.shape}, kWeight, {}, "x has dtype int8");
  refused(kImages, {DType::f16, kWeight.shape}, {}, "weight has dtype float16");
  refused(kImages, {DType::f32, {4, 4, 3}}, {}, "weight has shape (4, 4, 3)");
  refused(kImages, {DType::f32, {4, 4, 3, 0}}, {}, "positive kernel lengths");
  refused(kImages, {DType::f32, {3, 3, 3, 3}}, {}, "length must be 4");
  refused(kImages, kWeight, TensorDesc(DType::f64, {4}), "bias has dtype float64");
  refused(kImages, kWeight, TensorDesc(DType::f32, {1, 4}), "bias has shape (1, 4)");
  EXPECT_TRUE(
      fails_with([] { plan_conv(kImages, {DType::f32, {4, 4, 6, 1}}, {}, {}); }, {"must fit spatial axis 0"}));
  EXPECT_TRUE(fails_with([] { plan_conv_transpose(kImages, {DType::f32, {4, 4, 4097, 4096}}, {}, {}); },
                         {"2^24 taps"}, ErrorCode::unsupported));
}

TEST(ConvArguments, Options) {
  EXPECT_TRUE(fails_with([] { transposed({.stride = {0}}); }, {"conv_transpose", "stride is (0)"}));
  EXPECT_TRUE(fails_with([] { transposed({.stride = {kHuge}}); }, {"stride is", "1 to 2^60"}));
  EXPECT_TRUE(
      fails_with([] { transposed({.stride = {std::int64_t{1} << 59}}); }, {"stride is", "longer than 2^60"}));
  EXPECT_TRUE(fails_with([] { transposed({.stride = {std::int64_t{1} << 40}}); }, {"2^60 bytes"}));
  EXPECT_TRUE(fails_with([] { transposed({.padding = 4}); }, {"padding is", "the 7 cells of spatial axis 0"}));
  EXPECT_TRUE(fails_with([] { transposed({.stride = {2}, .output_padding = {2}}); }, {"output_padding is (2)"}));
  EXPECT_TRUE(fails_with([] { transposed({.stride = {2}, .padding = Padding::same(), .output_padding = {1}}); },
                         {"0 when padding is 'same'"}));
  EXPECT_TRUE(fails_with([] { transposed({.dilation = {1, 1, 1}}); }, {"dilation is (1, 1, 1)"}));
  EXPECT_TRUE(fails_with([] { transposed({.groups = 0}); }, {"groups is 0"}));
  EXPECT_TRUE(fails_with([] { transposed({.groups = 3}); }, {"groups is 3", "4 channels"}));
}

TEST(ConvArguments, Gradients) {
  const TensorDesc grad(DType::f32, {2, 4, 3, 4});
  EXPECT_EQ(plan_conv_input_grad(grad, kWeight, {kImages.shape}).outputs()[0], kImages);
  EXPECT_EQ(plan_conv_weight_grad(kImages, grad, {kWeight.shape}).outputs()[0], kWeight);
  EXPECT_TRUE(fails_with([&] { plan_conv_input_grad(grad, kWeight, {{2, 4, 5, 7}}); },
                         {"conv_input_grad", "grad has shape", "(2, 4, 3, 5)"}));
  EXPECT_TRUE(fails_with([&] { plan_conv_input_grad(grad, kWeight, {{2, 4, -5, 6}}); }, {"input_shape is"}));
  EXPECT_TRUE(fails_with([&] { plan_conv_weight_grad(kImages, grad, {{4, 4, 2, 3}}); },
                         {"conv_weight_grad", "grad has shape", "(2, 4, 4, 4)"}));
  EXPECT_TRUE(fails_with([&] { plan_conv_weight_grad(kImages, grad, {{4, 4, kHuge, 3}}); }, {"weight_shape is"}));
}

TEST(ConvArguments, Quantized) {
  const auto refused = [](const Output& second, std::string_view message) {
    EXPECT_TRUE(fails_with([&] { quantized({.outputs = {Output{}, second}}); }, {"outputs[1].", message}));
  };
  refused({DType::bf16}, "dtype is bfloat16");
  refused({.scale = {1, 2}}, "scale has 2 entries");
  refused({.scale = {std::numeric_limits<float>::infinity()}}, "must be finite");
  refused({.dtype = DType::i32, .scale = {2}}, "must be 1 for int32");
  refused({.zero_point = {256}}, "-256 to 255");
  refused({.dtype = DType::f32, .zero_point = {1}}, "must be 0 for float32");
  EXPECT_TRUE(fails_with([] { quantized({}); }, {"outputs has 0 entries"}));
  EXPECT_TRUE(fails_with([] { quantized({.outputs = {Output{}}}, DType::i16); }, {"x has dtype int16"}));
  EXPECT_TRUE(fails_with([] { quantized({.outputs = {Output{}}, .x_zero_point = -1}, DType::u8); },
                         {"x_zero_point is -1", "0 to 255"}));
  EXPECT_TRUE(fails_with([] { plan_quantize(kImages, {}); }, {"quantize", "x has dtype float32"}));
}

TEST(ConvArguments, ScaleWords) {
  const auto read = [](std::uint64_t word) { return Output::from_scale_words(DType::i8, std::array{word}); };
  EXPECT_EQ(read(0x00007FA03F000000), (Output{DType::i8, {0.5F}, {-3}}));
  EXPECT_TRUE(fails_with([&] { read(0x000000013F000000); }, {"words[0]", "36..32 must be 0"}));
  EXPECT_TRUE(fails_with([&] { read(0x7F800000); }, {"words[0] has the scale inf"}));
  EXPECT_TRUE(fails_with([&] { read(0x00002000); }, {"a normal number or 0"}));
}

TEST(ConvArguments, ConstantWeight) {
  const Tensor weight(kWeight);
  const Tensor x(kImages);
  const Plan constant = transposed({}).with_constant_weight(weight.view());
  Tensor y(constant.outputs()[0]);
  EXPECT_EQ(constant.inputs().size(), 1U);
  EXPECT_TRUE(fails_with([&] { constant.run({x.view(), weight.view()}, {y.view()}); }, {"2 inputs"}));
  EXPECT_TRUE(
      fails_with([&] { transposed({}).with_constant_weight(x.view()); }, {"weight is float32 (2, 4, 5, 6)"}));
  for (const Plan& plan :
       {constant, plan_softmax(kWeight, {}), plan_conv_weight_grad(kImages, kImages, {{4, 4, 1, 1}})}) {
    EXPECT_TRUE(fails_with([&] { plan.with_constant_weight(weight.view()); }, {plan.op(), "a constant weight"}));
  }
}

}  // namespace
}  // namespace tilewright::testing
