// Every strategy's bias, activation and epilogue, whether it applies them in registers or to a finished tile.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

using Descs = OperatorCall::Descs;

/// The inputs are x, the weight, perhaps a bias, and the epilogue's operands.
OperatorCall::PlanFor fused_planner(bool is_forward, const Shapes& shapes, bool has_bias, const Expr& expr) {
  return [=](Descs in, const PlanOptions& how) {
    const auto bias = has_bias ? std::optional(in[2]) : std::nullopt;
    const Descs operands = in.subspan(has_bias ? 3 : 2);
    Shapes fused = shapes;
    fused.options.epilogue = {expr, {operands.begin(), operands.end()}};
    return is_forward ? plan_conv(in[0], in[1], bias, fused.options, how)
                      : plan_conv_transpose(in[0], in[1], bias, fused.transposed(), how);
  };
}

/// One or three taps along each of two axes, without a stride, as in a residual block. These reach `pointwise`,
/// `in_place` and `winograd`, which random shapes seldom do.
Shapes block_shapes(Random& random) {
  const auto kernel = random.pick<std::int64_t>({1, 1, 3});
  const auto ins = random.pick<std::int64_t>({2, 17, kernel == 1 ? 260 : 30});
  const std::int64_t outs = random.between(1, ins > 17 ? 20 : 80);
  const auto groups = random.pick<std::int64_t>({1, 1, 2});
  const bool is_planar = random.one_in(2);
  const Dims sides{random.between(1, 2), random.between(1, 5), random.between(2, 30)};
  const auto data = [&](std::int64_t channels) {
    return is_planar ? Dims{sides[0], groups * channels, sides[1], sides[2]}
                     : Dims{sides[0], sides[1], sides[2], groups * channels};
  };
  return {data(ins),
          data(outs),
          {groups * outs, ins, kernel, kernel},
          {.padding = kernel / 2,
           .groups = groups,
           .layout = is_planar ? Layout::channels_first : Layout::channels_last},
          {0}};
}

/// A shape that broadcasts to this one.
Dims broadcast_shape(Random& random, const Dims& shape) {
  Dims some;
  for (const std::int64_t length : std::span(shape).subspan(random.between(0, std::ssize(shape))))
    some.push_back(random.one_in(3) ? 1 : length);
  return some;
}

OperatorCall random_fused_call(Random& random) {
  const bool is_block = !random.one_in(3);
  Shapes shapes = is_block ? block_shapes(random) : random_shapes(random);
  const bool is_forward = !random.one_in(3);
  const bool has_bias = !random.one_in(4);
  const DType dtype = random.one_in(4) ? random_float(random) : DType::f32;
  if (random.one_in(3)) {
    const auto& names = kActivationNames;
    shapes.options.activation = parse_activation(names[random.between(0, std::ssize(names) - 1)]);
  }
  const Expr y = Expr::operand(0);
  const Expr a = Expr::operand(1);
  const Expr b = Expr::operand(2);
  const Expr expr = random.pick({y, y.leaky_relu(0.25), y.clamp(-1, 2), y + a, (y + a).relu(),
                                 (a + y).leaky_relu(0.1), (y + a).relu6(), y * a.tanh() + b, (y - b).maximum(a)});

  OperatorCall call(fused_planner(is_forward, shapes, has_bias, expr));
  const auto add = [&](DType type, const Dims& shape, bool is_dense) {
    const TensorDesc desc = is_dense ? TensorDesc(type, shape) : random_desc(random, type, shape);
    call.with(desc, normal_values(random, desc.elements()), random.between(0, 3));
  };
  const Dims& result = is_forward ? shapes.windows : shapes.cells;
  add(dtype, is_forward ? shapes.cells : shapes.windows, is_block);
  add(dtype, shapes.weight, random.one_in(2));
  if (has_bias) add(random.pick({dtype, DType::f32}), {shapes.channels_of(result)}, !random.one_in(4));
  for (std::size_t operand = 1; operand < expr.operands(); ++operand) {
    const bool is_residual = !random.one_in(3);
    add(is_residual ? dtype : random.pick({DType::f16, DType::f32}),
        is_residual ? result : broadcast_shape(random, result), is_residual);
  }
  if (random.one_in(4)) call.scatter_outputs(random);
  return call;
}

TEST(CpuConv, EveryStrategyAppliesTheEpilogue) {
  StrategySweep sweep;
  for_random_cases(250, [&](Random& random) {
    const OperatorCall call = random_fused_call(random);
    const Values exact = call.exact()[0];
    // A bounded function hides the size of the sums, and so of their errors.
    const double terms =
        static_cast<double>(call.input(1).desc().elements()) /
        static_cast<double>(std::min(call.input(1).desc().shape[0], call.input(1).desc().shape[1]));
    const double scale = std::max({largest_magnitude(exact), std::sqrt(terms), 1.0});
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      expect_accurate(results[0], exact, 5 * scale, plan.outputs()[0].dtype);
    });
  });
}

TEST(CpuConv, TheEpilogueGivesTheSameBitsOnAnyThreads) {
  for_random_cases(40, [&](Random& random) {
    const OperatorCall call = random_fused_call(random);
    const Plan plan = call.plan({.output_strides = call.output_strides()});
    for (const Explanation::Candidate& candidate : plan.explanation().candidates) {
      if (candidate.applies) call.expect_same_bits_on_any_threads(candidate.name);
    }
  });
}

TEST(CpuConv, AConstantWeightLeavesTheBiasAndTheOperandsInOrder) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(30, [&](Random& random) {
    const OperatorCall call = random_fused_call(random);
    call.sweep(sweep, [&](const OperatorCall::Results& expected, const Plan& plan) {
      const Plan holding = plan.with_constant_weight(call.input(1).view());
      std::vector<TensorView> inputs{call.input(0).view()};
      for (std::size_t i = 2; i < plan.inputs().size(); ++i) inputs.push_back(call.input(i).view());
      Tensor y(holding.outputs()[0]);
      run_exactly(holding, inputs, y.view());
      EXPECT_EQ(y.values(), expected[0]);
    });
  });
}

TEST(CpuConv, ReluKeepsTheNanOfAResidual) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  StrategySweep sweep(Coverage::those_that_apply);
  for (const Layout layout : {Layout::channels_first, Layout::channels_last}) {
    const Dims shape{1, 20, 20};
    Values residual(400, -50);
    residual[7] = kNan;
    residual[8] = 1;
    OperatorCall call(
        fused_planner(true, {{}, {}, {}, {.layout = layout}, {}}, true, (Expr() + Expr::operand(1)).relu()));
    call.with(DType::f32, shape, Values(400, 1)).with(DType::f32, {20, 20, 1}, Values(400, 2));
    call.with(DType::f32, {20}, Values(20, 3)).with(DType::f32, shape, residual);
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      EXPECT_TRUE(std::isnan(results[0][7]));
      EXPECT_EQ(results[0][8], 44);
      EXPECT_EQ(std::ranges::count(results[0], 0), 398);
    });
  }
}

TEST(Conv, AnEpilogueOperandMustBroadcastToTheResult) {
  const Epilogue epilogue{Expr() + Expr::operand(1), {{DType::f32, {1, 4, 5}}}};
  EXPECT_TRUE(
      fails_with([&] { plan_conv({DType::f32, {1, 2, 5}}, {DType::f32, {4, 2, 3}}, {}, {.epilogue = epilogue}); },
                 {"conv", "(1, 4, 5)", "(1, 4, 3)"}));
}

}  // namespace
}  // namespace tilewright::testing
