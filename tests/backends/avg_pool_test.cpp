#include <algorithm>
#include <cmath>
#include <limits>

#include "support/calls.h"
#include "support/samples.h"
#include "support/spatial.h"

namespace tilewright::testing {
namespace {

using std::int64_t;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

const SampleOf kAvgPoolSample{"avg_pool", [](int64_t images) -> Sample {
                                return {{{DType::f32, {images, 8, 20, 24}}},
                                        {{"kernel", Dims{3}}, {"stride", Dims{2}}}};
                              }};
const SampleOf kAdaptiveSample{"adaptive_avg_pool", [](int64_t images) -> Sample {
                                 return {{{DType::f32, {images, 8, 20, 24}}}, {{"size", Dims{7}}}};
                               }};

OperatorCall::PlanFor planner_of(const AvgPoolOptions& options) {
  return [options](OperatorCall::Descs in, const PlanOptions& how) { return plan_avg_pool(in[0], options, how); };
}

OperatorCall::PlanFor planner_of(const AdaptiveAvgPoolOptions& options) {
  return [options](OperatorCall::Descs in, const PlanOptions& how) {
    return plan_adaptive_avg_pool(in[0], options, how);
  };
}

AvgPoolOptions random_windows(Random& random, const SpatialTensor& x) {
  AvgPoolOptions options{.ceil_mode = random.one_in(3), .count_include_pad = random.one_in(2), .layout = x.layout};
  Margins margins;
  const bool is_padded = random.one_in(2);
  int64_t taps = 1;
  for (const int64_t length : x.lengths) {
    const int64_t longest = std::min(length, std::max<int64_t>(100 / taps, 1));
    const int64_t kernel = random.one_in(10) ? length : random.between(1, random.one_in(4) ? longest : 3);
    taps *= kernel;
    const int64_t most = !is_padded || kernel == length ? 0
                         : random.one_in(8)             ? std::min<int64_t>(kernel + 3, 7)
                                                        : std::min<int64_t>(kernel / 2, 4);
    const int64_t before = random.between(0, most);
    margins.push_back({before, std::max(random.between(0, most), kernel - length - before)});
    options.kernel.push_back(kernel);
    options.stride.push_back(random.pick<int64_t>({1, 2, 2, kernel, kernel, random.between(1, 40)}));
  }
  options.padding = random.one_in(10) && taps < 50 ? Padding::same() : Padding(margins);
  if (random.one_in(8)) options.divisor_override = random.pick({1, 7, -3});
  return options;
}

AdaptiveAvgPoolOptions random_size(Random& random, const SpatialTensor& x) {
  AdaptiveAvgPoolOptions options{.layout = x.layout};
  for (const int64_t length : x.lengths) {
    options.size.push_back(random.pick<int64_t>(
        {1, random.between(1, 7), random.between(1, length), random.between(length, length + length / 2 + 2)}));
  }
  return options;
}

/// Every strategy must be accurate on the scale of the same averages of the finite cells' magnitudes.
void expect_accurate_averages(StrategySweep& sweep, const OperatorCall::PlanFor& planner,
                              const OperatorCall& call) {
  const TensorDesc& x = call.input(0).desc();
  Values magnitudes = call.input(0).values();
  for (double& value : magnitudes) value = std::isfinite(value) ? std::abs(value) : 0;
  const double scale = largest_magnitude(OperatorCall(planner).with(DType::f64, x.shape, magnitudes).exact()[0]);
  const Values exact = call.exact()[0];
  call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& /*plan*/) {
    expect_accurate(results[0], exact, scale, x.dtype);
  });
}

template <class Options>
void sweep_random_cases(int cases, Options (*draw)(Random&, const SpatialTensor&)) {
  StrategySweep sweep;
  for_random_cases(cases, [&](Random& random) {
    const SpatialTensor x = random_spatial_tensor(random, 8000);
    const OperatorCall::PlanFor planner = planner_of(draw(random, x));
    OperatorCall call(planner);
    call.with({random_float(random), x.shape, x.strides}, random_cells(random, x.shape), random.between(0, 3));
    if (random.one_in(3)) call.scatter_outputs(random);
    expect_accurate_averages(sweep, planner, call);
  });
}

TEST(CpuAvgPool, EveryStrategyMatchesTheReference) { sweep_random_cases(700, random_windows); }

TEST(CpuAvgPool, EveryAdaptiveStrategyMatchesTheReference) { sweep_random_cases(400, random_size); }

TEST(CpuAvgPool, AddsManyRowsOfWidePixels) {
  StrategySweep sweep;
  Random random(0);
  // The channels fill each width of accumulators in turn, and the windows lie either side of 16 rows of 16 terms.
  for (const DType dtype : {DType::f32, DType::bf16, DType::f64}) {
    for (const Dims& kernel : {Dims{4, 5}, Dims{16, 16}, Dims{17, 3}, Dims{3, 17}}) {
      const Dims shape{1, kernel[0], 2 * kernel[1], 373};
      const auto planner = planner_of(AdaptiveAvgPoolOptions{{1, 2}, Layout::channels_last});
      OperatorCall call(planner);
      call.with(dtype, shape, normal_values(random, TensorDesc(dtype, shape).elements()));
      expect_accurate_averages(sweep, planner, call);
    }
  }
}

TEST(CpuAvgPool, LongWindowsDoNotStall) {
  StrategySweep sweep;
  // Equal terms round the same way in each addition. The windows lie along a row, and across 2 and 16 channels.
  for (const int64_t channels : {1, 2, 16}) {
    const int64_t length = 300'001 / channels;
    for (const int64_t size : {1, 2}) {
      const auto planner = planner_of(AdaptiveAvgPoolOptions{{size}, Layout::channels_last});
      OperatorCall call(planner);
      call.with(DType::f32, {1, length | 1, channels}, Values((length | 1) * channels, 1.1));
      expect_accurate_averages(sweep, planner, call);
    }
  }
}

TEST(CpuAvgPool, SumsDoNotOverflowWhereTheMeanWouldNot) {
  StrategySweep sweep;
  for (const auto& [dtype, huge] :
       {std::pair{DType::f32, 3e38}, {DType::bf16, 3e38}, {DType::f64, 1.7e308}, {DType::f16, 6e4}}) {
    for (const Layout layout : {Layout::channels_first, Layout::channels_last}) {
      for (const int64_t kernel : {2, 20}) {
        Values values(20 * 20 * 20, huge);
        for (std::size_t i = 0; i < values.size(); i += 7) values[i] = -huge;
        values[500] = -kInfinity;
        const auto planner = planner_of(AvgPoolOptions{.kernel = {kernel}, .layout = layout});
        OperatorCall call(planner);
        expect_accurate_averages(sweep, planner, call.with(dtype, {1, 20, 20, 20}, values));
      }
    }
  }
}

TEST(CpuAvgPool, GivesTheSameBitsOnAnyThreads) {
  for_random_cases(30, [](Random& random) {
    const SpatialTensor x = random_spatial_tensor(random, 20'000);
    OperatorCall(planner_of(random_windows(random, x)))
        .with({DType::f32, x.shape, x.strides}, normal_values(random, TensorDesc(DType::f32, x.shape).elements()))
        .expect_same_bits_on_any_threads();
  });
}

TEST(CpuAvgPool, HugeAxesNeedLittleMemory) {
  const TensorDesc x(DType::f32, {1, 1, (int64_t{1} << 33) + 1});
  EXPECT_LT(plan_avg_pool(x, {.kernel = {3}, .stride = {2}, .padding = 1}).workspace_bytes(), 32 << 20);
  EXPECT_LT(plan_adaptive_avg_pool(x, {{3'000'000'011}}).workspace_bytes(), 32 << 20);
}

}  // namespace
}  // namespace tilewright::testing
