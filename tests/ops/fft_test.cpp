#include "support/plans.h"

namespace tilewright::testing {
namespace {

TEST(FftArguments, GiveTheResultsShapeAndType) {
  const TensorDesc real(DType::bf16, {4, 5, 6});
  const TensorDesc complex(DType::c128, {4, 5, 6});
  EXPECT_EQ(plan_fftn(real, {}).outputs()[0], TensorDesc(DType::c64, {4, 5, 6}));
  EXPECT_EQ(plan_rfftn(real, {.axes = {{2, 1}}}).outputs()[0], TensorDesc(DType::c64, {4, 3, 6}));
  EXPECT_EQ(plan_ifftn(complex, {.s = {{-1, 9}}}).outputs()[0], TensorDesc(DType::c128, {4, 5, 9}));
  EXPECT_EQ(plan_irfftn(complex, {}).outputs()[0], TensorDesc(DType::f64, {4, 5, 10}));
  EXPECT_EQ(plan_to_panels(complex, {4}).outputs()[0], TensorDesc(DType::f64, {4, 2, 2, 5, 4}));
}

TEST(FftArguments, ResultsKeepTheMemoryOrder) {
  EXPECT_EQ(plan_rfftn({DType::f32, {4, 6}, {1, 4}}, {}).outputs()[0], TensorDesc(DType::c64, {4, 4}, {1, 4}));
}

TEST(FftArguments, AreChecked) {
  const TensorDesc x(DType::c64, {4, 1});
  const auto fft = [&](const FftOptions& options) { return [=] { plan_fftn(x, options); }; };
  EXPECT_TRUE(fails_with(fft({.axes = {{0, -2}}}), {"fftn", "(0, -2)", "twice"}));
  EXPECT_TRUE(fails_with(fft({.axes = Dims{2}}), {"axes", "2"}));
  EXPECT_TRUE(fails_with(fft({.s = Dims{0}}), {"axis 1 is 0"}));
  EXPECT_TRUE(fails_with(fft({.s = Dims{std::int64_t{1} << 62}}), {"2^40"}));
  EXPECT_TRUE(fails_with(fft({.s = {{std::int64_t{1} << 40, std::int64_t{1} << 40}}}), {"2^60 bytes"}));
  EXPECT_TRUE(fails_with(fft({.s = {{1, 2, 3}}}), {"at most 2"}));
  EXPECT_TRUE(fails_with(fft({.s = {{1, 2}}, .axes = Dims{0}}), {"s is (1, 2)", "axes (0"}));
  EXPECT_TRUE(fails_with([&] { plan_irfftn(x, {}); }, {"irfftn", "is 0, from the input's 1"}));
  EXPECT_TRUE(fails_with([&] { plan_rfftn(x, {}); }, {"rfftn", "complex64"}));
  EXPECT_TRUE(fails_with([&] { plan_hfftn(x, {.axes = Dims{}}); }, {"at least one"}));
  EXPECT_TRUE(fails_with([] { plan_fftn({DType::i32, {4}}, {}); }, {"int32"}));

  const TensorDesc part(DType::f32, {2, 3});
  EXPECT_TRUE(fails_with([&] { plan_fftn_split(part, {DType::f32, {3, 2}}, {}); }, {"fftn_split", "im"}));
  EXPECT_TRUE(fails_with([&] { plan_fftn_split(part, part, {}, {.output_strides = {{3, 1}, {1, 2}}}); },
                         {"out_im has strides"}));
  EXPECT_TRUE(fails_with([&] { plan_to_panels(x, {0}); }, {"to_panels", "width is 0"}));
  EXPECT_TRUE(fails_with([&] { plan_from_panels(part, {3}); }, {"from_panels", "(2, 3)"}));
  EXPECT_TRUE(fails_with([] { plan_from_panels({DType::f32, {2, 2, 1, 4}}, {4}); }, {"n is 4", "2 panels of 4"}));
}

}  // namespace
}  // namespace tilewright::testing
