#include <gtest/gtest.h>

#include <deque>

#include "support/samples.h"

namespace tilewright::testing {
namespace {

using std::int64_t;

const SampleOf kSample{"concat", [](int64_t images) -> Sample {
                         return {{{DType::f32, {images, 8, 20, 24}}, {DType::f32, {images, 3, 20, 24}}},
                                 {{"axis", int64_t{1}}}};
                       }};

/// Every strategy must write the reference's bytes, and no others.
void expect_exact(StrategySweep& sweep, Random& random, const std::vector<TensorDesc>& descs, int64_t axis) {
  std::deque<Tensor> tensors;
  std::vector<TensorView> xs;
  for (const TensorDesc& desc : descs) {
    tensors.emplace_back(desc, random.between(0, 3)).fill_with_random_bytes(random);
    xs.push_back(tensors.back().view());
  }
  const Planner planner = [&](const PlanOptions& how) { return plan_concat(descs, {axis}, how); };
  TensorDesc output = planner({}).outputs()[0];
  if (random.one_in(4)) output.strides = random_strides(random, output.shape, Role::output);
  const Tensor blank(output, random.one_in(2) ? 0 : random.between(1, 17));
  Tensor expected = blank;
  run_exactly(planner({.backend = Backend::reference, .output_strides = {output.strides}}), xs, expected.view());
  sweep.run(planner, output.strides, [&](const Plan& plan) {
    Tensor actual = blank;  // NOLINT(performance-unnecessary-copy-initialization): written through its view.
    run_exactly(plan, xs, actual.view());
    EXPECT_TRUE(same_memory(actual, expected));
  });
}

TEST(CpuConcat, MatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(600, [&](Random& random) {
    const int64_t element_bytes = random.pick({1, 2, 3, 4, 4, 8, 16});
    Dims shape = random.shape(random.between(1, 4), 3000);
    const int64_t axis = random.between(0, std::ssize(shape) - 1);
    const bool dense = !random.one_in(3);
    const int64_t common_length = random.one_in(2) ? random.between(1, 2) : 0;
    std::vector<TensorDesc> descs(random.pick({1, 2, 2, 3, 4, 5, 17}));
    for (TensorDesc& desc : descs) {
      shape[axis] = common_length > 0 ? common_length : random.pick({0, 1, 1, 2, 3, 7, 16, 33});
      desc = TensorDesc::opaque(element_bytes, shape, dense ? Dims{} : random_strides(random, shape, Role::input));
    }
    expect_exact(sweep, random, descs, random.one_in(2) ? axis : axis - std::ssize(shape));
  });
}

TEST(CpuConcat, CutsRowsOfManyNarrowPiecesOrAFewWideOnes) {
  StrategySweep sweep;
  Random random(0);
  for (const int64_t element_bytes : {1, 4, 8, 12})
    expect_exact(sweep, random, std::vector(700, TensorDesc::opaque(element_bytes, {45, 1})), 1);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<TensorDesc> descs(random.pick({2, 3, 16, 17}));
    for (TensorDesc& desc : descs) {
      const int64_t width = random.pick({64, 65, 128, 200, 600});
      desc = TensorDesc::opaque(1, {37, width}, {width + random.between(0, 1), 1});
    }
    expect_exact(sweep, random, descs, 1);
  }
}

TEST(Concat, JoinsInOneShot) {
  const Tensor left(DType::i32, {2, 1}, {1, 4});
  const Tensor right(DType::i32, {2, 2}, {2, 3, 5, 6});
  Tensor y({DType::i32, {2, 3}});
  concat(std::array{left.view(), right.view()}, y.view(), {.axis = 1});
  EXPECT_EQ(y.values(), (std::vector<double>{1, 2, 3, 4, 5, 6}));
}

TEST(Concat, KeepsTheMemoryOrderOfTheLongestInput) {
  const std::array xs{TensorDesc(DType::f32, {2, 1, 4, 5}), TensorDesc(DType::f32, {2, 3, 4, 5}, {60, 1, 15, 3})};
  EXPECT_EQ(plan_concat(xs, {.axis = 1}).outputs()[0].strides, (Dims{80, 1, 20, 4}));
}

TEST(Concat, RefusesLengthsThatOverflow) {
  const std::vector xs(16, TensorDesc(DType::u8, {int64_t{1} << 60}, {0}));
  EXPECT_TRUE(fails_with([&] { plan_concat(xs); }, {"concat", "2^60"}));
}

}  // namespace
}  // namespace tilewright::testing
