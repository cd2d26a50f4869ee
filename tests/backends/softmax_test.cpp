#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/softmax.h"
#include "support/calls.h"

namespace tilewright::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Call {
  SoftmaxKind kind = SoftmaxKind::softmax;
  std::int64_t axis = -1;
  std::optional<DType> dtype{};
  Masked masked = Masked::nan;

  bool is_gradient() const { return kind >= SoftmaxKind::softmax_grad; }

  Plan plan(const TensorDesc& x, const TensorDesc& grad, const PlanOptions& how) const {
    switch (kind) {
      case SoftmaxKind::softmax: return plan_softmax(x, {axis, dtype, masked}, how);
      case SoftmaxKind::log_softmax: return plan_log_softmax(x, {axis, dtype}, how);
      case SoftmaxKind::softmax_grad: return plan_softmax_grad(x, grad, {axis}, how);
      default: return plan_log_softmax_grad(x, grad, {axis}, how);
    }
  }

  void run(const Plan& plan, const Tensor& x, const Tensor& grad, Tensor& out) const {
    const std::array inputs{x.view(), grad.view()};
    run_exactly(plan, std::span(inputs).first(is_gradient() ? 2 : 1), out.view());
  }

  /// The reference's result in f64.
  Values exact(const Dims& shape, const Values& x, const Values& grad) const {
    const Call wide{kind, axis, {}, masked};
    Tensor out({DType::f64, shape});
    wide.run(wide.plan(out.desc(), out.desc(), {.backend = Backend::reference}), Tensor(DType::f64, shape, x),
             Tensor(DType::f64, shape, grad), out);
    return out.values();
  }

  /// What errors are measured against: the largest output or, where terms can cancel, the largest output of the
  /// formula on absolute values.
  double scale(const Dims& shape, Values x, Values grad) const {
    if (is_gradient()) std::ranges::transform(grad, grad.begin(), [](double value) { return std::abs(value); });
    const Values results = exact(shape, x, grad);
    double largest = 0;
    for (std::size_t i = 0; i < results.size(); ++i) {
      // Both gradients are a - b, with a and b now positive; a + b is wanted.
      const double a = !is_gradient() ? 0 : kind == SoftmaxKind::softmax_grad ? x[i] * grad[i] : grad[i];
      if (std::isfinite(results[i])) largest = std::max(largest, std::abs(2 * a - results[i]));
    }
    return largest;
  }
};

struct RandomCase {
  Call call;
  Tensor x;
  Tensor grad;
  Tensor blank;
};

RandomCase random_case(Random& random) {
  Call call{static_cast<SoftmaxKind>(random.between(0, 3))};
  Dims shape = random.shape(random.between(1, 4), 4000);
  call.axis = random.between(0, std::ssize(shape) - 1);
  if (random.one_in(5)) {
    shape = random.shape(shape.size(), 24);
    shape[call.axis] = random.between(300, 1500);
  }
  if (random.one_in(8)) shape[call.axis] = std::int64_t{1} << random.between(0, 4);
  const DType dtype = random_float(random);
  if (!call.is_gradient() && size_of(dtype) == 2 && random.one_in(2)) call.dtype = DType::f32;
  if (random.one_in(2)) call.masked = Masked::zero;

  const auto tensor = [&](DType type, Role role) {
    return Tensor({type, shape, random_strides(random, shape, role)}, random.one_in(2) ? 0 : random.between(1, 9));
  };
  RandomCase made{call, tensor(dtype, Role::input), tensor(dtype, Role::input),
                  tensor(call.dtype.value_or(dtype), Role::output)};
  Values values(made.x.desc().elements());
  for (double& value : values) value = random.normal();
  made.grad.assign(values);
  const double spread = random.pick({0.01, 1.0, 5.0, 60.0});
  const double centre = random.pick({0.0, 0.0, -1000.0, 1000.0});
  const std::int64_t masked_one_in = call.is_gradient() ? 1 << 30 : random.pick({1 << 30, 1 << 30, 10, 2});
  for (double& value : values)
    value = random.one_in(masked_one_in) ? -kInfinity : centre + spread * random.normal();
  if (call.is_gradient()) {
    const SoftmaxKind forward =
        call.kind == SoftmaxKind::softmax_grad ? SoftmaxKind::softmax : SoftmaxKind::log_softmax;
    values = Call{forward, call.axis}.exact(shape, values, values);
  }
  if (random.one_in(6))
    values[random.between(0, std::ssize(values) - 1)] = call.is_gradient() ? kNan : random.pick({kNan, kInfinity});
  made.x.assign(values);
  return made;
}

BACKENDS_TEST(Softmax, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(250, [&](Random& random) {
    const RandomCase c = random_case(random);
    const Dims& shape = c.x.desc().shape;
    const Values exact = c.call.exact(shape, c.x.values(), c.grad.values());
    const double scale = c.call.scale(shape, c.x.values(), c.grad.values());
    const Planner planner = [&](const PlanOptions& how) { return c.call.plan(c.x.desc(), c.grad.desc(), how); };
    sweep.run(planner, c.blank.desc().strides, [&](const Plan& plan) {
      Tensor out = c.blank;
      c.call.run(plan, c.x, c.grad, out);
      expect_accurate(out.values(), exact, scale, out.desc().dtype);
      // With the elements blanked again, nothing else may differ.
      for (std::byte* element : out.elements())
        std::fill_n(element, out.desc().element_bytes(), c.blank.memory()[0]);
      EXPECT_TRUE(same_memory(out, c.blank));
    });
  });
}

/// Each result is held to its own size, give or take the step between subnormal numbers.
BACKENDS_TEST(Softmax, TinyProbabilitiesUnderflowGradually) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const DType dtype : {DType::f32, DType::bf16, DType::f64}) {
    const double step = dtype == DType::f64 ? 0x1p-1074 : dtype == DType::f32 ? 0x1p-149 : 0x1p-133;
    const double relative = dtype == DType::f64 ? 1e-14 : dtype == DType::f32 ? 4e-6 : 0x1p-8;
    for (const auto& [shape, axis] : {std::pair{Dims{40, 2}, 1}, {Dims{3, 700}, 1}, {Dims{300, 20}, 0}}) {
      // Each line starts with its maximum. The rest go from normal probabilities to those that round to zero.
      Values values(shape[0] * shape[1]);
      for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const bool is_first = axis == 0 ? i < shape[1] : i % shape[1] == 0;
        values[i] = is_first ? 0 : (dtype == DType::f64 ? -705 : -75) - static_cast<double>(i % 47);
      }
      const Tensor x(dtype, shape, values);
      for (double& value : values) value = value == 0 ? 1 : 0;
      const Tensor grad(dtype, shape, values);
      for (const SoftmaxKind kind : {SoftmaxKind::softmax, SoftmaxKind::log_softmax_grad}) {
        const Call call{kind, axis};
        const Values exact = call.exact(shape, x.values(), grad.values());
        sweep.run([&](const PlanOptions& how) { return call.plan(x.desc(), grad.desc(), how); }, x.desc().strides,
                  [&](const Plan& plan) {
                    Tensor out(x.desc());
                    call.run(plan, x, grad, out);
                    const Values actual = out.values();
                    for (std::size_t i = 0; i < exact.size(); ++i)
                      ASSERT_LE(std::abs(actual[i] - exact[i]), relative * std::abs(exact[i]) + step)
                          << "element " << i;
                  });
      }
    }
  }
}

TEST(CpuSoftmax, BitsDependOnNeitherThreadsNorAddresses) {
  const int threads_before = get_num_threads();
  set_num_threads(8);
  for_random_cases(120, [&](Random& random) {
    const RandomCase c = random_case(random);
    const auto result = [&](int cores, std::int64_t misalignment) {
      Tensor x(c.x.desc(), misalignment);
      x.assign(c.x.values());
      Tensor out(c.blank.desc(), misalignment);
      const PlanOptions how{.target = tiny_target(instruction_sets().back(), cores),
                            .output_strides = {out.desc().strides}};
      c.call.run(c.call.plan(x.desc(), c.grad.desc(), how), x, c.grad, out);
      return out.values();
    };
    const Values alone = result(1, 0);
    for (const int cores : {2, 3, 8}) {
      const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
      EXPECT_TRUE(std::ranges::equal(result(cores, cores - 2), alone, same)) << cores << " cores";
    }
  });
  set_num_threads(threads_before);
}

BACKENDS_TEST(Softmax, EveryStrategyWorksInPlace) {
  StrategySweep sweep;
  for_random_cases(60, [&](Random& random) {
    const RandomCase c = random_case(random);
    const Call call{c.call.kind, c.call.axis};
    OperatorCall shared(
        [&](OperatorCall::Descs in, const PlanOptions& how) { return call.plan(in.front(), in.back(), how); });
    shared.with(c.x.desc(), c.x.values());
    if (call.is_gradient()) shared.with(c.grad.desc(), c.grad.values());
    shared.scatter_outputs(random);
    shared.expect_works_in_place(sweep, 0);
    if (call.is_gradient()) shared.expect_works_in_place(sweep, 1);
  });
}

/// The lengths leave a last tile of one row, of less than a wide row, and of wide rows with some left over.
TEST(CpuSoftmax, AGradientFoldsItsFewColumns) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(16, [&](Random& random) {
    const Call call{random.pick({SoftmaxKind::softmax_grad, SoftmaxKind::log_softmax_grad}), 1};
    const Dims shape{random.between(1, 2), random.pick({600, 2049, 2059, 2101}), random.pick({2, 3, 7, 13})};
    const DType dtype = random_float(random);
    Values values(shape[0] * shape[1] * shape[2]);
    for (double& value : values) value = random.normal();
    const Tensor grad(dtype, shape, values);
    const SoftmaxKind forward =
        call.kind == SoftmaxKind::softmax_grad ? SoftmaxKind::softmax : SoftmaxKind::log_softmax;
    const Tensor y(dtype, shape, Call{forward, 1}.exact(shape, values, values));
    const Values exact = call.exact(shape, y.values(), grad.values());
    const double scale = call.scale(shape, y.values(), grad.values());
    sweep.run([&](const PlanOptions& how) { return call.plan(y.desc(), y.desc(), how); }, y.desc().strides,
              [&](const Plan& plan) {
                Tensor out(y.desc());
                call.run(plan, y, grad, out);
                expect_accurate(out.values(), exact, scale, dtype);
              });
  });
}

/// Runs every strategy on f32 data.
void for_each_result(const Call& call, const Dims& shape, const Values& x, const Values& grad,
                     const std::function<void(const Values&)>& check) {
  const Tensor first(DType::f32, shape, x);
  const Tensor second(DType::f32, shape, grad);
  StrategySweep sweep(Coverage::those_that_apply);
  sweep.run([&](const PlanOptions& how) { return call.plan(first.desc(), first.desc(), how); },
            first.desc().strides,
            [&](const Plan& plan) {
              Tensor out(first.desc());
              call.run(plan, first, second, out);
              check(out.values());
            });
}

void expect_exactly(const Call& call, const Values& x, const Values& expected, const Values& grad = {}) {
  for_each_result(call, {std::ssize(x)}, x, grad.empty() ? x : grad,
                  [&](const Values& y) { expect_accurate(y, expected, 0, DType::f32); });
}

CPU_AND_CUDA_TEST(Softmax, MaskedAndExtremeRows) {
  const Call plain;
  const Call zeroing{.masked = Masked::zero};
  const double largest = std::numeric_limits<float>::max();
  expect_exactly(plain, {0, -kInfinity, 0}, {0.5, 0, 0.5});
  expect_exactly(plain, {-kInfinity, -kInfinity, -kInfinity}, {kNan, kNan, kNan});
  expect_exactly(zeroing, {-kInfinity, -kInfinity, -kInfinity}, {0, 0, 0});
  expect_exactly(zeroing, {-kInfinity, -kInfinity, kNan}, {kNan, kNan, kNan});
  expect_exactly(zeroing, {kInfinity, 0}, {kNan, kNan});
  expect_exactly(zeroing, {-largest, -largest, -kInfinity}, {0.5, 0.5, 0});
  expect_exactly(plain, {largest, -largest}, {1, 0});
  expect_exactly(plain, {-3}, {1});
  expect_exactly({SoftmaxKind::log_softmax}, {1e30, -kInfinity}, {0, -kInfinity});
  expect_exactly({SoftmaxKind::log_softmax}, {-kInfinity, -kInfinity}, {kNan, kNan});
  expect_exactly({SoftmaxKind::log_softmax_grad}, {0, -kInfinity}, {-2, 2}, {1, 2});
  expect_exactly({SoftmaxKind::log_softmax_grad}, {200, 0}, {-kInfinity, -1}, {1, 2});
  expect_exactly({SoftmaxKind::softmax_grad}, {0.75, 0.25}, {0x1.2p126, -0x1.2p126}, {0x1.8p127, -0x1.8p127});
  expect_exactly({SoftmaxKind::softmax_grad}, {0.5, 0.5}, {kNan, -kInfinity}, {kInfinity, 0});
}

TEST(CpuSoftmax, ALongTailIsNotLost) {
  constexpr std::int64_t kLength = 1 << 20;
  const double top = 1 / (1 + (kLength - 1) * std::exp(-17.0));
  for (const std::int64_t axis : {0, 1}) {
    const TensorDesc desc(DType::f32, axis == 0 ? Dims{kLength, 8} : Dims{8, kLength});
    std::vector<float> x(8 * kLength, -17);
    for (std::int64_t line = 0; line < 8; ++line) x[line * desc.strides[1 - axis]] = 0;
    std::vector<float> y(x.size());
    for (const char* strategy : {"long_rows", "long_columns"}) {
      plan_softmax(desc, {axis}, {.strategy = strategy}).run({{x.data(), desc}}, {{y.data(), desc}});
      EXPECT_NEAR(y[0], top, 4e-6) << strategy;
      EXPECT_NEAR(std::accumulate(y.begin(), y.end(), 0.0), 8, 8 * 4e-6) << strategy;
    }
  }
}

CPU_AND_CUDA_TEST(Softmax, SumsNeitherStallNorDrift) {
  // Each small term is just under half an ulp of the first; a ramp raises the maximum in every stretch.
  constexpr std::int64_t kLength = 6000;
  Values tail(kLength, std::log(0x1p-24 * 0.98));
  tail[0] = 0;
  Values ramp(kLength);
  for (std::int64_t i = 0; i < kLength; ++i) ramp[i] = static_cast<float>(1e-4 * static_cast<double>(i));
  for (const Values& x : {Tensor(DType::f32, {kLength}, tail).values(), ramp}) {
    const Values exact = Call{}.exact({kLength}, x, x);
    for_each_result({}, {kLength}, x, x,
                    [&](const Values& y) { expect_accurate(y, exact, std::ranges::max(exact), DType::f32); });
  }
}

CPU_AND_CUDA_TEST(Softmax, SmallResultsAreAccurateRelativeToThemselves) {
  Values x(1000);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(-0.08 * static_cast<double>(i));
  const Values exact = Call{}.exact({1000}, x, x);
  for_each_result({}, {1000}, x, x, [&](const Values& y) {
    for (std::size_t i = 0; i < y.size(); ++i) ASSERT_NEAR(y[i] / exact[i], 1, 4e-6) << "at " << x[i];
  });
}

BACKENDS_TEST(Softmax, Bfloat16TiesRoundToEven) {
  // Each result is y * grad exactly, as the terms cancel in pairs; many of these products are ties.
  Values y;
  Values grad;
  for (int step = 0; step < 128; ++step) {
    y.insert(y.end(), 2, 1 + step / 128.0);
    grad.insert(grad.end(), {1.5, -1.5});
  }
  const Call call{SoftmaxKind::softmax_grad};
  const Tensor first(DType::bf16, {256}, y);
  const Tensor second(DType::bf16, {256}, grad);
  const Tensor expected(DType::bf16, {256}, call.exact({256}, y, grad));
  StrategySweep sweep(Coverage::those_that_apply);
  sweep.run([&](const PlanOptions& how) { return call.plan(first.desc(), first.desc(), how); }, {1},
            [&](const Plan& plan) {
              Tensor out(first.desc());
              call.run(plan, first, second, out);
              EXPECT_TRUE(same_memory(out, expected));
            });
}

TEST(CpuSoftmax, AStridedGradientIsNotCopiedWhole) {
  const TensorDesc y(DType::f32, {16, 200000});
  const Plan plan = plan_softmax_grad(y, {DType::f32, y.shape, {1, 16}}, {}, {.target = named_target("avx2")});
  EXPECT_LT(plan.workspace_bytes(), y.dense_bytes() / 10) << plan.explain();
}

TEST(CpuSoftmax, ChoosesByTheShapeOfTheProblem) {
  const auto chosen = [](const Dims& shape, std::int64_t axis) {
    return plan_softmax({DType::f32, shape}, {axis}, {.target = named_target("avx2")}).strategy();
  };
  EXPECT_EQ(chosen({10000, 4}, 1), "lane_groups");
  EXPECT_EQ(chosen({10000, 10}, 1), "short_rows");
  EXPECT_EQ(chosen({1000, 1000}, 1), "rows");
  EXPECT_EQ(chosen({2, 10000000}, 1), "long_rows");
  EXPECT_EQ(chosen({4, 19, 10000}, 1), "columns");
  EXPECT_EQ(chosen({100000, 500}, 0), "long_columns");
}

TEST(CpuSoftmax, ColumnsThatFitOnePanelAreNotCut) {
  Target target = named_target("avx2");
  target.l2_bytes = 1 << 20;
  const Plan plan = plan_softmax({DType::f32, {2200, 24}}, {0}, {.target = target});
  EXPECT_EQ(plan.explanation().tiling.front().values.front(), 24) << plan.explain();
}

TEST(CpuSoftmax, ChoosesForGradientsByWhatWouldBeGathered) {
  const auto chosen = [](const Dims& shape) {
    const TensorDesc y(DType::f32, shape);
    return std::string(plan_softmax_grad(y, y, {1}, {.target = named_target("avx2")}).strategy());
  };
  EXPECT_EQ(chosen({10000, 7}), "short_rows");
  EXPECT_EQ(chosen({10000, 9}), "two_passes");
  EXPECT_EQ(chosen({1000, 100, 3}), "rows");
  EXPECT_EQ(chosen({1000, 100, 6}), "columns");
  EXPECT_EQ(chosen({1000, 100, 12}), "two_passes");
  EXPECT_EQ(chosen({10, 10000, 3}), "two_passes");
}

}  // namespace
}  // namespace tilewright::testing
