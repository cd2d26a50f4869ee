#include <array>

#include "plan/plan_cache.h"
#include "support/plans.h"

namespace tilewright::testing {
namespace {

TEST(Plan, RefusesViewsThatItWasNotMadeFor) {
  const TensorDesc desc(DType::f32, {4, 6});
  const Plan plan = plan_softmax(desc);
  std::vector<float> x(100);
  Tensor y(desc);
  const Tensor untouched = y;
  const auto reading = [&](const TensorView& input) { return [&, input] { plan.run({input}, {y.view()}); }; };
  EXPECT_TRUE(fails_with(reading({x.data(), {DType::f32, {6, 4}}}), {"softmax", "x is float32 (6, 4)", "(4, 6)"}));
  EXPECT_TRUE(fails_with(reading({x.data(), {DType::i32, {4, 6}}}), {"x is int32"}));
  EXPECT_TRUE(fails_with(reading({x.data(), {DType::f32, {4, 6}, {7, 1}}}), {"strides (7, 1)"}));
  EXPECT_TRUE(fails_with(reading({nullptr, desc}), {"x has a null address"}));
  EXPECT_TRUE(fails_with(reading({reinterpret_cast<char*>(x.data()) + 2, desc}), {"misaligned", "multiple of 4"}));
  EXPECT_TRUE(fails_with(reading({x.data(), desc, {DeviceKind::cuda}}), {"x is on a device"}, ErrorCode::device));
  EXPECT_TRUE(fails_with([&] { plan.run({}, {y.view()}); }, {"got 0 inputs"}));
  EXPECT_TRUE(fails_with([&] { plan.run({{x.data(), desc}}, {untouched.view()}); }, {"out is read-only"}));
  std::array<std::byte, 8> small{};
  EXPECT_TRUE(fails_with([&] { plan.run({{x.data(), desc}}, {y.view()}, {small}); }, {"workspace has 8 bytes"}));
  EXPECT_TRUE(fails_with([&] { plan.run({{x.data(), desc}}, {y.view()}, {std::as_writable_bytes(std::span(x))}); },
                         {"x overlaps the workspace"}));
  EXPECT_TRUE(same_memory(y, untouched));
}

TEST(Plan, RefusesOverlapsThatWouldNotWork) {
  std::vector<float> memory(32);
  const TensorDesc desc(DType::f32, {4, 4});
  const TensorView first{memory.data(), desc};
  EXPECT_TRUE(fails_with([&] { transpose(first, first); }, {"transpose", "out overlaps x"}));
  EXPECT_TRUE(fails_with([&] { softmax(first, {memory.data() + 15, desc}); }, {"out overlaps x"}));
  EXPECT_TRUE(
      fails_with([&] { softmax(first, {memory.data(), {DType::f32, {4, 4}, {1, 4}}}); }, {"out overlaps x"}));
  EXPECT_TRUE(
      fails_with([&] { copy(first, {memory.data() + 27, {DType::f32, {4, 4}, {-4, 1}}}); }, {"out overlaps x"}));
  EXPECT_TRUE(
      fails_with([&] { copy(first, {memory.data() + 16, {DType::f32, {4, 4}, {3, 1}}}); }, {"must not overlap"}));
  EXPECT_NO_THROW(copy(first, {memory.data() + 16, desc}));
}

TEST(Plan, ExplainsItsChoice) {
  const std::string text =
      plan_transpose({DType::f32, {1000, 2000}}, {}, {.target = named_target("avx512")}).explain();
  for (const char* part :
       {"float32 (2000, 1000)", "avx512", "tiles", "chosen", "does not apply: no last axis", "workspace"}) {
    EXPECT_NE(text.find(part), std::string::npos) << part << " is not in\n" << text;
  }
}

TEST(Plan, ChecksItsOptions) {
  const TensorDesc desc(DType::f32, {100, 100});
  EXPECT_TRUE(fails_with([&] { plan_transpose(desc, {}, {.strategy = "fast"}); }, {"'fast'", "tiles, short_axes"}));
  EXPECT_TRUE(fails_with([&] { plan_transpose({DType::f32, {0}}, {}, {.strategy = "fast"}); }, {"'fast'"}));
  EXPECT_TRUE(fails_with([&] { plan_transpose(desc, {}, {.strategy = "repeat"}); }, {"does not apply"},
                         ErrorCode::unsupported));
  EXPECT_TRUE(fails_with([&] { plan_transpose(desc, {}, {.target = Target{}}); }, {"target.l1_bytes is 0"}));
  EXPECT_TRUE(fails_with([&] { plan_transpose(desc, {}, {.output_strides = {{1}}}); }, {"out has 1 axes"}));
  EXPECT_TRUE(fails_with([&] { plan_copy(desc, {.output_strides = {{100, 1}, {1}}}); }, {"output_strides has 2"}));
  EXPECT_TRUE(fails_with([&] { named_target("vax"); }, {"'vax'", "host, sse4"}));
}

TEST(Plan, ForAnotherMachineDoesNotRun) {
  const Target foreign = named_target(instruction_sets().back() == InstructionSet::neon ? "avx2" : "neon");
  Tensor x({DType::f32, {8}});
  const Plan plan = plan_softmax(x.desc(), {}, {.target = foreign});
  EXPECT_TRUE(
      fails_with([&] { plan.run({x.view()}, {x.view()}); }, {"not available here"}, ErrorCode::unsupported));
}

TEST(Plan, WorkspaceIsTilesNotTensors) {
  for_random_cases(300, [](Random& random) {
    // Up to 2^44 elements: planning must stay quick, too.
    Dims shape = random.shape(random.between(1, 4), 1 << 14);
    shape[random.between(0, std::ssize(shape) - 1)] *= std::int64_t{1} << random.between(24, 30);
    const TensorDesc x(DType::bf16, shape, random_strides(random, shape, Role::input));
    const PlanOptions how{.target = named_target("avx2")};
    for (const Plan& plan :
         {plan_softmax(x, {random.between(0, std::ssize(shape) - 1)}, how), plan_cast(x, {DType::f32}, how),
          plan_transpose(x, {random.permutation(shape.size())}, how)}) {
      EXPECT_LT(plan.workspace_bytes(), (8 << 20) + x.dense_bytes() / 100) << plan.explain();
    }
  });
}

TEST(PlanCache, KeepsTheLatestPlansAndNoMore) {
  // Two Plans that share their state give the same address here.
  const auto identity = [](const Plan& plan) { return &plan.explanation(); };
  const auto planned = [](std::int64_t length) { return plan_copy({DType::u8, {length}}); };
  const Plan kept = planned(1);
  const Plan dropped = planned(2);
  for (std::size_t other = 0; other < kPlanCacheCapacity; ++other) {
    planned(3 + static_cast<std::int64_t>(other));
    ASSERT_EQ(identity(planned(1)), identity(kept));
  }
  EXPECT_NE(identity(planned(2)), identity(dropped));
}

}  // namespace
}  // namespace tilewright::testing
