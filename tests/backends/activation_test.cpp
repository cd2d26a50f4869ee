#include <algorithm>
#include <cmath>
#include <limits>

#include "support/calls.h"

namespace tilewright::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

OperatorCall random_call(Random& random) {
  Activation activation = random.pick(
      {Activation{}, Activation::relu(), Activation::silu(), Activation::silu(1.702), Activation::silu(-0.5)});
  if (sweeps_are_on(Hardware::cpu) && random.one_in(2))
    activation = parse_activation(kActivationNames[random.between(0, std::ssize(kActivationNames) - 1)]);
  const Dims shape = random.shape(random.between(0, 4), 6000);
  const TensorDesc x(random.pick({DType::f32, DType::f16, DType::bf16, DType::f64}), shape,
                     random_strides(random, shape, Role::input));
  Values values = normal_values(random, x.elements(), random.pick({1.0, 1.0, 300.0}));
  values[random.between(0, std::ssize(values) - 1)] = random.pick({1.0, kInfinity, -kInfinity, std::nan("")});
  OperatorCall call(
      [=](OperatorCall::Descs in, const PlanOptions& how) { return plan_activate(in[0], {activation}, how); });
  call.with(x, values, random.between(0, 3)).scatter_outputs(random);
  return call;
}

BACKENDS_TEST(Activation, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(150, [&](Random& random) {
    const OperatorCall call = random_call(random);
    const Values exact = call.exact()[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      expect_accurate(results[0], exact, std::max(largest_magnitude(exact), 1e-3), plan.outputs()[0].dtype);
    });
  });
}

BACKENDS_TEST(Activation, IsRepeatableAndWorksInPlace) {
  StrategySweep sweep;
  for_random_cases(40, [&](Random& random) {
    const OperatorCall call = random_call(random);
    call.expect_same_bits_on_any_threads();
    call.expect_works_in_place(sweep, 0);
  });
}

TEST(CpuActivation, SiluUnderflowsGradually) {
  StrategySweep sweep;
  for (const DType dtype : {DType::f32, DType::f64}) {
    // With the small slope, x is so large that results are normal numbers far into the sigmoid's tail.
    for (const double slope : {1.0, -0x1p-20}) {
      Values x{1};
      for (int i = 0; i < 70; ++i) x.push_back(((dtype == DType::f64 ? -700 : -80) - i) / slope);
      OperatorCall call([=](OperatorCall::Descs in, const PlanOptions& how) {
        return plan_activate(in[0], {Activation::silu(slope)}, how);
      });
      const Values exact = call.with(dtype, {std::ssize(x)}, x).exact()[0];
      const double relative = dtype == DType::f64 ? 1e-14 : 4e-6;
      const double step = dtype == DType::f64 ? 0x1p-1074 : 0x1p-149;
      call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
        for (std::size_t i = 0; i < x.size(); ++i)
          ASSERT_LE(std::abs(results[0][i] - exact[i]), relative * std::abs(exact[i]) + step) << x[i];
      });
    }
  }
}

TEST(CpuActivation, SiluHasItsLimits) {
  const Tensor x(DType::f32, {4}, {-kInfinity, -1e30, 0x1p100, kInfinity});
  Tensor y(x.desc());
  activate(x.view(), y.view(), {Activation::silu()});
  EXPECT_EQ(y.values(), (Values{0, 0, 0x1p100, kInfinity}));
  EXPECT_TRUE(
      fails_with([&] { plan_activate(x.desc(), {{Activation::Kind::relu, 2}}); }, {"activate", "slope is 2"}));
  EXPECT_TRUE(fails_with([&] { plan_activate(x.desc(), {Activation::silu(kInfinity)}); }, {"slope is inf"}));
}

}  // namespace
}  // namespace tilewright::testing
