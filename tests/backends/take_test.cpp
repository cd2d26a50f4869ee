#include <gtest/gtest.h>

#include "support/calls.h"
#include "support/samples.h"

namespace tilewright::testing {
namespace {

using std::int64_t;

const SampleOf kSample{"take", [](int64_t images) -> Sample {
                         return {{{DType::f32, {images, 8, 20, 24}}, {DType::i32, {5, 3}}}, {{"axis", int64_t{2}}}};
                       }};

/// Every strategy must write the reference's bytes, and no others.
void expect_exact(StrategySweep& sweep, Random& random, const Tensor& x, const Tensor& indices, int64_t axis) {
  const std::array inputs{x.view(), indices.view()};
  const Planner planner = [&](const PlanOptions& how) { return plan_take(x.desc(), indices.desc(), {axis}, how); };
  TensorDesc output = planner({}).outputs()[0];
  if (random.one_in(3)) output.strides = random_strides(random, output.shape, Role::output);
  const Tensor blank(output, random.one_in(2) ? 0 : random.between(1, 17));
  Tensor expected = blank;
  run_exactly(planner({.backend = Backend::reference, .output_strides = {output.strides}}), inputs,
              expected.view());
  sweep.run(planner, output.strides, [&](const Plan& plan) {
    Tensor actual = blank;  // NOLINT(performance-unnecessary-copy-initialization): written through its view.
    run_exactly(plan, inputs, actual.view());
    EXPECT_TRUE(same_memory(actual, expected));
  });
}

TEST(CpuTake, MatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(800, [&](Random& random) {
    const Dims shape = random.shape(random.between(1, 4), 3000);
    const int64_t axis = random.between(0, std::ssize(shape) - 1);
    if (shape[axis] == 0) return;
    Tensor x(
        TensorDesc::opaque(random.pick({1, 2, 3, 4, 4, 8, 16}), shape, random_strides(random, shape, Role::input)),
        random.between(0, 3));
    x.fill_with_random_bytes(random);
    const Dims index_shape = random.shape(random.between(0, 3), std::min<int64_t>(10 * shape[axis], 1000));
    Tensor indices(
        {random.pick({DType::i32, DType::i64}), index_shape, random_strides(random, index_shape, Role::input)});
    indices.assign(integer_values(random, indices.desc().elements(), -shape[axis], shape[axis] - 1));
    expect_exact(sweep, random, x, indices, axis);
  });
}

TEST(CpuTake, CopiesLongRuns) {
  StrategySweep sweep;
  Random random(0);
  const Tensor indices(DType::i64, {41}, integer_values(random, 41, -7, 6));
  for (const int64_t bytes : {512, 1024, 1030, 3072, 8192, 8256}) {
    Tensor x(TensorDesc::opaque(1, {7, bytes}), random.between(0, 3));
    x.fill_with_random_bytes(random);
    expect_exact(sweep, random, x, indices, 0);
  }
}

TEST(CpuTake, NamesAnIndexOutOfRangeAndWritesNothing) {
  StrategySweep sweep;
  const Tensor x(DType::f32, {5}, {0, 1, 2, 3, 4});
  for (const DType type : {DType::i32, DType::i64}) {
    for (const int64_t bad : {5, -6, INT32_MAX, INT32_MIN}) {
      Values values(6000, -5);
      values[5999] = 9;
      values[4007] = static_cast<double>(bad);
      const Tensor indices(type, {3, 2000}, values);
      const std::array inputs{x.view(), indices.view()};
      const auto planner = [&](const PlanOptions& how) { return plan_take(x.desc(), indices.desc(), {}, how); };
      const auto check = [&](const Plan& plan) {
        const Tensor blank(plan.outputs()[0]);
        Tensor y = blank;  // NOLINT(performance-unnecessary-copy-initialization): written through its view.
        const std::string named = "take: indices[2, 7] is " + std::to_string(bad);
        EXPECT_TRUE(fails_with([&] { run_exactly(plan, inputs, y.view()); }, {named, "-5 to 4"}));
        EXPECT_TRUE(same_memory(y, blank));
      };
      check(planner({.backend = Backend::reference}));
      sweep.run(planner, Dims{2000, 1}, check);
    }
  }
}

TEST(Take, GathersInOneShot) {
  const Tensor x(DType::i32, {2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor indices(DType::i64, {2}, {-1, 0});
  Tensor y({DType::i32, {2, 2}});
  take(x.view(), indices.view(), y.view(), {.axis = 1});
  EXPECT_EQ(y.values(), (Values{3, 1, 6, 4}));
}

TEST(Take, KeepsTheMemoryOrderOfX) {
  const TensorDesc channels_last(DType::f32, {2, 3, 9}, {27, 1, 3});
  EXPECT_EQ(plan_take(channels_last, {DType::i32, {4, 5}}, {.axis = 2}).outputs()[0].strides, (Dims{60, 1, 15, 3}));
}

}  // namespace
}  // namespace tilewright::testing
