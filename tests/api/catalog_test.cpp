#include <array>

#include "support/samples.h"

namespace tilewright::testing {
namespace {

Plan planned(std::string_view op, const std::vector<OptionValue>& values) {
  const std::array inputs{TensorDesc(DType::f16, {2, 3})};
  return find_operator(op).plan(inputs, values);
}

TEST(Catalog, PassesOptionsAndFillsInDefaults) {
  EXPECT_EQ(planned("transpose", {}).outputs()[0], TensorDesc(DType::f16, {3, 2}));
  EXPECT_EQ(planned("softmax", {std::monostate(), DType::f32}).outputs()[0], TensorDesc(DType::f32, {2, 3}));
  EXPECT_EQ(planned("to_packed", {"FRACTAL_NZ", std::int64_t{4}}).outputs()[0].shape, (Dims{1, 1, 16, 4}));
}

TEST(Catalog, AnOptionalInputIsAnOption) {
  const TensorDesc bias(DType::f32, {3});
  EXPECT_EQ(planned("group_norm", {std::int64_t{3}}).inputs().size(), 1U);
  EXPECT_EQ(planned("group_norm", {std::int64_t{3}, {}, bias}).inputs().back(), bias);
  EXPECT_TRUE(fails_with([] { planned("lp_norm", {Scalar(std::complex(1.0, 1.0))}); }, {"p is 1", "real number"}));
}

TEST(Catalog, PassesAConvolutionsOptionsInOrder) {
  const std::array inputs{TensorDesc(DType::f32, {1, 5, 4}), TensorDesc(DType::f32, {4, 3, 3})};
  const TensorDesc bias(DType::f32, {6});
  const std::vector<OptionValue> values{bias,   Dims{3},   Padding(1), Dims{2},        Dims{2}, std::int64_t{2},
                                        "silu", Scalar(2), "hf32",     "channels_last"};
  EXPECT_EQ(find_operator("conv_transpose").plan(inputs, values).outputs()[0].shape, (Dims{1, 17, 6}));
  EXPECT_EQ(find_operator("conv_transpose")
                .plan(std::array{TensorDesc(DType::f32, {1, 4, 5}), inputs[1]}, {})
                .outputs()[0]
                .shape,
            (Dims{1, 3, 7}));
}

TEST(Catalog, OutputsAreAnOption) {
  const TensorDesc cells(DType::i8, {1, 1, 2});
  const std::vector<Output> two{{DType::u8}, {DType::f16}};
  const std::vector<OptionValue> values{{}, {}, {}, {}, {}, {}, two};
  const Plan plan = find_operator("quantized_conv_transpose").plan(std::array{cells, cells}, values);
  EXPECT_EQ(plan.outputs().back(), TensorDesc(DType::f16, {1, 1, 3}));
  EXPECT_TRUE(fails_with([&] { planned("quantize", {two}); }, {"quantize", "output has 2 entries"}));
  EXPECT_TRUE(fails_with([] { planned("quantize", {DType::i8}); }, {"output is a dtype", "a list of Outputs"}));
}

TEST(Catalog, PlansForEveryNamedTargetWhetherOrNotItRunsHere) {
  for (const std::string_view name : target_names()) {
    const PlanOptions how{.target = named_target(name)};
    if (how.target->ascend || how.target->cuda)
      continue;  // Those refuse some of this, and have tests of their own.
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
      const TensorDesc x(dtype, {4, 64, 40});
      const auto explains = [&](std::string_view op, std::vector<TensorDesc> in, std::vector<OptionValue> values) {
        EXPECT_FALSE(find_operator(op).plan(in, values, how).explanation().tiling.empty()) << op << " for " << name;
      };
      explains("cast", {x}, {DType::f8_e4m3fn});
      explains("softmax", {x}, {});
      explains("pad_grad", {x}, {Margins{{1, 1}, {1, 1}, {1, 1}}, "edge"});
      explains("max_pool", {x}, {Dims{3}});
      explains("group_norm", {x}, {std::int64_t{2}});
      explains("lp_norm", {x}, {});
      explains("conv", {x, x}, {});
      explains("rfftn", {x}, {Dims{1009}});
      explains("conv_weight_grad", {x, x}, {Dims{64, 64, 1}});
    }
  }
}

TEST(Catalog, CallsThatMeanTheSameShareAPlan) {
  const auto same = [](const Plan& a, const Plan& b) { return &a.explanation() == &b.explanation(); };
  const TensorDesc x(DType::f32, {2, 4, 9, 9});
  const TensorDesc weight(DType::f32, {4, 4, 3, 3});
  const Plan conv = plan_conv(x, weight, {}, {.stride = {2}, .padding = 1});
  EXPECT_TRUE(same(conv, plan_conv(x, weight, {}, {.stride = {2, 2}, .padding = {1, 1}, .dilation = {1, 1}})));
  EXPECT_FALSE(same(conv, plan_conv(x, weight, {}, {.stride = {2}, .padding = {1, 0}})));
  EXPECT_TRUE(same(plan_max_pool(x, {.kernel = {2}}), plan_max_pool(x, {.kernel = {2, 2}, .stride = {2, 2}})));
  EXPECT_TRUE(same(plan_softmax(x), plan_softmax(x, {3, DType::f32})));
  EXPECT_TRUE(same(plan_sum(x, {{1, 3}}), plan_sum(x, {{-1, 1}})));
  EXPECT_TRUE(same(plan_sum(x), plan_sum(x, {{0, 1, 2, 3}})));
  EXPECT_FALSE(same(plan_transpose(x, {{0, 1, 3, 2}}), plan_transpose(x, {{0, 1, 2, 3}})));
  // A wrong spelling does not become a right one.
  EXPECT_TRUE(fails_with([&] { plan_conv(x, weight, {}, {.stride = {2, 2, 2}, .padding = 1}); }, {"stride"}));
}

TEST(Catalog, InfersWhatAPlanWouldGive) {
  for (const Operator& op : operators()) {
    const SampleCall call = sample_call(op, 2);
    EXPECT_TRUE(std::ranges::equal(op.infer(call.inputs, call.options), sample_plan(op, 2).outputs())) << op.name;
  }
}

TEST(Catalog, AStatedDefaultIsWhatLeavingAnOptionOutGives) {
  for (const Operator& op : operators()) {
    SampleCall call = sample_call(op, 2);
    const Plan plain = op.plan(call.inputs, call.options);
    for (std::size_t i = 0; i < op.options.size(); ++i) {
      if (call.options[i].index() == 0) call.options[i] = op.options[i].default_value;
    }
    EXPECT_EQ(&op.plan(call.inputs, call.options).explanation(), &plain.explanation()) << op.name;
  }
}

TEST(Catalog, ChecksWhatItIsGiven) {
  EXPECT_TRUE(fails_with([] { planned("sofmax", {}); }, {"'sofmax'", "softmax"}));
  EXPECT_TRUE(fails_with([] { planned("cast", {}); }, {"cast", "dtype is left out"}));
  EXPECT_TRUE(fails_with([] { planned("softmax", {"last"}); }, {"axis is a string", "an integer"}));
  EXPECT_TRUE(fails_with([] { planned("softmax", {{}, {}, "none"}); }, {"masked is 'none'"}));
  EXPECT_TRUE(fails_with([] { planned("to_packed", {"NZ"}); }, {"to_packed", "format is 'NZ'"}));
  EXPECT_TRUE(fails_with([] { planned("softmax_grad", {}); }, {"takes 2: y, grad"}));
  EXPECT_TRUE(fails_with([] { planned("transpose", {{}, {}}); }, {"got 2 options"}));
}

}  // namespace
}  // namespace tilewright::testing
