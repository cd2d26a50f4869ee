#include <algorithm>
#include <cmath>
#include <limits>

#include "support/calls.h"

namespace tilewright::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Descs = OperatorCall::Descs;
using Results = OperatorCall::Results;

/// Without p, the sum. The reference's f64 stays f64.
OperatorCall reduction(std::optional<double> p, const Dims& axes = {}, bool keepdims = false, double floor = 0,
                       bool widen = false) {
  return OperatorCall([=](Descs in, const PlanOptions& how) {
    const auto dtype = widen && size_of(in[0].dtype) == 2 ? std::optional(DType::f32) : std::nullopt;
    return p ? plan_lp_norm(in[0], {*p, axes, keepdims, floor, dtype}, how)
             : plan_sum(in[0], {axes, keepdims, dtype}, how);
  });
}

OperatorCall gradient(double p, const Dims& axes = {}) {
  return OperatorCall(
      [=](Descs in, const PlanOptions& how) { return plan_lp_norm_grad(in[0], in[1], in[2], {p, axes}, how); });
}

struct Lines {
  TensorDesc desc;
  Dims axes;
  Values values;
  double p;
};

Lines random_lines(Random& random) {
  Dims shape = random.shape(random.between(0, 4), 4000);
  if (!shape.empty() && random.one_in(4)) {
    shape = random.shape(shape.size(), 24);
    shape[random.between(0, std::ssize(shape) - 1)] = random.between(300, 1500);
  }
  Dims axes;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (random.one_in(2)) axes.push_back(random.one_in(2) ? axis : axis - std::ssize(shape));
  }
  if (!shape.empty() && random.one_in(25)) shape[0] = 0;
  const DType dtype = random_float(random);
  const TensorDesc desc(dtype, shape, random_strides(random, shape, Role::input));
  const double extreme = dtype == DType::f64 ? 1e250 : dtype == DType::f16 ? 30 : 1e30;
  Values values = normal_values(random, desc.elements(), random.pick({1.0, 1.0, extreme, 1 / extreme}));
  const std::int64_t zero_one_in = random.pick({1 << 30, 1 << 30, 10, 1});
  for (double& value : values) value = random.one_in(zero_one_in) ? 0 : value;
  if (!values.empty() && random.one_in(4))
    values[random.between(0, std::ssize(values) - 1)] = random.pick({kNan, kInfinity, -extreme});
  double p = random.pick(
      {0.0, 1.0, 2.0, 2.0, 3.0, kInfinity, -kInfinity, 0.5, 1.5, 4.0, -1.0, -2.5, 0.7, 2.3, -1.1, 50.0, 0.05});
  if (values.empty()) p = std::min(std::abs(p), 4.0);
  return {desc, axes, values, p};
}

/// What does not fit the type is infinite, and the smallest numbers have fewer digits.
void expect_close(double actual, double exact, double scale, DType dtype) {
  const double largest = dtype == DType::f16    ? 65520
                         : dtype == DType::bf16 ? 0x1.ffp127
                         : dtype == DType::f32  ? 0x1p128
                                                : kInfinity;
  if (std::abs(exact) >= largest) exact *= kInfinity;
  const double least = dtype == DType::f64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  expect_accurate({actual}, {exact}, std::isfinite(exact) ? std::max(scale, least) : 0, dtype);
}

/// Each norm is held to its own size, which is more than is promised.
void expect_accurate_norms(StrategySweep& sweep, const OperatorCall& call, const Values& exact,
                           const Values& scales) {
  call.sweep(sweep, [&](const Results& results, const Plan& plan) {
    for (std::size_t i = 0; i < exact.size() && !::testing::Test::HasFailure(); ++i) {
      expect_close(results[0][i], exact[i], scales[i], plan.outputs()[0].dtype);
    }
  });
}

BACKENDS_TEST(Reduce, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(400, [&](Random& random) {
    const Lines lines = random_lines(random);
    const auto p = random.one_in(6) ? std::nullopt : std::optional(lines.p);
    OperatorCall call = reduction(p, lines.axes, random.one_in(2), random.pick({0.0, 0.0, 2.0}), random.one_in(2));
    call.with(lines.desc, lines.values, random.between(0, 3)).scatter_outputs(random);
    const Values exact = call.exact()[0];
    expect_accurate_norms(sweep, call, exact,
                          p ? exact : reduction(1, lines.axes).with(lines.desc, lines.values).exact()[0]);
  });
}

using PlanStatistic = Plan (*)(const TensorDesc&, const SumOptions&, const PlanOptions&);

OperatorCall statistic(PlanStatistic plan, const Dims& axes = {}, bool keepdims = false) {
  return OperatorCall([=](Descs in, const PlanOptions& how) { return plan(in[0], {axes, keepdims}, how); });
}

TEST(CpuReduce, EveryStrategyGivesMeansAndExtremes) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(300, [&](Random& random) {
    const Lines lines = random_lines(random);
    const PlanStatistic plan = lines.values.empty() ? plan_mean : random.pick({plan_mean, plan_amax, plan_amin});
    OperatorCall call = statistic(plan, lines.axes, random.one_in(2));
    call.with(lines.desc, lines.values, random.between(0, 3)).scatter_outputs(random);
    const Values exact = call.exact()[0];
    if (exact.empty()) return;
    if (plan == plan_mean) {
      Values magnitudes = lines.values;
      for (double& value : magnitudes) value = std::abs(value);
      expect_accurate_norms(sweep, call, exact,
                            statistic(plan, lines.axes).with(lines.desc, magnitudes).exact()[0]);
    } else {
      call.sweep(sweep,
                 [&](const Results& results, const Plan&) { expect_accurate(results[0], exact, 0, DType::f64); });
    }
    if (random.one_in(4)) call.expect_same_bits_on_any_threads();
  });
}

TEST(CpuReduce, AMeanDoesNotOverflowWhereItsSumWould) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const auto& [dtype, largest] : {std::pair<DType, double>{DType::f32, std::numeric_limits<float>::max()},
                                       {DType::bf16, 0x1.fep127},
                                       {DType::f64, std::numeric_limits<double>::max()}}) {
    for (const std::int64_t count : {2, 3, 7, 25, 41, 1000}) {
      Values values(2 * count, largest);
      std::fill_n(values.begin(), count, -largest);
      expect_accurate_norms(sweep, statistic(plan_mean, {1}).with(dtype, {2, count}, values), {-largest, largest},
                            {largest, largest});
    }
  }
}

TEST(CpuReduce, TheExtremeOfNothingIsRefused) {
  EXPECT_TRUE(fails_with([] { plan_amax({DType::f32, {3, 0}}, {{1}}); }, {"amax:", "x has shape (3, 0)"}));
  EXPECT_TRUE(fails_with([] { plan_amin({DType::f32, {0, 0}}, {{0}}); }, {"amin:", "x has shape (0, 0)"}));
  EXPECT_EQ(plan_amax({DType::f32, {3, 0}}, {{0}}).outputs()[0].shape, Dims{0});
}

/// The gradient as the reference gives it from norms that were never rounded.
Values exact_gradient(const OperatorCall& call, double p, const Dims& axes) {
  const auto [x, grad] = std::pair{&call.input(0), &call.input(2)};
  const Values norms = reduction(p, axes).with(DType::f64, x->desc().shape, x->values()).exact()[0];
  OperatorCall wide = gradient(p, axes);
  wide.with(DType::f64, x->desc().shape, x->values()).with(DType::f64, grad->desc().shape, norms);
  return wide.with(DType::f64, grad->desc().shape, grad->values()).exact()[0];
}

OperatorCall random_gradient(Random& random, const Lines& lines) {
  OperatorCall forward = reduction(lines.p, lines.axes, random.one_in(2));
  const Values norms = forward.with(lines.desc, lines.values).exact()[0];
  const Dims shape = forward.plan().outputs()[0].shape;
  const auto dtype = [&] {
    return size_of(lines.desc.dtype) == 2 && random.one_in(2) ? DType::f32 : lines.desc.dtype;
  };
  OperatorCall call = gradient(lines.p, lines.axes);
  call.with(lines.desc, lines.values, random.between(0, 3));
  call.with({dtype(), shape, random_strides(random, shape, Role::output)}, norms);
  call.with({dtype(), shape, random_strides(random, shape, Role::input)}, normal_values(random, std::ssize(norms)));
  call.scatter_outputs(random);
  return call;
}

bool a_ratio_underflows(const OperatorCall& call) {
  double least = 0;
  for (const double norm : call.input(1).values())
    least = std::max(least, norm * std::numeric_limits<float>::min());
  return std::ranges::any_of(call.input(0).values(), [&](double x) { return x != 0 && std::abs(x) < least; });
}

BACKENDS_TEST(Reduce, EveryStrategyOfTheGradientIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(250, [&](Random& random) {
    const Lines lines = random_lines(random);
    const OperatorCall call = random_gradient(random, lines);
    const bool is_coarse = size_of(call.input(1).desc().dtype) == 2;
    // Ascend gives 0 where x / norm underflows, as its page says. That is wrong only for p < 1.
    if (sweeps_are_on(Hardware::ascend) && !is_coarse && lines.p > 0 && lines.p < 1 && a_ratio_underflows(call))
      return;
    const Values exact = is_coarse ? exact_gradient(call, lines.p, lines.axes) : call.exact()[0];
    expect_accurate_norms(sweep, call, exact, Values(exact.size(), largest_magnitude(exact)));
  });
}

BACKENDS_TEST(Reduce, TheGradientLosesNothingToARoundedNorm) {
  StrategySweep sweep(Coverage::those_that_apply);
  Random random(1);
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32, DType::f64}) {
    for (const double p : {0.5, 2.0, 3.0, 2.3, -2.0, 32.0, -50.0, 1000.0, 1e6}) {
      // Ascend has nothing wider than float32 for the ratios, whose rounding the power magnifies.
      if (sweeps_are_on(Hardware::ascend) && std::abs(p) > 50) continue;
      SCOPED_TRACE(p);
      // Elements so close that several share the gradient. In float16, some of their norms overflow.
      const Values x = normal_values(random, 3 * 300, 1e4 / std::max(std::abs(p), 4.0), 1e4);
      OperatorCall call = gradient(p, {1});
      call.with(dtype, {3, 300}, x).with(dtype, {3}, reduction(p, {1}).with(dtype, {3, 300}, x).exact()[0]);
      const Values exact = exact_gradient(call.with(dtype, {3}, {1, -3, 0.5}), p, {1});
      expect_accurate_norms(sweep, call, exact, Values(exact.size(), largest_magnitude(exact)));
    }
  }
}

BACKENDS_TEST(Reduce, AZeroHasNoGradientWhereTheOthersOverflow) {
  StrategySweep sweep(Coverage::those_that_apply);
  // For p = 1/32, each of the 32 ones has 2^155 times its line's gradient.
  Values x(66, 1);
  x[0] = x[33] = 0;
  Values expected(33, -kInfinity);
  expected.resize(66, 0x1p55);
  expected[0] = expected[33] = 0;
  OperatorCall call = gradient(1.0 / 32, {1});
  call.with(DType::bf16, {2, 33}, x).with(DType::bf16, {2}, {kInfinity, kInfinity});
  call.with(DType::bf16, {2}, {-1, 0x1p-100});
  call.sweep(sweep, [&](const Results& results, const Plan&) { EXPECT_EQ(results[0], expected); });
}

BACKENDS_TEST(Reduce, ANormOfZeroHasNoGradientEvenAtAnInfinity) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const DType dtype : {DType::f32, DType::bf16}) {
    OperatorCall call = gradient(-1);
    call.with(dtype, {3}, {0, kInfinity, 2}).with(dtype, {}, {0}).with(dtype, {}, {1});
    call.sweep(sweep, [](const Results& results, const Plan&) { EXPECT_EQ(results[0], Values(3, 0)); });
  }
}

TEST(CpuReduce, ASumThatFitsItsTypeDoesNotOverflow) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const auto& [dtype, huge] :
       {std::pair{DType::f32, 0x1p127}, {DType::bf16, 0x1p127}, {DType::f64, 0x1p1023}}) {
    // Three columns: one whose halves cancel but for an element, an ordinary one, and one that does overflow.
    constexpr std::int64_t kRows = 201;
    Values x;
    for (std::int64_t row = 0; row < kRows; ++row)
      x.insert(x.end(), {row <= kRows / 2 ? huge : -huge, 0x1p-100, -huge});
    reduction(std::nullopt, {0})
        .with(dtype, {kRows, 3}, x)
        .sweep(sweep, [&, &first = huge](const Results& results, const Plan&) {
          EXPECT_EQ(results[0], (Values{first, kRows * 0x1p-100, -kInfinity}));
        });
  }
}

CPU_AND_CUDA_TEST(Reduce, SignsAndTiesAreRightInPairsOfVectorsAndInTheRest) {
  StrategySweep sweep(Coverage::those_that_apply);
  // With eight lanes: a pair of vectors, a single one and a ragged one.
  constexpr std::int64_t kLength = 27;
  for (const double p : {1.0, kInfinity}) {
    Values x(kLength);
    Values expected(kLength);
    for (std::int64_t i = 0; i < kLength; ++i) {
      const double sign = i % 2 == 0 ? 1 : -1;
      x[i] = 5 * sign;
      expected[i] = p == 1 ? kLength * sign : sign;
    }
    OperatorCall call = gradient(p);
    call.with(DType::f64, {kLength}, x).with(DType::f64, {}, {p == 1 ? 5.0 * kLength : 5.0});
    expect_accurate_norms(sweep, call.with(DType::f64, {}, {kLength}), expected, Values(kLength, 1));
  }
}

CPU_AND_CUDA_TEST(Reduce, BitsDependOnNeitherThreadsNorAddresses) {
  for_random_cases(120, [&](Random& random) {
    const Lines lines = random_lines(random);
    reduction(lines.p, lines.axes).with(lines.desc, lines.values).expect_same_bits_on_any_threads();
    random_gradient(random, random_lines(random)).expect_same_bits_on_any_threads();
  });
}

BACKENDS_TEST(Reduce, TheGradientWorksInPlace) {
  StrategySweep sweep;
  for_random_cases(
      100, [&](Random& random) { random_gradient(random, random_lines(random)).expect_works_in_place(sweep, 0); });
}

void expect_norm(DType dtype, const Values& x, double p, double expected) {
  SCOPED_TRACE(p);
  StrategySweep sweep(Coverage::those_that_apply);
  expect_accurate_norms(sweep, reduction(p).with(dtype, {std::ssize(x)}, x), {expected}, {expected});
}

CPU_AND_CUDA_TEST(Reduce, NormsThatFitTheirTypeNeitherOverflowNorUnderflow) {
  expect_norm(DType::f32, {3e20, 4e20}, 2, 5e20);
  expect_norm(DType::f32, {3e-30, 4e-30}, 2, 5e-30);
  expect_norm(DType::f32, {0x3p-140, -0x4p-140}, 2, 0x5p-140);
  expect_norm(DType::f64, {3e200, 4e200}, 2, 5e200);
  expect_norm(DType::f64, {0x3p-1070, 0x4p-1070}, 2, 0x5p-1070);
  expect_norm(DType::f16, {600, 800}, 2, 1000);
  expect_norm(DType::f32, {3e37, 4e37, 5e37}, 3, 6e37);
  expect_norm(DType::f32, {3e-40, 1, 3e38}, -2, static_cast<float>(3e-40));
  expect_norm(DType::f32, {3e38, 3e38}, -1, 1.5e38);
  expect_norm(DType::f32, {1, 7, 7.0001}, 1e300, static_cast<float>(7.0001));
  expect_norm(DType::f32, {0, 7, 0}, 1e-300, 7);
  expect_norm(DType::f32, {3e38, 3e38}, 2, kInfinity);
  OperatorCall call = gradient(2);
  call.with(DType::f32, {2}, {3e20, 4e20}).with(DType::f32, {}, {5e20}).with(DType::f32, {}, {1});
  expect_accurate(call.results(call.plan())[0], {0.6, 0.8}, 0.8, DType::f32);
}

BACKENDS_TEST(Reduce, AnExtremeLineLeavesItsNeighboursAlone) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(20, [&](Random& random) {
    Values x = normal_values(random, 400);
    const double scale = random.pick({1e-38, 1e-20, 1e20, 1e36});
    for (double& value : std::span(x).first(40)) value *= scale;
    OperatorCall call = reduction(random.pick({2.0, 3.0, 0.5, 7.5, -0.5, -7.5}), {1});
    const Values exact = call.with(DType::f32, {10, 40}, x).exact()[0];
    expect_accurate_norms(sweep, call, exact, exact);
  });
}

CPU_AND_CUDA_TEST(Reduce, TinyExponentsFindTheFewElementsOfALongLine) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f64}) {
    if (dtype == DType::f64 && sweeps_are_on(Hardware::cuda)) continue;  // It is refused.
    Values x(1300, 0);
    x[3] = x[700] = -0x1p-100;
    x[1299] = 0x1p-36;
    expect_norm(dtype, x, 1.0 / 64, 0x1p28);
    std::ranges::fill(x, kInfinity);
    x[3] = x[700] = 1;
    expect_norm(dtype, x, -1.0 / 32, 0x1p-32);
  }
}

TEST(CpuReduce, FewColumnsAreFolded) {
  const Plan plan = plan_sum({DType::f32, {10000, 5}}, {{0}}, {.target = named_target("avx2")});
  EXPECT_EQ(plan.strategy(), "few_columns");
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(20, [&](Random& random) {
    const Dims shape{random.between(1, 3), random.pick({128, 333, 4100}), random.between(2, 16)};
    OperatorCall call = reduction(random.pick({1.0, 2.0, 2.3, -kInfinity}), {1});
    call.with(random.pick({DType::f32, DType::f16, DType::f64}), shape,
              normal_values(random, shape[0] * shape[1] * shape[2]));
    const Values exact = call.exact()[0];
    expect_accurate_norms(sweep, call, exact, exact);
    call.expect_same_bits_on_any_threads();
  });
}

TEST(CpuReduce, AGradientThatFitsItsTypeDoesNotOverflow) {
  OperatorCall call = gradient(0.25);
  call.with(DType::f32, {1}, {-0x1p-100}).with(DType::f32, {}, {0x1p100}).with(DType::f32, {}, {0x1p-40});
  expect_accurate(call.results(call.plan())[0], {-0x1p110}, 0x1p110, DType::f32);
}

BACKENDS_TEST(Reduce, SmallExponentsDoNotMagnifyRounding) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(6, [&](Random& random) {
    for (const double p : {0.0625, -0.0625, 0.1, 0.25, 0.5, 0.01}) {
      const auto length = static_cast<std::int64_t>(std::min(std::exp2(std::abs(p) * 110), 3000.0));
      // Equal terms round the same way.
      const Values x = normal_values(random, 9 * length, random.pick({0.0, 1.0}), random.normal());
      for (const DType dtype : {DType::f32, DType::f64}) {
        OperatorCall call = reduction(p, {1});
        const Values exact = call.with(dtype, {9, length}, x).exact()[0];
        expect_accurate_norms(sweep, call, exact, exact);
      }
    }
  });
}

TEST(CpuReduce, LongSumsDoNotStall) {
  constexpr std::int64_t kLength = std::int64_t{1} << 25;
  for (const float value : {1.0F, 0.1F}) {
    const std::vector<float> x(2 * kLength, value);
    for (const double p : {0.0, 1.0, 2.0, 3.0}) {
      const double expected = p == 0 ? kLength : value * std::pow(kLength, 1 / p);
      std::array<float, 2> y{};
      lp_norm({x.data(), {DType::f32, {kLength}}}, {y.data(), {DType::f32, {}}}, {p});
      expect_accurate({y[0]}, {expected}, expected, DType::f32);
      if (p != 1) continue;
      lp_norm({x.data(), {DType::f32, {kLength, 2}}}, {y.data(), {DType::f32, {2}}}, {p, {0}});
      expect_accurate({y[0], y[1]}, {expected, expected}, expected, DType::f32);
    }
  }
}

TEST(CpuReduce, TiesShareTheGradientAndAFloorDoesNotVanish) {
  OperatorCall call = gradient(kInfinity);
  call.with(DType::f32, {4}, {2, -2, 1, 0}).with(DType::f32, {}, {2}).with(DType::f32, {}, {3});
  EXPECT_EQ(call.results(call.plan())[0], (Values{1.5, -1.5, 0, 0}));
  OperatorCall floored = reduction(2, {}, false, 1e-12);
  floored.with(DType::f16, {3}, {0, 0, 0});
  EXPECT_EQ(floored.results(floored.plan())[0], Values{0x1p-23});
}

TEST(CpuReduce, RefusesBadArguments) {
  const TensorDesc x(DType::f32, {2, 0, 3});
  EXPECT_TRUE(fails_with([&] { plan_lp_norm(x, {kNan}); }, {"lp_norm", "p is nan"}));
  EXPECT_TRUE(fails_with([&] { plan_lp_norm(x, {.floor = kNan}); }, {"floor is nan"}));
  EXPECT_TRUE(fails_with([&] { plan_lp_norm(x, {kInfinity, {1}}); }, {"p is inf", "empty"}));
  EXPECT_TRUE(fails_with([&] { plan_sum(x, {{3}}); }, {"sum", "axes is 3", "-3 to 2"}));
  EXPECT_TRUE(fails_with([&] { plan_sum({DType::i32, {2}}); }, {"x has dtype int32"}));
  EXPECT_TRUE(fails_with([&] { plan_lp_norm_grad(x, x, x, {2, {0}}); }, {"norm has shape", "(0, 3) or (1, 0, 3)"}));
}

}  // namespace
}  // namespace tilewright::testing
