// Depthwise and grouped convolutions on the dense layouts that the sliding strategies read in place.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

std::int64_t elements_of(const Dims& shape) { return TensorDesc(DType::f32, shape).elements(); }

/// The filters of real networks, and others around them, on axes from shorter than the filter to several blocks.
Shapes grouped_shapes(Random& random, bool is_planar) {
  for (;;) {
    const bool is_depthwise = random.one_in(2);
    const std::int64_t ins = is_depthwise ? 1 : random.pick<std::int64_t>({1, 2, 3, 4, 8, 12, 16, 24, 32, 48});
    const std::int64_t outs = is_depthwise ? 1 : random.pick<std::int64_t>({ins, ins, 1, 2, 3, 8, 20});
    const std::int64_t groups = random.between(2, 5) + (is_planar ? 0 : random.between(12, 40) / outs);
    const std::int64_t images = random.between(1, 2);
    Shapes shapes{{images, groups * ins},
                  {images, groups * outs},
                  {groups * outs, ins},
                  {.stride = {}, .dilation = {}, .groups = groups},
                  {}};
    Margins margins;
    const std::int64_t axes = random.pick<std::int64_t>({1, 2, 2, 2, 3});
    const bool is_square = !random.one_in(4);
    std::int64_t kernel = 1;
    std::int64_t stride = 1;
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      if (axis == 0 || !is_square) {
        kernel = random.pick<std::int64_t>({3, 3, 3, 5, 5, 7, random.between(1, axes == 1 ? 33 : 9)});
        stride = random.pick<std::int64_t>({1, 1, 1, 2, 2, random.between(1, 4)});
      }
      const std::int64_t dilation = random.pick<std::int64_t>({1, 1, 1, 1, 2, random.between(1, 9)});
      const std::int64_t longest = axis + 2 < axes   ? 3
                                   : axis + 1 < axes ? 17
                                   : axes > 1        ? 36
                                   : is_planar       ? 600
                                                     : 90;
      const std::int64_t windows = random.between(1, longest);
      const std::int64_t span = (kernel - 1) * dilation + 1;
      const std::int64_t extra = random.between(0, stride - 1);
      const std::int64_t reach = (windows - 1) * stride + span + extra;
      const std::int64_t before = std::min(reach - 1, random.pick({span / 2, random.between(0, span + 1)}));
      const std::int64_t after = std::min(reach - 1 - before, random.pick({span / 2, random.between(0, span + 1)}));
      margins.push_back({before, after});
      shapes.options.stride.push_back(stride);
      shapes.options.dilation.push_back(dilation);
      shapes.output_padding.push_back(extra);
      shapes.weight.push_back(kernel);
      shapes.windows.push_back(windows);
      shapes.cells.push_back(reach - before - after);
    }
    shapes.options.padding = Padding(margins);
    // The reference must stay quick.
    const std::int64_t products = elements_of(shapes.windows) * elements_of(shapes.weight) / shapes.weight[0];
    if (products < 500'000 && elements_of(shapes.cells) < 40'000) return shapes;
  }
}

/// The channels or the columns are adjacent. `gap` elements follow each run of them.
TensorDesc laid_out(DType dtype, const Dims& shape, bool is_planar, std::int64_t gap = 0) {
  Dims strides = shape;
  std::int64_t stride = 1;
  const auto next = [&](std::size_t axis) {
    strides[axis] = stride;
    stride = stride * shape[axis] + std::exchange(gap, 0);
  };
  if (!is_planar) next(1);
  for (std::size_t axis = shape.size(); axis-- > 2;) next(axis);
  if (is_planar) next(1);
  next(0);
  return {dtype, shape, strides};
}

struct GroupedLayer {
  explicit GroupedLayer(Random& random)
      : is_staged(random.one_in(3)),
        is_planar(is_staged ? !random.one_in(5) : random.one_in(3)),
        direction(!is_staged && random.one_in(4) ? Direction::transposed : Direction::forward),
        shapes(grouped_shapes(random, is_planar && !is_staged)),
        x(laid_out(random.pick({DType::f32, DType::f32, DType::f32, DType::f16, DType::bf16}),
                   direction == Direction::forward ? shapes.cells : shapes.windows, is_planar,
                   random.pick<std::int64_t>({0, 0, 3}))),
        y_shape(direction == Direction::forward ? shapes.windows : shapes.cells) {}

  std::string strategy() const {
    return is_staged ? "sliding_staged" : is_planar ? "sliding_planes" : "sliding_channels";
  }

  bool is_staged;
  bool is_planar;
  Direction direction;
  Shapes shapes;
  TensorDesc x;
  Dims y_shape;
};

/// With any bias, and with epilogues that run in registers and after them.
OperatorCall random_call(Random& random, GroupedLayer& layer) {
  const DType dtype = layer.x.dtype;
  const Expr y;
  const Expr residual = Expr::operand(1);
  const bool has_bias = !random.one_in(3);
  const bool has_residual = random.one_in(3);
  layer.shapes.options.activation =
      has_residual ? Activation{} : random.pick({Activation{}, Activation::relu(), Activation::silu()});
  const Expr sum = has_residual ? y + residual : y;
  const Expr expr = random.pick({sum, sum, sum.relu(), sum.clamp(-1, 2), sum.leaky_relu(0.25), sum * sum});
  OperatorCall call([=](OperatorCall::Descs in, const PlanOptions& how) {
    const auto bias = has_bias ? std::optional(in[2]) : std::nullopt;
    const Epilogue epilogue{expr, {in.begin() + (has_bias ? 3 : 2), in.end()}};
    ConvOptions forward = layer.shapes.options;
    ConvTransposeOptions transposed = layer.shapes.transposed();
    forward.epilogue = transposed.epilogue = epilogue;
    return layer.direction == Direction::forward ? plan_conv(in[0], in[1], bias, forward, how)
                                                 : plan_conv_transpose(in[0], in[1], bias, transposed, how);
  });
  const auto add = [&](const TensorDesc& desc, double spread) {
    call.with(desc, normal_values(random, desc.elements(), spread), random.between(0, 3));
  };
  const Dims& filter = layer.shapes.weight;
  add(layer.x, 1);
  add(random_desc(random, dtype, filter),
      std::sqrt(static_cast<double>(filter[0]) / static_cast<double>(elements_of(filter))));
  if (has_bias) add(random_desc(random, random.pick({dtype, DType::f32}), {layer.y_shape[1]}), 1);
  if (has_residual) add(laid_out(dtype, layer.y_shape, layer.is_planar != random.one_in(4)), 1);
  return call;
}

/// Calls check(plan) on every instruction set on which the layer's sliding strategy applies, with this machine's
/// caches and with tiny ones. Returns how often that was.
template <class Check>
int for_each_sliding_plan(const GroupedLayer& layer, const OperatorCall& call, Check check) {
  int count = 0;
  for (const InstructionSet isa : instruction_sets()) {
    Target host = call.plan().target();
    host.isa = isa;
    for (const Target& target : {host, tiny_target(isa)}) {
      const Plan unforced = call.plan({.target = target});
      const auto& candidates = unforced.explanation().candidates;
      if (!std::ranges::find(candidates, layer.strategy(), &Explanation::Candidate::name)->applies) continue;
      const Plan plan = call.plan({.target = target, .strategy = layer.strategy()});
      SCOPED_TRACE(plan.explain());
      check(plan);
      ++count;
    }
  }
  return count;
}

TEST(CpuGroupedConv, SlidingIsWithinThePromisedError) {
  int plans = 0;
  for_random_cases(700, [&](Random& random) {
    GroupedLayer layer(random);
    const OperatorCall call = random_call(random, layer);
    const Values exact = call.exact()[0];
    plans += for_each_sliding_plan(layer, call, [&](const Plan& plan) {
      expect_accurate(call.results(plan)[0], exact, 5 * std::max(largest_magnitude(exact), 1.0), layer.x.dtype);
    });
  });
  EXPECT_GT(plans, 0);
}

TEST(CpuGroupedConv, SlidingGivesTheSameBitsOnAnyThreads) {
  for_random_cases(100, [&](Random& random) {
    GroupedLayer layer(random);
    const OperatorCall call = random_call(random, layer);
    bool applies = false;
    for_each_sliding_plan(layer, call,
                          [&](const Plan& plan) { applies = plan.target().isa == instruction_sets().back(); });
    if (applies) call.expect_same_bits_on_any_threads(layer.strategy());
  });
}

TEST(CpuGroupedConv, SlidingGivesTheSameBitsWithAConstantWeight) {
  for_random_cases(60, [&](Random& random) {
    GroupedLayer layer(random);
    const OperatorCall call = random_call(random, layer);
    for_each_sliding_plan(layer, call, [&](const Plan& plan) {
      std::vector<TensorView> inputs{call.input(0).view()};
      for (std::size_t i = 2; i < plan.inputs().size(); ++i) inputs.push_back(call.input(i).view());
      Tensor y(plan.outputs()[0]);
      run_exactly(plan.with_constant_weight(call.input(1).view()), inputs, y.view());
      EXPECT_EQ(y.values(), call.results(plan)[0]);
    });
  });
}

TEST(CpuGroupedConv, ANanReachesOnlyTheWindowsOfItsOwnGroup) {
  for_random_cases(150, [&](Random& random) {
    const GroupedLayer layer(random);
    Values cells = integer_values(random, layer.x.elements(), -3, 3);
    for (int i = 0; i < 4; ++i)
      cells[random.between(0, std::ssize(cells) - 1)] = std::numeric_limits<double>::quiet_NaN();
    OperatorCall call(planner(layer.direction, layer.shapes));
    call.with(TensorDesc(DType::f32, layer.x.shape, layer.x.strides), cells)
        .with(DType::f32, layer.shapes.weight, integer_values(random, elements_of(layer.shapes.weight), 1, 5));
    const Values exact = call.exact()[0];
    for_each_sliding_plan(layer, call, [&](const Plan& plan) {
      const Values actual = call.results(plan)[0];
      for (std::size_t i = 0; i < exact.size(); ++i)
        ASSERT_TRUE(std::isnan(exact[i]) ? std::isnan(actual[i]) : actual[i] == exact[i]) << i;
    });
  });
}

TEST(CpuGroupedConv, TheLayersOfModelsSlide) {
  const auto strategy_for = [](std::int64_t channels, std::int64_t per_group, std::int64_t kernel) {
    return std::string(plan_conv(laid_out(DType::f32, {1, channels, 28, 28}, false),
                                 TensorDesc(DType::f32, {channels, per_group, kernel, kernel}), std::nullopt,
                                 {.padding = kernel / 2, .groups = channels / per_group})
                           .strategy());
  };
  EXPECT_EQ(strategy_for(72, 1, 3), "sliding_channels");
  EXPECT_EQ(strategy_for(192, 1, 7), "sliding_channels");
  EXPECT_EQ(strategy_for(128, 4, 3), "sliding_channels");
}

TEST(CpuGroupedConv, PlanesAreTransposedOnlyIfTheirRowsAreShort) {
  const auto strategy_for = [](std::int64_t side) {
    return std::string(plan_conv(TensorDesc(DType::f32, {1, 192, side, side}),
                                 TensorDesc(DType::f32, {192, 1, 3, 3}), std::nullopt,
                                 {.padding = 1, .groups = 192})
                           .strategy());
  };
  EXPECT_EQ(strategy_for(2), "sliding_staged");
  EXPECT_NE(strategy_for(56), "sliding_staged");
}

}  // namespace
}  // namespace tilewright::testing
