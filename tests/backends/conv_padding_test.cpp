// Convolutions that skip their taps in the padding, and read and write channels-last tensors where they lie.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

/// A small channels-last image, so that most windows meet the padding. Some taps fill several blocks of k.
Shapes mostly_padded_shapes(Random& random) {
  const std::int64_t axes = random.between(1, 3);
  const auto ins = random.pick<std::int64_t>({1, 3, 20, axes == 3 ? 40 : 150, axes == 1 ? 300 : 8});
  const auto outs = random.pick<std::int64_t>({3, 16, 24, ins > 20 ? 7 : 70});
  const auto groups = random.pick<std::int64_t>({1, 1, 1, 2});
  Shapes shapes{{random.between(1, 2)}, {}, {groups * outs, ins}, {.stride = {}, .dilation = {}}, {}};
  shapes.windows = shapes.cells;
  Margins margins;
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const std::int64_t kernel = random.between(1, axes == 1 ? 7 : 3);
    const auto stride = random.pick<std::int64_t>({1, 1, 2});
    const auto dilation = random.pick<std::int64_t>({1, 1, 2, 5});
    const std::int64_t span = (kernel - 1) * dilation + 1;
    const std::int64_t length = random.between(1, axes == 1 ? 30 : axes == 2 ? 8 : 4);
    const std::int64_t before = random.between(span / 2, span / 2 + 1);
    const std::int64_t after = random.between(span / 2, span / 2 + 1);
    margins.push_back({before, after});
    shapes.cells.push_back(length);
    shapes.windows.push_back((length + before + after - span) / stride + 1);
    shapes.output_padding.push_back((length + before + after - span) % stride);
    shapes.weight.push_back(kernel);
    shapes.options.stride.push_back(stride);
    shapes.options.dilation.push_back(dilation);
  }
  shapes.cells.push_back(groups * ins);
  shapes.windows.push_back(groups * outs);
  shapes.options.padding = Padding(margins);
  shapes.options.groups = groups;
  shapes.options.layout = Layout::channels_last;
  return shapes;
}

OperatorCall mostly_padded_call(Random& random) {
  Shapes shapes = mostly_padded_shapes(random);
  shapes.options.activation = random.pick({Activation{}, Activation::relu(), Activation::silu()});
  const bool is_forward = !random.one_in(3);
  const DType dtype = random.pick({DType::f32, DType::f32, DType::f64});
  OperatorCall call(planner(is_forward ? Direction::forward : Direction::transposed, shapes));
  std::vector descs{TensorDesc(dtype, is_forward ? shapes.cells : shapes.windows),
                    TensorDesc(dtype, shapes.weight)};
  if (random.one_in(2))
    descs.push_back(random_desc(random, dtype, {shapes.channels_of(is_forward ? shapes.windows : shapes.cells)}));
  for (const TensorDesc& desc : descs)
    call.with(desc, normal_values(random, desc.elements()), random.between(0, 3));
  if (random.one_in(4)) call.scatter_outputs(random);
  return call;
}

TEST(CpuConv, SkippingThePaddingKeepsThePromisedError) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(60, [&](Random& random) {
    const OperatorCall call = mostly_padded_call(random);
    const Values exact = call.exact()[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      expect_accurate(results[0], exact, 5 * std::max(largest_magnitude(exact), 1.0), plan.outputs()[0].dtype);
    });
  });
}

TEST(CpuConv, ReadingInPlaceGivesTheBitsOfStaging) {
  for_random_cases(60, [&](Random& random) {
    const OperatorCall call = mostly_padded_call(random);
    const auto results = [&](const std::string& strategy) {
      return call.results(call.plan({.strategy = strategy}));
    };
    // A few of these calls have too many regions.
    const Plan plan = call.plan();
    if (!std::ranges::find(plan.explanation().candidates, "in_place", &Explanation::Candidate::name)->applies)
      return;
    EXPECT_EQ(results("in_place"), results("channel_lanes"));
    call.expect_same_bits_on_any_threads("in_place");
  });
}

TEST(CpuConv, AnInfiniteWeightInThePaddingActsAlikeOnAnyThreads) {
  constexpr std::int64_t kChannels = 32;
  constexpr std::int64_t kSide = 12;
  Values weight(kChannels * kChannels * 9, 1);
  weight[0] = std::numeric_limits<double>::infinity();
  OperatorCall call([](OperatorCall::Descs in, const PlanOptions& how) {
    return plan_conv(in[0], in[1], std::nullopt, {.padding = 6, .dilation = {6}, .layout = Layout::channels_last},
                     how);
  });
  call.with(DType::f32, {1, kSide, kSide, kChannels}, Values(kSide * kSide * kChannels, 1));
  call.with(DType::f32, {kChannels, kChannels, 3, 3}, weight);
  for (const std::string strategy : {"in_place", "channel_lanes"}) {
    // Each window has four taps inside x, and in a quarter of the windows the infinite tap is one of them.
    const Values y = call.results(call.plan({.strategy = strategy}))[0];
    EXPECT_EQ(std::ranges::count(y, weight[0]), kSide * kSide / 4);
    EXPECT_EQ(std::ranges::count(y, 4 * kChannels), std::ssize(y) - kSide * kSide / 4);
    call.expect_same_bits_on_any_threads(strategy);
  }
}

}  // namespace
}  // namespace tilewright::testing
