#include <algorithm>
#include <cmath>

#include "support/calls.h"
#include "support/samples.h"
#include "support/spatial.h"

namespace tilewright::testing {
namespace {

using std::int64_t;

const SampleOf kSample{"resize", [](int64_t images) -> Sample {
                         return {{{DType::f32, {images, 8, 20, 24}}}, {{"size", Dims{31}}, {"mode", "linear"}}};
                       }};

ResizeOptions random_options(Random& random, const SpatialTensor& x, ResizeMode mode) {
  ResizeOptions options{
      .mode = mode, .align_corners = mode == ResizeMode::linear && random.one_in(3), .layout = x.layout};
  const bool by_scale = random.one_in(2);
  double growth = 1;
  for (const int64_t length : x.lengths) {
    const double any = std::exp(random.normal());
    double scale =
        random.pick({1.0, 2.0, 2.0, 0.5, 0.25, 3.0, 1 / 3.0, 1.02, 1 / 40.0, any, any, length < 4 ? 37.0 : 4.0});
    if (growth * scale > (length < 4 ? 40 : 8)) scale = 0.75;
    scale = std::max(scale, 1.001 / static_cast<double>(length));
    growth *= scale;
    by_scale ? options.scale.push_back(scale)
             : options.size.push_back(static_cast<int64_t>(scale * static_cast<double>(length)));
  }
  return options;
}

OperatorCall call_with(const ResizeOptions& options) {
  return OperatorCall(
      [options](OperatorCall::Descs in, const PlanOptions& how) { return plan_resize(in[0], options, how); });
}

TEST(CpuResize, NearestMovesTheReferencesBytes) {
  StrategySweep sweep;
  for_random_cases(600, [&](Random& random) {
    const SpatialTensor spatial = random_spatial_tensor(random, 3000);
    const TensorDesc x =
        TensorDesc::opaque(random.pick({1, 2, 3, 4, 4, 4, 8, 12, 16, 70}), spatial.shape, spatial.strides);
    const ResizeOptions options = random_options(random, spatial, ResizeMode::nearest);
    sweep.expect_exact(random, x, [&](const PlanOptions& how) { return plan_resize(x, options, how); });
  });
}

TEST(CpuResize, LinearMatchesTheReference) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(600, [&](Random& random) {
    const SpatialTensor x = random_spatial_tensor(random, 3000);
    const ResizeOptions options = random_options(random, x, ResizeMode::linear);
    const DType dtype = random_float(random);
    OperatorCall call = call_with(options);
    call.with({dtype, x.shape, x.strides}, random_cells(random, x.shape), random.between(0, 3));
    if (random.one_in(3)) call.scatter_outputs(random);
    // Positions are rounded as in float32 for every type but float64, so the exact result must have that type too.
    OperatorCall wide = call_with(options);
    const Values cells = call.input(0).values();
    wide.with(dtype == DType::f64 ? dtype : DType::f32, x.shape, cells);
    const Values exact = wide.results(wide.plan({.backend = Backend::reference}))[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& /*plan*/) {
      expect_accurate(results[0], exact, largest_magnitude(cells) / 4, dtype);
    });
  });
}

TEST(CpuResize, GivesTheSameBitsOnAnyThreads) {
  for_random_cases(30, [](Random& random) {
    const SpatialTensor x = random_spatial_tensor(random, 8000);
    call_with(random_options(random, x, ResizeMode::linear))
        .with({DType::f32, x.shape, x.strides}, normal_values(random, TensorDesc(DType::f32, x.shape).elements()))
        .expect_same_bits_on_any_threads();
  });
}

TEST(CpuResize, HugeAxesNeedLittleMemory) {
  for (const ResizeMode mode : {ResizeMode::nearest, ResizeMode::linear}) {
    const Plan plan = plan_resize({DType::f32, {1, 1, int64_t{1} << 32}}, {.scale = {1.7}, .mode = mode});
    EXPECT_LT(plan.workspace_bytes(), 32 << 20);
  }
}

}  // namespace
}  // namespace tilewright::testing
