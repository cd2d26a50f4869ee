// Layer, RMS and batch norm. They share their statistics with group norm, whose own tests are in
// group_norm_test.cpp.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/norm.h"
#include "support/calls.h"
#include "support/samples.h"

namespace tilewright::testing {
namespace {

using Descs = OperatorCall::Descs;
using Results = OperatorCall::Results;

Sample sample_of_last_axis(std::int64_t images) {
  return {{{DType::f32, {images, 8, 20, 24}}},
          {{"normalized_shape", Dims{24}}, {"weight", TensorDesc(DType::f32, {24})}}};
}
const SampleOf kLayerSample{"layer_norm", sample_of_last_axis};
const SampleOf kRmsSample{"rms_norm", sample_of_last_axis};

struct Input {
  TensorDesc desc;
  Values values;
};

struct Norm {
  NormForm form;
  Input x;
  std::int64_t first_axis = 1;  ///< Of those that the weight goes with.
  std::int64_t axes = 1;
  double eps = 1e-5;
  Activation activation{};
  std::optional<Input> mean{};
  std::optional<Input> variance{};
  std::optional<Input> weight{};
  std::optional<Input> bias{};

  Dims weight_shape() const {
    Dims shape;
    for (std::int64_t axis = first_axis; axis < first_axis + axes; ++axis) shape.push_back(x.desc.shape[axis]);
    return shape;
  }

  Plan plan(Descs in, const PlanOptions& how) const {
    std::size_t next = 1;
    const auto take = [&](const std::optional<Input>& input) {
      return input ? std::optional(in[next++]) : std::nullopt;
    };
    const std::array given{take(mean), take(variance), take(weight), take(bias)};
    const Layout layout = first_axis == 1 ? Layout::channels_first : Layout::channels_last;
    switch (form) {
      case NormForm::layer:
        return plan_layer_norm(in[0], given[2], given[3], {weight_shape(), eps, activation}, how);
      case NormForm::rms: return plan_rms_norm(in[0], given[2], {weight_shape(), eps, activation}, how);
      default:
        return plan_batch_norm(in[0], given[0], given[1], given[2], given[3], {eps, activation, layout}, how);
    }
  }

  OperatorCall call() const {
    OperatorCall made([norm = *this](Descs in, const PlanOptions& how) { return norm.plan(in, how); });
    made.with(x.desc, x.values);
    for (const std::optional<Input>& input : {mean, variance, weight, bias}) {
      if (input) made.with(input->desc, input->values);
    }
    return made;
  }
};

struct RandomNorm {
  Norm norm;
  double scale;  ///< What errors are measured against.
};

RandomNorm random_norm(Random& random) {
  const NormForm form =
      random.pick({NormForm::layer, NormForm::layer, NormForm::rms, NormForm::batch, NormForm::batch});
  Dims shape = random.shape(random.between(form == NormForm::batch ? 2 : 1, 4), 6000);
  if (random.one_in(6)) {
    shape = random.shape(shape.size(), 6);
    shape[random.between(0, std::ssize(shape) - 1)] = random.pick<std::int64_t>({700, 4100, 4200});
  }
  if (random.one_in(25)) shape[random.between(0, std::ssize(shape) - 1)] = 0;
  const DType dtype = random_float(random);
  const auto input = [&](DType type, const Dims& lengths, double spread, double centre) {
    const TensorDesc desc(type, lengths, random_strides(random, lengths, Role::input));
    return Input{desc, normal_values(random, desc.elements(), spread, centre)};
  };
  const double spread = random.pick({1.0, 1.0, 0.01,
                                     dtype == DType::f64   ? 1e250
                                     : dtype == DType::f16 ? 10
                                                           : 1e30});
  const double centre = spread * random.pick({0.0, 0.0, 1.9, 1000.0});
  Norm norm{form, input(dtype, shape, spread, centre)};
  if (!norm.x.values.empty() && random.one_in(8))
    norm.x.values[random.between(0, std::ssize(norm.x.values) - 1)] = std::nan("");
  if (form != NormForm::batch) norm.axes = random.between(1, std::ssize(shape));
  if (form != NormForm::batch || random.one_in(2)) norm.first_axis = std::ssize(shape) - norm.axes;
  norm.eps = random.pick({1e-5, 1e-5, 0.5});
  const auto parameter = [&](double own_spread = 1, double own_centre = 0) {
    return input(random.pick({dtype, DType::f32}), norm.weight_shape(), own_spread, own_centre);
  };
  if (form == NormForm::batch && spread < 100 && random.one_in(2)) {
    norm.mean = parameter(spread, centre);
    norm.variance = parameter(spread * spread / 8, spread * spread);
  }

  // The promise: the largest normalised value and the rounding of the mean, times the weight, and the bias.
  const double deviation = norm.mean ? std::sqrt(spread * spread + norm.eps) : spread;
  const double rounding = form == NormForm::rms ? 0 : 0x1p-23 / 4e-6 * std::abs(centre) / deviation;
  double scale = largest_magnitude(norm.call().exact()[0]) + rounding;
  if (!random.one_in(4)) norm.weight = parameter();
  if (form != NormForm::rms && !random.one_in(4)) norm.bias = parameter();
  if (norm.weight) scale *= largest_magnitude(norm.weight->values);
  if (norm.bias) scale += largest_magnitude(norm.bias->values);
  if (random.one_in(2))
    norm.activation =
        random.pick({Activation::relu(), Activation::silu(), Activation::leaky_relu(0.2), Activation::gelu()});
  return {norm, scale};
}

TEST(CpuNorm, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(400, [&](Random& random) {
    const RandomNorm made = random_norm(random);
    OperatorCall call = made.norm.call();
    call.scatter_outputs(random);
    const Values exact = call.exact()[0];
    call.sweep(sweep, [&](const Results& results, const Plan&) {
      expect_accurate(results[0], exact, made.scale, made.norm.x.desc.dtype);
    });
  });
}

TEST(CpuNorm, BitsDependOnNeitherThreadsNorAddresses) {
  for_random_cases(200, [&](Random& random) { random_norm(random).norm.call().expect_same_bits_on_any_threads(); });
}

TEST(CpuNorm, EveryStrategyWorksInPlace) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(80, [&](Random& random) {
    OperatorCall call = random_norm(random).norm.call();
    call.scatter_outputs(random);
    call.expect_works_in_place(sweep, 0);
  });
}

void expect_results(const Norm& norm, const Values& expected) {
  StrategySweep sweep(Coverage::those_that_apply);
  norm.call().sweep(sweep, [&](const Results& results, const Plan&) {
    expect_accurate(results[0], expected, largest_magnitude(expected), norm.x.desc.dtype);
  });
}

TEST(CpuNorm, EachLineIsScaledAndShiftedForItself) {
  // Pairs of a centre and a deviation, ordinary ones among them, as rows and as columns.
  constexpr std::int64_t kLines = 42;
  constexpr std::int64_t kLength = 70;
  const std::array<std::array<double, 2>, 6> kinds{
      {{0, 1}, {0x1p24, 2}, {0, 3e38}, {0, 0x1p-149}, {1, 4}, {0x1p126, 0x1p104}}};
  for (const NormForm form : {NormForm::layer, NormForm::rms}) {
    Values x;
    Values expected;
    for (std::int64_t i = 0; i < kLines * kLength; ++i) {
      const auto [centre, deviation] = kinds[i / kLength % kinds.size()];
      const double sign = i % 2 == 0 ? 1 : -1;
      x.push_back(centre + sign * deviation);
      expected.push_back(form == NormForm::layer ? sign : x.back() / std::hypot(centre, deviation));
    }
    for (const Dims& strides : {Dims{kLength, 1}, Dims{1, kLines}})
      expect_results({.form = form, .x = {{DType::f32, {kLines, kLength}, strides}, x}, .eps = 0}, expected);
  }
}

TEST(CpuNorm, GivenStatisticsNeedNotFoldIntoTheType) {
  const auto expect_normalised = [](double x, double mean, double variance, double weight, double eps) {
    const auto list = [](double value) { return Input{{DType::f32, {2}}, {value, value}}; };
    const Norm norm{.form = NormForm::batch,
                    .x = {{DType::f32, {1, 2, 20}}, Values(40, x)},
                    .eps = eps,
                    .mean = list(mean),
                    .variance = list(variance),
                    .weight = list(weight)};
    expect_results(norm, Values(40, (x - mean) / std::sqrt(variance + eps) * weight));
  };
  expect_normalised(0x1p-40, 0, 0x1p-140, 0x1p70, 0);             // rstd * weight overflows,
  expect_normalised(0x1p120, 0, 0x1p120, 0x1p-100, 0);            // or underflows;
  expect_normalised(0x1.8p127, 0x1p127, 1, 3, 0);                 // mean * rstd * weight overflows;
  expect_normalised(0x1.8p127, -0x1.8p127, 0x1p120, 0x1p-90, 0);  // x - mean does;
  expect_normalised(0x1p60, 0, 0x1.8p127, 1, 0x1.8p127);          // variance + eps does.
}

TEST(CpuNorm, WorkspaceDoesNotGrowWithAnUnweightedLine) {
  const TensorDesc x(DType::f32, {2, std::int64_t{1} << 32});
  EXPECT_LT(plan_layer_norm(x, {}, {}, {{x.shape[1]}}, {.target = named_target("avx2")}).workspace_bytes(),
            1 << 24);
}

TEST(CpuNorm, OneShotCallsTakeAnyOfTheParameters) {
  const Tensor x(DType::f32, {2, 2}, {3, 5, 7, -1});
  const Tensor parameter(DType::f32, {2}, {1, 4});
  Tensor y(x.desc());
  layer_norm(x.view(), {}, parameter.view(), y.view(), {{2}, 0});
  EXPECT_EQ(y.values(), (Values{0, 5, 2, 3}));
  batch_norm(x.view(), parameter.view(), parameter.view(), {}, {}, y.view(), {0});
  EXPECT_EQ(y.values(), (Values{2, 0.5, 6, -2.5}));
  rms_norm(x.view(), parameter.view(), y.view(), {{2}, 0});
  expect_accurate(y.values(), {3 / std::sqrt(17), 20 / std::sqrt(17), 1.4, -0.8}, 5, DType::f32);
  const std::array operands{x.view()};
  layer_norm(x.view(), {}, {}, operands, y.view(), {{2}, 0, {}, {Expr() * Expr::operand(1), {x.desc()}}});
  EXPECT_EQ(y.values(), (Values{-3, 5, 7, 1}));
}

}  // namespace
}  // namespace tilewright::testing
