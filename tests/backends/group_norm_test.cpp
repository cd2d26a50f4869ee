#include <algorithm>
#include <cmath>
#include <limits>

#include "support/calls.h"

namespace tilewright::testing {
namespace {

using Descs = OperatorCall::Descs;
using Results = OperatorCall::Results;

/// The arguments of both directions.
struct Norm {
  TensorDesc x;
  Values values;
  GroupNormOptions options;
  std::optional<TensorDesc> weight{};
  std::optional<TensorDesc> bias{};
  Values weights{};
  Values biases{};

  std::int64_t channels() const { return x.shape[options.layout == Layout::channels_last ? x.rank() - 1 : 1]; }
  std::int64_t channel_of(std::int64_t element) const {
    const std::int64_t positions = x.elements() / x.shape[0] / channels();
    return (options.layout == Layout::channels_last ? element : element / positions) % channels();
  }
  std::int64_t group_of(std::int64_t element) const {
    return element / (x.elements() / x.shape[0]) * options.groups +
           channel_of(element) / (channels() / options.groups);
  }

  /// Makes a call whose planner takes the inputs, the weight and the bias.
  template <class Plans, class AddInputs>
  OperatorCall call(const Plans& plans, AddInputs add_inputs) const {
    OperatorCall made(
        [plans, has_weight = weight.has_value(), has_bias = bias.has_value()](Descs in, const PlanOptions& how) {
          return plans(in, has_weight ? std::optional(in[in.size() - (has_bias ? 2 : 1)]) : std::nullopt,
                       has_bias ? std::optional(in.back()) : std::nullopt, how);
        });
    add_inputs(made.with(x, values));
    if (weight) made.with(*weight, weights);
    if (bias) made.with(*bias, biases);
    return made;
  }

  OperatorCall forward() const {
    return call([chosen = options](Descs in, const auto& w, const auto& b,
                                   const PlanOptions& how) { return plan_group_norm(in[0], w, b, chosen, how); },
                [](OperatorCall&) {});
  }
};

Norm random_norm(Random& random) {
  Dims shape = random.shape(random.between(0, 3), random.pick<std::int64_t>({8, 70, 1500}));
  const std::int64_t room = 6000 / TensorDesc(DType::f32, shape).elements();
  const Dims outer = random.shape(3, room);
  GroupNormOptions options{.groups = outer[1], .return_stats = true};
  options.activation =
      random.pick({Activation{}, Activation{}, Activation::relu(), Activation::silu(), Activation::silu(1.702)});
  options.layout = random.pick({Layout::channels_first, Layout::channels_last});
  options.eps = random.pick({1e-5, 1e-5, 0.5});
  const std::int64_t channels = outer[1] * outer[2];
  std::vector<std::int64_t> lengths(shape.begin(), shape.end());
  lengths.insert(options.layout == Layout::channels_last ? lengths.end() : lengths.begin(), channels);
  lengths.insert(lengths.begin(), outer[0]);
  if (random.one_in(20)) lengths[random.between(0, std::ssize(lengths) - 1)] = 0;

  const DType dtype = random_float(random);
  Norm norm{{dtype, lengths, random_strides(random, lengths, Role::input)}, {}, options};
  const double huge = dtype == DType::f64 ? 1e250 : dtype == DType::f16 ? 10 : 1e30;
  const double spread = random.pick({1.0, 1.0, 0.01, huge});
  norm.values = normal_values(random, norm.x.elements(), spread, spread * random.pick({0.0, 0.0, 1.9, 1000.0}));
  if (!norm.values.empty() && random.one_in(8)) {
    norm.values[random.between(0, std::ssize(norm.values) - 1)] =
        random.pick({std::nan(""), std::numeric_limits<double>::infinity()});
  }
  const auto parameter = [&](std::optional<TensorDesc>& desc, Values& values, double otherwise) {
    values = Values(norm.channels(), otherwise);
    if (random.one_in(4)) return;
    desc = TensorDesc(random.pick({dtype, DType::f32}), {norm.channels()},
                      random_strides(random, {norm.channels()}, Role::input));
    Tensor stored(*desc);
    stored.assign(normal_values(random, norm.channels()));
    values = stored.values();
  };
  parameter(norm.weight, norm.weights, 1);
  parameter(norm.bias, norm.biases, 0);
  return norm;
}

/// Errors are measured against the largest of each result's terms, and the mean's rounding comes on top.
void expect_accurate_forward(StrategySweep& sweep, const Norm& norm, const OperatorCall& call) {
  const Results exact = call.exact();
  const Values x = call.input(0).values();
  const double per_rounding = 0x1p-23 / 4e-6;
  double scale = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto element = static_cast<std::int64_t>(i);
    const double mean = exact[1][norm.group_of(element)];
    const double gain = exact[2][norm.group_of(element)] * std::abs(norm.weights[norm.channel_of(element)]);
    const double terms = (std::abs(x[i] - mean) + per_rounding * std::abs(mean)) * gain +
                         std::abs(norm.biases[norm.channel_of(element)]);
    if (std::isfinite(terms)) scale = std::max(scale, terms);
  }
  call.sweep(sweep, [&](const Results& results, const Plan& plan) {
    expect_accurate(results[0], exact[0], scale, norm.x.dtype);
    const DType stats = plan.outputs()[1].dtype;
    expect_accurate(results[1], exact[1], largest_magnitude(x), stats);
    for (std::size_t group = 0; group < exact[2].size(); ++group) {
      expect_accurate({results[2][group]}, {exact[2][group]}, exact[2][group], stats);
    }
  });
}

BACKENDS_TEST(GroupNorm, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(200, [&](Random& random) {
    const Norm norm = random_norm(random);
    OperatorCall call = norm.forward();
    call.scatter_outputs(random);
    expect_accurate_forward(sweep, norm, call);
  });
}

struct Gradient {
  OperatorCall call;
  Results exact;
  std::array<double, 3> scales{};  ///< The largest result of each formula on absolute values.
};

/// The statistics are given in `stats_dtype`, or else in their own type. The exact results are of the latter.
Gradient random_gradient(Random& random, Norm norm, std::optional<DType> stats_dtype = {}) {
  // An infinity makes NaNs and infinities in an order that nothing promises.
  std::ranges::replace_if(norm.values, [](double value) { return std::isinf(value); }, 1);
  const OperatorCall forward = norm.forward();
  const Results exact = forward.exact();
  const TensorDesc like = forward.plan().outputs()[1];
  std::deque<Tensor> stats;
  for (const std::size_t which : {1, 2})
    stats.emplace_back(TensorDesc(like.dtype, like.shape, random_strides(random, like.shape, Role::output)))
        .assign(exact[which]);
  const Values mean = stats[0].values();
  const Values rstd = stats[1].values();
  const Values x = forward.input(0).values();

  Tensor grad({norm.x.dtype, norm.x.shape,
               random.one_in(2) ? forward.plan().outputs()[0].strides
                                : random_strides(random, norm.x.shape, Role::output)});
  Values grads = normal_values(random, std::ssize(x));
  Values normalised(x.size());
  std::array<Values, 2> per_group{Values(mean.size()), Values(mean.size())};
  std::array<Values, 2> per_channel{Values(norm.channels()), Values(norm.channels())};
  for (std::int64_t i = 0; i < std::ssize(x); ++i) {
    const std::int64_t group = norm.group_of(i);
    const std::int64_t channel = norm.channel_of(i);
    normalised[i] = (x[i] - mean[group]) * rstd[group];
    // Rounding decides which side of relu's corner these are on.
    if (std::abs(normalised[i] * norm.weights[channel] + norm.biases[channel]) < 1e-4) grads[i] = 0;
    const double share = std::abs(grads[i] * norm.weights[channel]) * static_cast<double>(mean.size()) /
                         static_cast<double>(x.size());
    per_group[0][group] += share * std::abs(normalised[i]);
    per_group[1][group] += share;
    per_channel[0][channel] += std::isnan(normalised[i]) ? 0 : std::abs(grads[i] * normalised[i]);
    per_channel[1][channel] += std::abs(grads[i]);
  }
  Values terms(x.size());
  for (std::int64_t i = 0; i < std::ssize(x); ++i) {
    const std::int64_t group = norm.group_of(i);
    terms[i] = rstd[group] * (std::abs(grads[i] * norm.weights[norm.channel_of(i)]) + per_group[1][group] +
                              std::abs(normalised[i]) * per_group[0][group]);
  }

  const GroupNormGradOptions options{norm.options.groups, norm.options.activation, norm.options.layout};
  const auto call_with = [&](DType dtype) {
    return norm.call(
        [options](Descs in, const auto& weight, const auto& bias, const PlanOptions& how) {
          return plan_group_norm_grad(in[0], in[1], in[2], in[3], weight, bias, options, how);
        },
        [&](OperatorCall& made) {
          made.with(grad.desc(), grads).with({dtype, like.shape, stats[0].desc().strides}, mean);
          made.with({dtype, like.shape, stats[1].desc().strides}, rstd);
        });
  };
  OperatorCall call = call_with(stats_dtype.value_or(like.dtype));
  call.scatter_outputs(random);
  return {std::move(call),
          call_with(like.dtype).exact(),
          {largest_magnitude(terms), largest_magnitude(per_channel[0]), largest_magnitude(per_channel[1])}};
}

Gradient random_gradient(Random& random) { return random_gradient(random, random_norm(random)); }

void expect_accurate_gradient(StrategySweep& sweep, const Gradient& gradient) {
  gradient.call.sweep(sweep, [&](const Results& results, const Plan& plan) {
    for (std::size_t output = 0; output < results.size(); ++output) {
      SCOPED_TRACE(output);
      expect_accurate(results[output], gradient.exact[output], gradient.scales[output],
                      plan.outputs()[output].dtype);
    }
  });
}

BACKENDS_TEST(GroupNorm, EveryStrategyOfTheGradientIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(200, [&](Random& random) { expect_accurate_gradient(sweep, random_gradient(random)); });
}

/// Of 16-bit data with the default eps, and statistics in the same type.
Gradient gradient_from_rounded_statistics(Random& random) {
  Norm norm = random_norm(random);
  while (size_of(norm.x.dtype) != 2) norm = random_norm(random);
  norm.options.eps = GroupNormOptions{}.eps;
  norm.values = normal_values(random, norm.x.elements(), 1, random.pick({0.0, 5.0}));
  return random_gradient(random, norm, norm.x.dtype);
}

BACKENDS_TEST(GroupNorm, TheGradientLosesNothingToRoundedStatistics) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(
      60, [&](Random& random) { expect_accurate_gradient(sweep, gradient_from_rounded_statistics(random)); });
}

BACKENDS_TEST(GroupNorm, ARoundedRstdOfAnotherEpsIsKept) {
  StrategySweep sweep(Coverage::those_that_apply);
  // The mean is 257, which bfloat16 rounds to 256. The variance is 1, so this rstd is that of an eps of 3.
  const Norm norm{{DType::bf16, {1, 2, 1}}, {256, 258}, {1}};
  const OperatorCall call = norm.call(
      [](Descs in, const auto& weight, const auto& bias, const PlanOptions& how) {
        return plan_group_norm_grad(in[0], in[1], in[2], in[3], weight, bias, {1}, how);
      },
      [&](OperatorCall& made) {
        made.with(norm.x, {1, 1}).with(DType::bf16, {1, 1}, {257}).with(DType::bf16, {1, 1}, {0.5});
      });
  call.sweep(sweep, [](const Results& results, const Plan&) { EXPECT_EQ(results[1], (Values{-0.5, 0.5})); });
}

CPU_AND_CUDA_TEST(GroupNorm, BitsDependOnNeitherThreadsNorAddresses) {
  for_random_cases(100, [&](Random& random) {
    random_norm(random).forward().expect_same_bits_on_any_threads();
    random_gradient(random).call.expect_same_bits_on_any_threads();
  });
  for_random_cases(
      30, [&](Random& random) { gradient_from_rounded_statistics(random).call.expect_same_bits_on_any_threads(); });
}

BACKENDS_TEST(GroupNorm, EveryStrategyWorksInPlace) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(25, [&](Random& random) {
    OperatorCall forward = random_norm(random).forward();
    forward.scatter_outputs(random);
    forward.expect_works_in_place(sweep, 0);
    random_gradient(random).call.expect_works_in_place(sweep, random.between(0, 1));
    gradient_from_rounded_statistics(random).call.expect_works_in_place(sweep, 0);
  });
}

/// One group, without weights, in both layouts.
void expect_normalised(DType dtype, const Values& x, double eps, const Values& expected) {
  StrategySweep sweep(Coverage::those_that_apply);
  const std::int64_t positions = std::ssize(x) / 2;
  for (const Dims& strides : {Dims{0, positions, 1}, Dims{0, 1, 2}}) {
    const Norm norm{{dtype, {1, 2, positions}, strides}, x, {1, eps}};
    norm.forward().sweep(sweep, [&](const Results& results, const Plan&) {
      expect_accurate(results[0], expected, largest_magnitude(expected), dtype);
    });
  }
}

CPU_AND_CUDA_TEST(GroupNorm, VariancesDoNotCancel) {
  Values x;
  Values expected;
  for (int k = 0; k < 8; ++k) {
    x.push_back(40000 + k);
    expected.push_back((k - 3.5) / std::sqrt(5.25001));
  }
  expect_normalised(DType::f32, x, 1e-5, expected);
  // Neighbouring numbers, whose mean is none.
  expect_normalised(DType::f32, {0x1p24, 0x1p24 + 2, 0x1p24, 0x1p24 + 2}, 0, {-1, 1, -1, 1});
}

CPU_AND_CUDA_TEST(GroupNorm, SquaresNeitherOverflowNorUnderflow) {
  for (const double size : {1e20, 3e38, 1e-30, 0x1p-149})
    expect_normalised(DType::f32, {size, -size, size, -size}, size > 1 ? 1e-5 : 0, {1, -1, 1, -1});
  for (const double size : {1e200, 1.7e308, 1e-200, 0x1p-1074})
    expect_normalised(DType::f64, {size, -size, size, -size}, 0, {1, -1, 1, -1});
  const double third = std::sqrt(1 / 3.0);
  expect_normalised(DType::f32, {3e38, 3e38, 3e38, -3e38}, 1e-5, {third, third, third, -3 * third});
}

CPU_AND_CUDA_TEST(GroupNorm, EpsMayBeBeyondTheRangeOfTheSums) {
  for (const double eps : {3e38, 1e60, 1e78}) {
    const double y = 9e18 / std::sqrt(81e36 + eps);
    expect_normalised(DType::f32, {9e18, -9e18, 9e18, -9e18}, eps, {y, -y, y, -y});
  }
  const double y = 1 / std::sqrt(1 + 1.7e308 / 36e306);
  expect_normalised(DType::f64, {6e153, -6e153, 6e153, -6e153}, 1.7e308, {y, -y, y, -y});
  for (const double eps : {1e-50, 1e-300}) {
    for (const double value : {0.0, 0.1, 7.0, 3e38})
      expect_normalised(DType::f32, Values(4, value), eps, Values(4, 0));
  }
}

Values alternating(std::int64_t count, double size) {
  Values values(count, size);
  for (std::int64_t i = 1; i < count; i += 2) values[i] = -size;
  return values;
}

/// Of one group whose mean is 0.
OperatorCall gradient_of(const Norm& norm, const Values& grad, double rstd) {
  return norm.call(
      [](Descs in, const auto& weight, const auto& bias, const PlanOptions& how) {
        return plan_group_norm_grad(in[0], in[1], in[2], in[3], weight, bias, {1}, how);
      },
      [&](OperatorCall& made) {
        made.with(norm.x, grad).with(DType::f32, {1, 1}, {0}).with(DType::f32, {1, 1}, {rstd});
      });
}

BACKENDS_TEST(GroupNorm, RstdTimesTheWeightNeedNotFitTheType) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const auto& [size, weight, grad] : {std::array{1e-3, 1e37, 1e-10}, {1e17, 1e-28, 1e20}}) {
    Norm norm{{DType::f32, {1, 2, 20}}, alternating(40, size), {1}};
    norm.weight = TensorDesc(DType::f32, {2});
    norm.weights = {weight, weight};
    const double rstd = 1 / std::sqrt(size * size + 1e-5);
    const Values y = alternating(40, size * rstd * weight);
    norm.forward().sweep(
        sweep, [&](const Results& results, const Plan&) { expect_accurate(results[0], y, y[0], DType::f32); });

    Values grads(40, grad);
    std::fill_n(grads.begin(), 20, -grad);
    Values dx = grads;
    for (double& value : dx) value *= weight * rstd;
    gradient_of(norm, grads, rstd).sweep(sweep, [&](const Results& results, const Plan&) {
      expect_accurate(results[0], dx, dx.back(), DType::f32);
    });
  }
}

BACKENDS_TEST(GroupNorm, TheGradientsSumOverAGroupNeedNotFitTheType) {
  StrategySweep sweep(Coverage::those_that_apply);
  constexpr std::int64_t kSize = 16384;
  for (const std::int64_t positions : {4, 256}) {
    const Norm norm{{DType::f32, {1, kSize / positions, positions}}, alternating(kSize, 1), {1}};
    gradient_of(norm, Values(kSize, 1e35), 1).sweep(sweep, [&](const Results& results, const Plan&) {
      expect_accurate(results[0], Values(kSize, 0), 1e35, DType::f32);
    });
  }
}

TEST(CpuGroupNorm, WeightsAreRepeatedOnlyForManyImagesAndWithinTheCache) {
  const auto plan_for = [](const Dims& shape) {
    const TensorDesc x(DType::bf16, shape);
    const TensorDesc stats(DType::f32, {shape[0], 32});
    return plan_group_norm_grad(x, x, stats, stats, {}, {}, {32}, {.target = named_target("avx2")});
  };
  EXPECT_EQ(plan_for({32, 512, 3, 3}).strategy(), "small_planes");
  EXPECT_EQ(plan_for({1, 512}).strategy(), "small_planes");
  EXPECT_NE(plan_for({1, 512, 2, 2}).strategy(), "small_planes");
  EXPECT_NE(plan_for({32, 512, 4, 4}).strategy(), "small_planes");
  EXPECT_NE(plan_for({32, 65536, 2, 3}).strategy(), "small_planes");
}

TEST(CpuGroupNorm, RefusesMoreChannelsThanAWorkspaceCouldHold) {
  const TensorDesc x(DType::f16, {1, std::int64_t{1} << 59}, {0, 0});
  const TensorDesc stats(DType::f32, {1, 1});
  EXPECT_TRUE(fails_with([&] { plan_group_norm(x, {}, {}, {1}); }, {"group_norm:", "channels"}));
  EXPECT_TRUE(
      fails_with([&] { plan_group_norm_grad(x, x, stats, stats, {}, {}, {1}); }, {"group_norm_grad:", "channels"}));
}

BACKENDS_TEST(GroupNorm, AConstantGroupGivesExactlyItsBias) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const double value : {0.0, 0.1, -7e-5, 12345.678, 3e38, 1e-42}) {
    Norm norm{{DType::f32, {1, 3, 37}}, Values(111, value), {.groups = 1, .return_stats = true}};
    norm.bias = TensorDesc(DType::f32, {3});
    norm.biases = {0.25, 0.25, 0.25};
    norm.forward().sweep(sweep, [&](const Results& results, const Plan&) {
      EXPECT_EQ(results[0], Values(111, 0.25)) << value;
      EXPECT_EQ(results[1][0], static_cast<float>(value));
      expect_accurate(results[2], {1 / std::sqrt(1e-5)}, 1 / std::sqrt(1e-5), DType::f32);
    });
  }
}

TEST(CpuGroupNorm, AConstantGroupWhoseSquaresUnderflowGivesZeros) {
  for (const double value : {3e-23, 1e-30, -7e-37})
    expect_normalised(DType::f32, Values(222, value), 1e-5, Values(222, 0));
  expect_normalised(DType::f64, Values(222, 1e-200), 1e-5, Values(222, 0));
}

TEST(CpuGroupNorm, SumsOverManyImagesDoNotStall) {
  constexpr std::int64_t kImages = std::int64_t{1} << 18;
  const std::array<float, 2> x{1, -1};
  const std::array<float, 3> numbers{0.1F, 0, 1};
  std::vector<float> dx(2 * kImages);
  const TensorDesc repeated(DType::f32, {kImages, 1}, {0, 0});
  for (const char* strategy : {"small_planes", "planes"}) {
    const TensorDesc x_desc(DType::f32, {kImages, 2}, {0, 1});
    const TensorDesc grad(DType::f32, {kImages, 2}, {0, 0});
    const Plan plan = plan_group_norm_grad(x_desc, grad, repeated, repeated, {}, {}, {1}, {.strategy = strategy});
    Tensor dweight(plan.outputs()[1]);
    Tensor dbias(plan.outputs()[2]);
    plan.run({{x.data(), x_desc}, {numbers.data(), grad}, {&numbers[1], repeated}, {&numbers[2], repeated}},
             {{dx.data(), plan.outputs()[0]}, dweight.view(), dbias.view()});
    const double total = double{numbers[0]} * kImages;
    expect_accurate(dweight.values(), {total, -total}, total, DType::f32);
    expect_accurate(dbias.values(), {total, total}, total, DType::f32);
  }
}

TEST(CpuGroupNorm, OneShotCallsTakeAnyOfTheParameters) {
  const Tensor x(DType::f32, {1, 2}, {3, 5});
  const Tensor parameter(DType::f32, {2}, {2, 4});
  Tensor y(x.desc());
  Tensor mean({DType::f32, {1, 1}});
  Tensor rstd(mean.desc());
  group_norm(x.view(), parameter.view(), {}, y.view(), {1, 0});
  EXPECT_EQ(y.values(), (Values{-2, 4}));
  group_norm(x.view(), {}, parameter.view(), y.view(), mean.view(), rstd.view(), {1, 0});
  EXPECT_EQ(y.values(), (Values{1, 5}));
  Tensor dweight(parameter.desc());
  Tensor dbias(parameter.desc());
  group_norm_grad(x.view(), x.view(), mean.view(), rstd.view(), {}, {}, y.view(), dweight.view(), dbias.view(),
                  {1});
  EXPECT_EQ(dweight.values(), (Values{-3, 5}));
  EXPECT_EQ(dbias.values(), (Values{3, 5}));
}

TEST(CpuGroupNorm, RefusesBadArguments) {
  const TensorDesc x(DType::f16, {2, 6, 3});
  const TensorDesc stats(DType::f32, {2, 3});
  EXPECT_TRUE(fails_with([&] { plan_group_norm(x, {}, {}, {}); }, {"group_norm", "groups is 0"}));
  EXPECT_TRUE(fails_with([&] { plan_group_norm(x, {}, {}, {4}); }, {"groups is 4", "6 channels"}));
  EXPECT_TRUE(fails_with([&] { plan_group_norm({DType::f32, {6}}, {}, {}, {1}); }, {"x has shape (6"}));
  EXPECT_TRUE(fails_with([&] { plan_group_norm(x, {}, {}, {3, -1}); }, {"eps is -1"}));
  EXPECT_TRUE(
      fails_with([&] { plan_group_norm(x, TensorDesc(DType::f64, {6}), {}, {3}); }, {"weight has dtype float64"}));
  EXPECT_TRUE(fails_with([&] { plan_group_norm(x, {}, TensorDesc(DType::f32, {3}), {3}); }, {"bias has shape (3"}));
  EXPECT_TRUE(fails_with([&] { plan_group_norm_grad(x, stats, stats, stats, {}, {}, {3}); }, {"grad is float32"}));
  EXPECT_TRUE(
      fails_with([&] { plan_group_norm_grad(x, x, stats, stats, {}, {}, {2}); }, {"mean has shape (2, 3)"}));
  // Only the main result may be an input.
  Tensor square({DType::f32, {2, 2}});
  Tensor y(square.desc());
  Tensor rstd(square.desc());
  EXPECT_TRUE(fails_with([&] { group_norm(square.view(), {}, {}, y.view(), square.view(), rstd.view(), {2}); },
                         {"mean overlaps x"}));
}

}  // namespace
}  // namespace tilewright::testing
