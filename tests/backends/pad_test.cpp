#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/layout.h"
#include "support/accuracy.h"
#include "support/plans.h"

namespace tilewright::testing {
namespace {

struct Shapes {
  Dims unpadded;
  Dims padded;
  Margins pads;
  PadMode mode;
};

Margin random_margin(Random& random, std::int64_t length) {
  const auto side = [&]() -> std::int64_t {
    if (random.one_in(6)) return -random.between(0, length);
    return random.between(0, random.one_in(6) ? 2 * length + 40 : 3);
  };
  const Margin margin{side(), side()};
  return random.one_in(3) || margin.before + margin.after <= -length ? Margin{} : margin;
}

Shapes random_shapes(Random& random) {
  constexpr std::int64_t kMostElements = 20000;
  for (;;) {
    Shapes shapes{random.shape(random.between(1, 5), 3000), {}, {}, static_cast<PadMode>(random.between(0, 4))};
    if (random.one_in(6)) shapes.unpadded = {random.between(1, 3), random.between(300, 3000)};
    if (shapes.mode == PadMode::constant && random.one_in(10)) shapes.unpadded[0] = 0;
    for (const std::int64_t length : shapes.unpadded) {
      const Margin margin = shapes.pads.emplace_back(random_margin(random, length));
      shapes.padded.push_back(length + margin.before + margin.after);
    }
    if (dense_size(shapes.padded, 1) <= kMostElements) return shapes;
  }
}

BACKENDS_TEST(Pad, EveryStrategyMatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(600, [&](Random& random) {
    const Shapes shapes = random_shapes(random);
    Scalar::Bytes fill(random.pick({1, 2, 4, 4, 8, 3, 16, 40}));
    if (random.one_in(2)) std::ranges::generate(fill, [&] { return static_cast<std::byte>(random.bits()); });
    const auto x =
        TensorDesc::opaque(std::ssize(fill), shapes.unpadded, random_strides(random, shapes.unpadded, Role::input));
    sweep.expect_exact(random, x, [&](const PlanOptions& how) {
      return plan_pad(x, {shapes.pads, shapes.mode, Scalar::from_bytes(fill)}, how);
    });
  });
}

BACKENDS_TEST(Pad, TakesElementsLargerThanATile) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(10, [&](Random& random) {
    const auto x = TensorDesc::opaque(random.between(8000, 20000), {2, 3});
    const auto mode = static_cast<PadMode>(random.between(0, 4));
    sweep.expect_exact(random, x, [&](const PlanOptions& how) { return plan_pad(x, {{{1, 2}}, mode}, how); });
  });
}

/// Sweeps pad_grad over `grad`, against the reference in f64.
void expect_accurate_gradient(StrategySweep& sweep, const Tensor& grad, const PadGradOptions& options,
                              const Tensor& blank) {
  const auto exact = [&](const Values& values) {
    const Tensor wide(DType::f64, grad.desc().shape, values);
    Tensor dx({DType::f64, blank.desc().shape});
    plan_pad_grad(wide.desc(), options, {.backend = Backend::reference}).run({wide.view()}, {dx.view()});
    return dx.values();
  };
  Values values = grad.values();
  const Values expected = exact(values);
  for (double& value : values) value = std::isfinite(value) ? std::abs(value) : 0;
  double scale = 0;
  for (const double sum : exact(values)) scale = std::max(scale, sum);

  const std::array inputs{grad.view()};
  sweep.run([&](const PlanOptions& how) { return plan_pad_grad(grad.desc(), options, how); }, blank.desc().strides,
            [&](const Plan& plan) {
              Tensor dx = blank;  // NOLINT(performance-unnecessary-copy-initialization): written through its view.
              run_exactly(plan, inputs, dx.view());
              expect_accurate(dx.values(), expected, scale, dx.desc().dtype);
              EXPECT_TRUE(gaps_are_untouched(dx));
            });
}

BACKENDS_TEST(PadGrad, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(400, [&](Random& random) {
    const Shapes shapes = random_shapes(random);
    const DType dtype = random_float(random);
    Tensor grad({dtype, shapes.padded, random_strides(random, shapes.padded, Role::input)}, random.between(0, 3));
    Values values(grad.desc().elements());
    // An infinity must reach its own sum, and no neighbour's.
    for (double& value : values)
      value = random.one_in(300) ? std::numeric_limits<double>::infinity() : random.normal();
    grad.assign(values);
    const Tensor blank({dtype, shapes.unpadded, random_strides(random, shapes.unpadded, Role::output)},
                       random.between(0, 9));
    expect_accurate_gradient(sweep, grad, {shapes.pads, shapes.mode}, blank);
  });
}

TEST(CpuPadGrad, SkipsTheReadersOfAnEmptyGradient) {
  constexpr std::int64_t kLong = std::int64_t{1} << 40;
  Tensor dx({DType::f32, {2, 2, 6}});
  pad_grad({nullptr, {DType::f32, {kLong, 0, 8}}}, dx.view(), {{{kLong - 2, 0}, {-2, 0}, {1, 1}}, PadMode::edge});
  EXPECT_EQ(dx.values(), Values(24, 0));
}

TEST(CpuPadGrad, TheErrorOfALongSumDoesNotStallEither) {
  constexpr std::int64_t kTerms = 1 << 20;
  const float term = 0.1F;
  Tensor dx({DType::f32, {1, 2}});
  pad_grad({&term, {DType::f32, {kTerms, 2}, {0, 0}}}, dx.view(), {{{kTerms - 1, 0}, {0, 0}}, PadMode::edge});
  expect_accurate(dx.values(), Values(2, kTerms * double{term}), kTerms * term, DType::f32);
}

BACKENDS_TEST(PadGrad, LongSumsDoNotStall) {
  StrategySweep sweep(Coverage::those_that_apply);
  const std::int64_t pad = sweeps_are_on(Hardware::ascend) ? 3000 : 60000;
  for (const PadMode mode : {PadMode::edge, PadMode::reflect, PadMode::circular}) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      expect_accurate_gradient(sweep, Tensor(dtype, {pad + 2}, Values(pad + 2, 0.1)), {{{pad, 0}}, mode},
                               Tensor({dtype, {2}}));
      expect_accurate_gradient(sweep, Tensor(dtype, {pad + 2, 3}, Values(3 * (pad + 2), 0.1)),
                               {{{pad, 0}, {0, 0}}, mode}, Tensor({dtype, {2, 3}}));
    }
  }
}

}  // namespace
}  // namespace tilewright::testing
