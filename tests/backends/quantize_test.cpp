#include "support/calls.h"

namespace tilewright::testing {
namespace {

CPU_AND_CUDA_TEST(Quantize, EveryStrategyEqualsTheReference) {
  StrategySweep sweep;
  for_random_cases(150, [&](Random& random) {
    const Dims shape = random.shape(random.between(0, 4), 6000);
    const Layout layout = random.pick({Layout::channels_first, Layout::channels_last});
    const std::size_t axis = layout == Layout::channels_last ? shape.size() - 1 : 1;
    const QuantizeOptions options{random_output(random, axis < shape.size() ? shape[axis] : 1), layout};
    OperatorCall call(
        [=](OperatorCall::Descs in, const PlanOptions& how) { return plan_quantize(in[0], options, how); });
    const TensorDesc x(DType::i32, shape, random_strides(random, shape, Role::input));
    const auto most = random.pick<std::int64_t>({1000, 100'000, 2'147'483'647});
    call.with(x, integer_values(random, x.elements(), -most - 1, most), random.between(0, 3))
        .scatter_outputs(random);
    const OperatorCall::Results expected = call.results(call.plan({.backend = Backend::reference}));
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) { EXPECT_EQ(results, expected); });
  });
}

Values quantized(const Values& sums, const Output& output) {
  const Tensor x(DType::i32, {std::ssize(sums)}, sums);
  Tensor y({output.dtype, x.desc().shape});
  quantize(x.view(), y.view(), {output});
  return y.values();
}

TEST(CpuQuantize, RoundsAndClampsBeforeTheZeroPoint) {
  EXPECT_EQ(quantized({1, 3, -1, 1000}, {DType::i8, {0.5}, {1}}), (Values{1, 3, 1, 127}));
  EXPECT_EQ(quantized({1000, -1000}, {DType::i8, {1}, {-200}}), (Values{55, -128}));
  EXPECT_EQ(quantized({-1000, 4}, {DType::u8, {-1}, {10}, true}), (Values{10, 6}));
  EXPECT_EQ(quantized({100'000, -100'000}, {DType::f16}), (Values{65504, -65504}));
}

TEST(Quantize, ReadsScaleWords) {
  const std::array<std::uint64_t, 2> words{0x00007FA03F000000, 0x00005FE0BF801FFF};
  EXPECT_EQ(Output::from_scale_words(DType::i8, words, true), (Output{DType::i8, {0.5, -1}, {-3, 255}, true}));
  EXPECT_EQ(Output::from_scale_words(DType::f16, words), (Output{DType::f16, {0.5, -1}, {0, 0}}));
  const auto read = [](std::uint64_t word) { return [=] { Output::from_scale_words(DType::i8, {&word, 1}); }; };
  EXPECT_TRUE(fails_with(read(0x7F800000), {"words[0]", "inf"}));
  EXPECT_TRUE(fails_with(read(0x00002000), {"words[0]", "normal"}));
  EXPECT_TRUE(fails_with(read(0x13F800000), {"words[0]", "36..32"}));
}

}  // namespace
}  // namespace tilewright::testing
