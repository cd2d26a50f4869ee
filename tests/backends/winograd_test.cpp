// The fast convolutions' methods one by one, and the forms that the planner makes of them.
#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cpu/conv/winograd/transform_kernels.h"
#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

using cpu::Method;

/// Applies a transform to values that each fill a vector of the widest kind.
Values transformed(Method::Transform transform, const Values& values, std::int64_t count, std::int64_t to) {
  constexpr std::int64_t kLanes = 16;
  constexpr std::int64_t kBytes = kLanes * sizeof(float);
  std::vector<float> in;
  for (const double value : values) in.insert(in.end(), kLanes, static_cast<float>(value));
  std::vector<float> out(to * kLanes);
  transform({{count, kBytes, kBytes}, {}, kBytes}, reinterpret_cast<const std::byte*>(in.data()),
            reinterpret_cast<std::byte*>(out.data()));
  Values results;
  for (std::int64_t i = 1; i <= to; ++i) results.push_back(out[i * kLanes - 1]);
  return results;
}

void expect_correlates(const Method& method, std::int64_t taps, Random& random) {
  const Values cells = normal_values(random, method.cells);
  const Values filter = normal_values(random, taps);
  Values points = transformed(method.transform_cells, cells, method.cells, method.points);
  std::ranges::transform(points, transformed(method.transform_weights, filter, taps, method.points), points.begin(),
                         std::multiplies());
  const Values results = transformed(method.transform_sums, points, method.results, method.results);
  double bound = 0;
  for (std::int64_t tap = 0; tap < taps; ++tap) bound += std::abs(filter[tap]) * method.magnification[tap];
  for (std::int64_t i = 0; i < method.results; ++i) {
    double expected = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) expected += cells[i * method.stride + tap] * filter[tap];
    // Each of about eight roundings is magnified as the method says.
    ASSERT_NEAR(results[i], expected, 8 * 0x1p-24 * bound * largest_magnitude(cells)) << i;
  }
}

TEST(Winograd, EveryMethodCorrelatesWithAnyOfItsTaps) {
  for (const InstructionSet isa : instruction_sets()) {
    for (const Method& method : cpu::methods_for(false, {.isa = isa}).fast) {
      SCOPED_TRACE(::testing::Message() << name_of(isa) << ": " << method.results << " results of " << method.taps
                                        << " taps from " << method.points << " points");
      for_random_cases(10,
                       [&](Random& random) { expect_correlates(method, random.between(1, method.taps), random); });
    }
  }
}

std::vector<std::int64_t> figure_of(const Plan& plan, std::string_view name) {
  const std::vector<Explanation::Figure> tiling = plan.explanation().tiling;
  const auto found = std::ranges::find(tiling, name, &Explanation::Figure::name);
  return found != tiling.end() ? found->values : std::vector<std::int64_t>{};
}

/// What is remarkable about a plan's form.
void note_traits(const Plan& plan, const ConvOptions& options, std::set<std::string>& traits) {
  const auto points = figure_of(plan, "patch points");
  const auto blocks = figure_of(plan, "blocks of taps");
  traits.insert("axes " + std::to_string(3 - std::ranges::count(points, 1)));
  traits.insert(figure_of(plan, "transformed weight bytes")[0] > 0 ? "kept" : "not kept");
  for (std::size_t axis = 0; axis < options.stride.size(); ++axis) {
    const std::size_t i = axis + 3 - options.stride.size();
    if (points[i] == 1) continue;
    if (points[i] > 20) traits.insert("Fourier");
    if (blocks[i] > 1) traits.insert("blocks");
    if (options.stride[axis] > 1) traits.insert("stride");
    if (options.dilation[axis] > 1) traits.insert("dilation");
  }
}

/// Large enough for the planner to choose forms with many points.
Shapes roomy_shapes(Random& random) {
  const std::int64_t axes = random.between(1, 3);
  const std::int64_t groups = random.pick<std::int64_t>({1, 1, 1, 2});
  const std::int64_t channels = random.pick<std::int64_t>({7, 16, 33, axes == 1 ? 70 : 20});
  const std::int64_t filters = random.pick<std::int64_t>({5, 18, axes == 1 ? 70 : 34});
  const std::int64_t images = axes < 3 ? random.between(1, 2) : 1;
  Shapes shapes{{images, groups * channels},
                {images, groups * filters},
                {groups * filters, channels},
                {.stride = {}, .dilation = {}, .groups = groups},
                {0}};
  Margins margins;
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const std::int64_t kernel = axes == 1                       ? random.between(2, 36)
                                : axes == 2                     ? random.between(2, 7)
                                : axis == 0 && random.one_in(4) ? 1
                                                                : 3;
    const std::int64_t stride = kernel > 2 && kernel < 5 && random.one_in(4) ? 2 : 1;
    const std::int64_t dilation = stride == 1 ? random.pick<std::int64_t>({1, 1, 1, 2, 3}) : 1;
    const Margin margin{random.between(0, kernel / 2), random.between(0, (kernel - 1) / 2)};
    const std::int64_t windows = random.between(5, axes == 1 ? 120 : axes == 2 ? 18 : 9);
    shapes.windows.push_back(windows);
    shapes.cells.push_back((windows - 1) * stride + (kernel - 1) * dilation + 1 - margin.before - margin.after);
    shapes.weight.push_back(kernel);
    shapes.options.stride.push_back(stride);
    shapes.options.dilation.push_back(dilation);
    margins.push_back(margin);
  }
  shapes.options.padding = Padding(margins);
  return shapes;
}

std::int64_t elements_of(const Dims& shape) { return TensorDesc(DType::f32, shape).elements(); }

TEST(Winograd, EveryKindOfFormAgreesWithTheReference) {
  std::set<std::string> traits;
  for_random_cases(60, [&](Random& random) {
    const Shapes shapes = roomy_shapes(random);
    const Direction direction = random_direction(random);
    const Dims& x_shape = direction == Direction::forward ? shapes.cells : shapes.windows;
    Values x = normal_values(random, elements_of(x_shape));
    // A hole makes some patches go to the direct formula.
    if (random.one_in(2)) std::fill_n(x.begin(), x.size() / 5, 0);
    OperatorCall call(planner(direction, shapes));
    call.with(random_desc(random, DType::f32, x_shape), x)
        .with(DType::f32, shapes.weight, normal_values(random, elements_of(shapes.weight)));
    const Values exact = call.exact()[0];
    for (const InstructionSet isa : instruction_sets()) {
      for (const bool is_constant : {false, true}) {
        const Target target{
            .isa = isa, .cores = 3, .l1_bytes = 32 << 10, .l2_bytes = 1 << 20, .l3_bytes = 32 << 20};
        const Plan plan =
            call.plan({.target = target, .strategy = "winograd", .expects_constant_weight = is_constant});
        SCOPED_TRACE(plan.explain());
        note_traits(plan, shapes.options, traits);
        const Values results = call.results(plan)[0];
        const double bound = 2e-5 * largest_magnitude(exact);
        for (std::size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(results[i], exact[i], bound) << i;
      }
    }
    call.expect_same_bits_on_any_threads("winograd");
  });
  for (const char* const trait :
       {"axes 1", "axes 2", "axes 3", "kept", "not kept", "Fourier", "blocks", "stride", "dilation"})
    EXPECT_TRUE(traits.contains(trait)) << trait;
}

TEST(Winograd, ThePlannerSavesProductsOnCommonLayers) {
  const auto saving = [](const Dims& x, const Dims& weight, std::int64_t dilation = 1) {
    const Target target{
        .isa = host_target().isa, .cores = 2, .l1_bytes = 48 << 10, .l2_bytes = 1 << 20, .l3_bytes = 32 << 20};
    const Plan plan = plan_conv({DType::f32, x}, {DType::f32, weight}, std::nullopt,
                                {.padding = weight[2] / 2 * dilation, .dilation = {dilation}},
                                {.target = target, .expects_constant_weight = true});
    if (plan.strategy() != "winograd") return 1.0;
    auto share = static_cast<double>(elements_of(weight)) / static_cast<double>(weight[0] * weight[1]);
    for (const std::int64_t results : figure_of(plan, "patch results")) share *= static_cast<double>(results);
    for (const char* const name : {"patch points", "blocks of taps"}) {
      for (const std::int64_t count : figure_of(plan, name)) share /= static_cast<double>(count);
    }
    return share;
  };
  EXPECT_GE(saving({1, 64, 32, 32, 32}, {64, 64, 3, 3, 3}), 6);
  EXPECT_GE(saving({1, 128, 128, 128}, {128, 128, 3, 3}), 4);
  EXPECT_GE(saving({1, 64, 56, 56}, {64, 64, 7, 7}), 5);
  EXPECT_GE(saving({1, 128, 5504}, {128, 128, 11}, 5), 5);
  EXPECT_EQ(saving({1, 1024, 2, 2}, {1024, 1024, 3, 3}), 1);
}

TEST(Winograd, AWeightThatBecomesConstantIsKeptAndGivesTheSameBits) {
  Random random(1);
  const Tensor x(DType::f32, {1, 200, 15, 16}, normal_values(random, std::int64_t{200} * 15 * 16));
  const Tensor weight(DType::f32, {130, 200, 3, 3}, normal_values(random, std::int64_t{130} * 200 * 9));
  const Target target{
      .isa = host_target().isa, .cores = 2, .l1_bytes = 48 << 10, .l2_bytes = 1 << 20, .l3_bytes = 32 << 20};
  const Plan plan =
      plan_conv(x.desc(), weight.desc(), std::nullopt, {.padding = 1}, {.target = target, .strategy = "winograd"});
  const Plan holding = plan.with_constant_weight(weight.view());
  EXPECT_EQ(figure_of(plan, "transformed weight bytes")[0], 0);
  EXPECT_GT(figure_of(holding, "transformed weight bytes")[0], 0);
  Tensor packed_now(plan.outputs()[0]);
  Tensor packed_before(plan.outputs()[0]);
  run_exactly(plan, std::array{x.view(), weight.view()}, packed_now.view());
  run_exactly(holding, std::array{x.view()}, packed_before.view());
  EXPECT_EQ(packed_now.values(), packed_before.values());
}

TEST(Winograd, WeightsAreKeptTransformedOnlyWithinTheLimit) {
  const TensorDesc weight(DType::f32, {64, 64, 3, 3});
  const auto packed_bytes = [&](std::int64_t limit) {
    const PlanOptions how{.expects_constant_weight = true, .most_packed_bytes = limit};
    const Plan plan = plan_conv({DType::f32, {1, 64, 200, 200}}, weight, std::nullopt, {}, how);
    EXPECT_EQ(plan.strategy(), "winograd");
    return figure_of(plan, "transformed weight bytes")[0];
  };
  EXPECT_EQ(packed_bytes(5 * weight.dense_bytes()), 4 * weight.dense_bytes());
  EXPECT_LE(packed_bytes(4 * weight.dense_bytes()), 3 * weight.dense_bytes());
  EXPECT_EQ(packed_bytes(0), 0);
}

}  // namespace
}  // namespace tilewright::testing
