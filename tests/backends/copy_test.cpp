#include <algorithm>

#include "support/plans.h"

namespace tilewright::testing {
namespace {

TensorDesc random_input(Random& random, const Dims& shape) {
  const auto element_bytes = random.pick<std::int64_t>({1, 1, 2, 2, 4, 4, 4, 8, 16, 3, 6, 12, 40, 64});
  return TensorDesc::opaque(element_bytes, shape, random_strides(random, shape, Role::input));
}

BACKENDS_TEST(Copy, EveryStrategyMatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(700, [&](Random& random) {
    // Sometimes many short axes.
    Dims shape =
        random.one_in(8) ? Dims::filled(random.between(5, 12), 2) : random.shape(random.between(0, 5), 12000);
    const Dims perm = random.permutation(shape.size());
    const Dims wanted = shape;
    const bool broadcast = random.one_in(3);
    for (std::int64_t& length : shape) length = broadcast && random.one_in(2) ? 1 : length;
    const TensorDesc x = random_input(random, shape);
    sweep.expect_exact(random, x, [&](const PlanOptions& how) {
      return broadcast ? plan_broadcast_to(x, {wanted}, how) : plan_transpose(x, {perm}, how);
    });
  });
}

TEST(CpuCopy, LongRunsAreStreamedAtAnyAddress) {
  for_random_cases(60, [&](Random& random) {
    const Dims shape{random.between(1, 4), random.between(4000, 9000)};
    const TensorDesc desc = random_input(random, random.one_in(2) ? Dims{shape[0], 1} : Dims{1, shape[1]});
    Tensor x(desc);
    x.fill_with_random_bytes(random);
    const Tensor blank(TensorDesc::opaque(desc.opaque_bytes, shape), random.between(0, 63));
    Tensor expected = blank;
    plan_broadcast_to(desc, {shape}, {.backend = Backend::reference}).run({x.view()}, {expected.view()});
    for (const InstructionSet isa : instruction_sets()) {
      Tensor actual = blank;
      plan_broadcast_to(desc, {shape}, {.target = tiny_target(isa)}).run({x.view()}, {actual.view()});
      EXPECT_TRUE(same_memory(actual, expected)) << name_of(isa);
    }
  });
}

TEST(CpuCopy, RowsOfWholeLinesAreStreamedAtAnyAddress) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(20, [&](Random& random) {
    const TensorDesc x(DType::u8, {random.between(2, 20), random.between(2, 20), 64 * random.between(1, 9)});
    sweep.expect_exact(random, x, [&](const PlanOptions& how) { return plan_transpose(x, {{1, 0, 2}}, how); });
  });
}

TEST(CpuCopy, ShufflesOfWholeLinesAreStreamedAtAnyAddress) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(40, [&](Random& random) {
    const TensorDesc x(
        random.pick({DType::u8, DType::f16, DType::f32}),
        {random.between(2, 3), random.between(3, 9), 64 * random.between(1, 9), random.between(1, 2)});
    const Dims perm = random.one_in(2) ? Dims{1, 2, 3, 0} : Dims{3, 0, 1, 2};
    const TensorDesc grey(x.dtype, {x.shape[2], 1});
    sweep.expect_exact(random, grey,
                       [&](const PlanOptions& how) { return plan_broadcast_to(grey, {{5, -1, 3}}, how); });
    sweep.expect_exact(random, x, [&](const PlanOptions& how) { return plan_transpose(x, {perm}, how); });
  });
}

TEST(CpuCopy, MatricesEndAnywhereInASquareOfLines) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(40, [&](Random& random) {
    const TensorDesc x(random.pick({DType::f32, DType::f64}),
                       {random.between(1, 3), random.between(7, 150), random.between(7, 150)});
    const Dims perm = random.pick<Dims>({{0, 2, 1}, {2, 1, 0}, {2, 0, 1}});
    sweep.expect_exact(random, x, [&](const PlanOptions& how) { return plan_transpose(x, {perm}, how); });
  });
}

TEST(CpuCopy, TilesStreamBeforeTheirTensorsFillTheLastCache) {
  for (const std::int64_t side : {1500, 1600}) {  // Of 32 MiB, both tensors together take 17 and 20.
    const Plan plan = plan_transpose({DType::f32, {side, side}}, {}, {.target = named_target("avx2")});
    const auto& [name, values] = plan.explanation().tiling.back();
    EXPECT_EQ(name, "streaming stores");
    EXPECT_EQ(values.front(), side == 1600 ? 1 : 0) << plan.explain();
  }
}

TEST(CpuCopy, ColumnsThatShareCacheSetsGoThroughABuffer) {
  Target target = host_target();
  target.l1_bytes = 32 << 10;
  target.l2_bytes = 64 << 10;
  target.l3_bytes = 32 << 20;  // Streaming would take a buffer too.
  Random random(1);
  for (const std::int64_t rows : {1000, 1023, 1024}) {
    Tensor x({DType::f16, {2 * rows, 67}});
    x.fill_with_random_bytes(random);
    const Plan plan = plan_transpose(x.desc(), {}, {.target = target});
    EXPECT_EQ(plan.workspace_bytes() > 0, rows != 1000);
    Tensor actual(plan.outputs()[0], 1);
    Tensor expected = actual;
    plan.run({x.view()}, {actual.view()});
    plan_transpose(x.desc(), {}, {.backend = Backend::reference}).run({x.view()}, {expected.view()});
    EXPECT_TRUE(same_memory(actual, expected));
  }
}

TEST(CpuCopy, ChoosesByTheShapeOfTheProblem) {
  const auto transposing = [](DType dtype, const Dims& shape, const Dims& perm) {
    return plan_transpose({dtype, shape}, {perm}, {.target = named_target("avx2")}).strategy();
  };
  EXPECT_EQ(transposing(DType::f32, {100, 1, 100}, {1, 0, 2}), "contiguous");
  EXPECT_EQ(transposing(DType::f16, {8, 100, 12, 64}, {0, 2, 1, 3}), "rows");
  EXPECT_EQ(transposing(DType::f32, {1000, 999}, {1, 0}), "tiles");
  EXPECT_EQ(transposing(DType::u8, Dims::filled(10, 2), {9, 8, 7, 6, 5, 4, 3, 2, 1, 0}), "tiles");
  EXPECT_EQ(transposing(DType::u8, {200, 300, 3}, {2, 0, 1}), "short_axes");
  EXPECT_EQ(transposing(DType::f32, {3, 2, 2, 50, 50}, {0, 3, 1, 4, 2}), "short_axes");
  EXPECT_EQ(plan_broadcast_to({DType::u8, {3}}, {{100, 100, 3}}).strategy(), "repeat");
  EXPECT_EQ(plan_broadcast_to({DType::f32, {100, 1}}, {{100, 100}}).strategy(), "repeat");
}

BACKENDS_TEST(Packed, EveryStrategyMatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(150, [&](Random& random) {
    const auto format = static_cast<PackedFormat>(random.between(0, 4));
    const bool filter = format == PackedFormat::fractal_z || format == PackedFormat::fractal_z_3d;
    const bool has_depth = format == PackedFormat::ndc1hwc0 || format == PackedFormat::fractal_z_3d;
    Dims shape = random.shape(format == PackedFormat::fractal_nz ? random.between(2, 4) : has_depth ? 5 : 4, 400);
    const std::int64_t groups = filter && random.one_in(2) ? random.between(2, 6) : 1;
    shape[0] *= groups;
    const ToPackedOptions options{format, random.pick<std::int64_t>({1, 3, 8, 16}), groups};
    const TensorDesc x = random_input(random, shape);
    sweep.expect_exact(random, x, [&](const PlanOptions& how) { return plan_to_packed(x, options, how); });
    const TensorDesc packed = random_input(random, plan_to_packed(x, options).outputs()[0].shape);
    sweep.expect_exact(random, packed, [&](const PlanOptions& how) {
      return plan_from_packed(packed, {format, shape, groups}, how);
    });
  });
}

}  // namespace
}  // namespace tilewright::testing
