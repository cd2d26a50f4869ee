// The prologue, the pads and the statistics that a graph's passes give to a convolution.
#include "api/fused_conv.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

using Descs = OperatorCall::Descs;

/// The inputs are x, the weight, the prologue's operands, a bias, and perhaps a residual.
struct FusedConv {
  Shapes shapes;
  bool is_transposed = false;
  Expr prologue{};
  bool has_residual = false;
  std::map<std::string_view, OptionValue> others{};

  bool is_channels_last() const { return shapes.options.layout == Layout::channels_last; }
  const Dims& x() const { return is_transposed ? shapes.windows : shapes.cells; }
  const Dims& result() const { return is_transposed ? shapes.cells : shapes.windows; }

  Plan operator()(Descs in, const PlanOptions& how) const {
    const Descs operands = in.subspan(2, prologue.operands() - 1);
    std::map<std::string_view, OptionValue> named = others;
    named.insert({{"prologue", Epilogue{prologue, {operands.begin(), operands.end()}}},
                  {"bias", in[2 + operands.size()]},
                  {"stride", shapes.options.stride},
                  {"padding", shapes.options.padding},
                  {"output_padding", shapes.output_padding},
                  {"dilation", shapes.options.dilation},
                  {"groups", shapes.options.groups},
                  {"layout", std::string(is_channels_last() ? "channels_last" : "channels_first")}});
    if (has_residual) named["epilogue"] = Epilogue{Expr() + Expr::operand(1), {in.back()}};
    const Operator& op = fused_conv_operator(is_transposed);
    std::vector<OptionValue> values;
    values.reserve(op.options.size());
    for (const OptionInfo& option : op.options) values.push_back(named[option.name]);
    return op.plan(in.first(2), values, how);
  }
};

/// Three taps without a stride, which reach `winograd` and `in_place` as random shapes seldom do. An image has up
/// to a few blocks of statistics.
Shapes block_shapes(Random& random) {
  const auto ins = random.pick<std::int64_t>({2, 16, 19, 32});
  const auto outs = random.pick<std::int64_t>({3, 8, ins > 2 ? 12 : 140});
  const Dims sides{random.between(1, 2), random.between(1, 18), random.between(2, 37)};
  return {{sides[0], sides[1], sides[2], ins},
          {sides[0], sides[1], sides[2], outs},
          {outs, ins, 3, 3},
          {.padding = 1, .layout = Layout::channels_last},
          {0}};
}

FusedConv random_conv(Random& random) {
  return {random.one_in(3) ? block_shapes(random) : random_shapes(random), random.one_in(3), {}, random.one_in(3)};
}

/// Takes cells off the spatial axes of x, for pads to put back. Returns the smaller shape.
Dims add_pads(Random& random, FusedConv& conv) {
  Dims shape = conv.x();
  Margins pads(shape.size());
  for (std::size_t i = 0; i + 2 < shape.size(); ++i) {
    const std::size_t axis = i + (conv.is_channels_last() ? 1 : 2);
    const std::int64_t cells = random.between(0, random.one_in(2) ? shape[axis] - 1 : shape[axis] / 3);
    pads[axis].before = random.between(0, cells);
    pads[axis].after = cells - pads[axis].before;
    shape[axis] -= cells;
  }
  conv.others["pads"] = pads;
  conv.others["pad_mode"] = std::string(random.pick({"reflect", "symmetric", "edge", "circular"}));
  return shape;
}

/// The prologue's inputs are small whole numbers, so that a 16-bit type holds a polynomial of them exactly.
OperatorCall call_of(Random& random, const FusedConv& conv, DType dtype, const Dims& x) {
  OperatorCall call(conv);
  const auto add = [&](DType type, const Dims& shape, bool is_whole) {
    const TensorDesc desc = random.one_in(2) ? TensorDesc(type, shape) : random_desc(random, type, shape);
    call.with(desc,
              is_whole ? integer_values(random, desc.elements(), -3, 3) : normal_values(random, desc.elements()),
              random.between(0, 3));
  };
  add(dtype, x, true);
  add(dtype, conv.shapes.weight, false);
  for (std::size_t operand = 1; operand < conv.prologue.operands(); ++operand) {
    Dims shape = Dims::filled(x.size(), 1);
    if (random.one_in(2)) shape[0] = x[0];
    if (!random.one_in(6)) shape[conv.is_channels_last() ? x.size() - 1 : 1] = conv.shapes.channels_of(x);
    add(random.pick({dtype, DType::f32}), shape, true);
  }
  add(dtype, {conv.shapes.channels_of(conv.result())}, false);
  if (conv.has_residual) add(dtype, conv.result(), false);
  if (random.one_in(2)) call.scatter_outputs(random);
  return call;
}

/// Runs `body`, which reports the plans that it checks, and expects just those strategies among them.
void expect_strategies(const std::set<std::string>& expected, int cases,
                       const std::function<void(Random&, StrategySweep&, std::set<std::string>&)>& body) {
  StrategySweep sweep(Coverage::those_that_apply);
  std::set<std::string> used;
  int count = 0;
  for_random_cases(cases, [&](Random& random) {
    ++count;
    body(random, sweep, used);
  });
  EXPECT_TRUE(count < cases || used == expected) << ::testing::PrintToString(used);
}

const std::set<std::string> kStaged{"channel_lanes", "group_lanes", "overlap_add", "position_lanes", "winograd"};

TEST(CpuFusedConv, EveryStagedStrategyAppliesTheProloguesAndThePads) {
  expect_strategies(kStaged, 200, [](Random& random, StrategySweep& sweep, std::set<std::string>& used) {
    FusedConv conv = random_conv(random);
    const DType dtype = random_float(random);
    const bool has_pads = random.one_in(2);
    // Most of these are not 0 at 0, so they would show in the padding.
    const char* const exact = random.pick({"leaky_relu(a, 0.25)", "a + 1", "(a * b - c) * d + e", "maximum(a, b)",
                                           "relu((a * b - c) * d + e)", "leaky_relu((a * b - c) * d + e, 0.5)"});
    const char* const rounded = random.pick({"silu((a * b - c) * d + e)", "a + b * sin(a * c) ** 2"});
    if (!has_pads || random.one_in(2))
      conv.prologue = parse_expr(size_of(dtype) > 2 && random.one_in(3) ? rounded : exact);
    const Dims x = has_pads ? add_pads(random, conv) : conv.x();
    const OperatorCall call = call_of(random, conv, dtype, x);
    const Values expected = call.exact()[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      used.emplace(plan.strategy());
      // As in the tests of the plain operator. A prologue's values are up to 39, and so is one product.
      expect_accurate(results[0], expected, 5 * std::max(largest_magnitude(expected), 39.0), dtype);
    });
  });
}

/// Normalises the result by the factors, and compares that with the formula in long double.
void expect_factors_normalise(const FusedConv& conv, const OperatorCall::Results& results) {
  const Dims& statistics = std::get<Dims>(conv.others.at("statistics"));
  const double eps = std::get<double>(std::get<Scalar>(conv.others.at("eps")).value());
  const Values& y = results[0];
  const std::int64_t channels = conv.shapes.channels_of(conv.result());
  const std::int64_t image_size = std::ssize(y) / conv.result()[0];
  const auto entry_of = [&](std::int64_t i) {
    const std::int64_t channel = conv.is_channels_last() ? i % channels : i % image_size / (image_size / channels);
    return i / image_size % statistics[0] * channels + channel;
  };
  std::vector<std::vector<std::int64_t>> groups(statistics[0] * statistics[1]);
  for (std::int64_t i = 0; i < std::ssize(y); ++i) groups[entry_of(i) / (channels / statistics[1])].push_back(i);
  for (const std::vector<std::int64_t>& group : groups) {
    long double mean = 0;
    long double variance = 0;
    for (const std::int64_t i : group) mean += y[i];
    mean /= group.size();
    for (const std::int64_t i : group) variance += (y[i] - mean) * (y[i] - mean) / group.size();
    const long double rstd = 1 / std::sqrt(variance + eps);
    for (const std::int64_t i : group) {
      const auto factor = [&](std::size_t output) { return static_cast<float>(results[output][entry_of(i)]); };
      const float actual = (static_cast<float>(y[i]) * factor(1) - factor(2)) * factor(3);
      const auto exact = static_cast<double>((y[i] - mean) * rstd);
      ASSERT_EQ(std::isnan(actual), std::isnan(exact));
      if (std::isnan(exact)) continue;
      // Three roundings, and that of the mean, which a constant group does not have.
      const auto of_mean = static_cast<double>(variance > 0 ? 0x1p-23 * std::abs(mean) * rstd : 0);
      ASSERT_NEAR(actual, exact, 0x1p-22 * std::abs(exact) + of_mean + 1e-12);
    }
  }
}

FusedConv random_measuring_conv(Random& random) {
  FusedConv conv = random_conv(random);
  const std::int64_t channels = conv.shapes.channels_of(conv.result());
  std::int64_t groups = random.one_in(2) ? channels : random.between(1, channels);
  while (channels % groups != 0) --groups;
  conv.others["statistics"] = Dims{random.one_in(3) ? 1 : conv.result()[0], groups};
  conv.others["eps"] = Scalar(random.pick({1e-5, 0.5}));
  if (random.one_in(4)) conv.prologue = Expr().relu();
  return conv;
}

TEST(CpuFusedConv, EveryTiledStrategyGathersTheStatistics) {
  std::set<std::string> tiled = kStaged;
  tiled.emplace("in_place");
  expect_strategies(tiled, 120, [](Random& random, StrategySweep& sweep, std::set<std::string>& used) {
    const FusedConv conv = random_measuring_conv(random);
    const DType dtype = random.pick({DType::f32, DType::f32, DType::f32, DType::f16, DType::bf16});
    const OperatorCall call = call_of(random, conv, dtype, conv.x());
    expect_factors_normalise(conv, call.results(call.plan({.backend = Backend::reference})));
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      used.emplace(plan.strategy());
      expect_factors_normalise(conv, results);
    });
  });
}

TEST(CpuFusedConv, TheStatisticsDoNotDependOnTheThreads) {
  for_random_cases(40, [](Random& random) {
    const FusedConv conv = random_measuring_conv(random);
    call_of(random, conv, DType::f32, conv.x()).expect_same_bits_on_any_threads();
  });
}

TEST(CpuFusedConv, TheStatisticsHoldAtAnyScale) {
  constexpr std::int64_t kCells = 700;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Random random(1);
  const auto with_first = [&](double first) {
    Values values = normal_values(random, kCells);
    values[0] = first;
    return values;
  };
  for (const double eps : {0.0, 1e-100, 1e-5, 1e60}) {
    for (const Values& x : {normal_values(random, kCells, 5e37), normal_values(random, kCells, 1e-43),
                            normal_values(random, kCells, 1, 1e7), normal_values(random, kCells, 1e31, -3e38),
                            Values(kCells, 3e38), Values(kCells, 0.1), Values(kCells, 0), with_first(1e20),
                            with_first(kInfinity), with_first(std::nan(""))}) {
      const Dims shape{1, 1, kCells};
      FusedConv conv{{shape, shape, {1, 1, 1}, {}, {0}}};
      conv.others = {{"statistics", Dims{1, 1}}, {"eps", Scalar(eps)}};
      OperatorCall call(conv);
      call.with(DType::f32, shape, x).with(DType::f32, {1, 1, 1}, {1}).with(DType::f32, {1}, {0});
      expect_factors_normalise(conv, call.results(call.plan()));
    }
  }
}

TEST(FusedConv, WhatABackEndLacksIsRefusedByName) {
  const Dims shape{1, 16, 8};
  const FusedConv plain{{shape, shape, {16, 16, 1}, {}, {0}}};
  const std::vector<TensorDesc> inputs{{DType::f16, shape}, {DType::f16, {16, 16, 1}}, {DType::f16, {16}}};
  FusedConv with_prologue = plain;
  FusedConv with_pads = plain;
  FusedConv with_statistics = plain;
  with_prologue.prologue = Expr().relu();
  with_pads.others["pads"] = Margins{{}, {}, {1, 1}};
  with_statistics.others["statistics"] = Dims{1, 16};
  const PlanOptions how{.backend = Backend::ascend910b_sim};
  EXPECT_TRUE(fails_with([&] { with_prologue(inputs, how); }, {"conv", "prologue"}, ErrorCode::unsupported));
  EXPECT_TRUE(fails_with([&] { with_pads(inputs, how); }, {"conv", "pads"}, ErrorCode::unsupported));
  EXPECT_TRUE(fails_with([&] { with_statistics(inputs, how); }, {"conv", "statistics"}, ErrorCode::unsupported));
}

}  // namespace
}  // namespace tilewright::testing
