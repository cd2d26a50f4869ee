#include <limits>

#include "support/plans.h"

namespace tilewright::testing {
namespace {

constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
const TensorDesc kMatrix(DType::f32, {2, 3});

Dims shape_of(const Plan& plan) { return plan.outputs()[0].shape; }

TEST(Arguments, UnsoundTensors) {
  EXPECT_TRUE(fails_with([] { plan_copy({DType::f32, {2, -1}}); }, {"copy", "x has shape (2, -1)"}));
  EXPECT_TRUE(fails_with([] { plan_copy({DType::f32, {kHuge, kHuge, 0}}); }, {"2^60 bytes"}));
  EXPECT_TRUE(fails_with([] { plan_copy({DType::f32, {2, 2}, {kLeast, 1}}); }, {"x has strides"}));
  EXPECT_TRUE(fails_with([] { plan_copy({DType::f32, {2, 2}, {1}}); }, {"one for each axis"}));
  EXPECT_TRUE(fails_with([] { plan_copy(TensorDesc::opaque(0, {2})); }, {"opaque[0]"}));
  EXPECT_TRUE(fails_with([] { Dims::filled(33, 1); }, {"at most 32 axes"}));
  EXPECT_EQ(plan_copy({DType::f32, {1, 2}, {kLeast, 1}}).strategy(), "contiguous");
}

TEST(Arguments, Transpose) {
  EXPECT_EQ(shape_of(plan_transpose({DType::f32, {2, 3, 4}}, {.perm = {-1, 0, 1}})), (Dims{4, 2, 3}));
  EXPECT_EQ(plan_transpose({DType::f32, Dims::filled(32, 2)}).strategy(), "tiles");
  EXPECT_TRUE(fails_with([] { plan_transpose(kMatrix, {Dims{0}}); }, {"transpose", "perm is (0)", "2 entries"}));
  EXPECT_TRUE(fails_with([] { plan_transpose(kMatrix, {Dims{0, 2}}); }, {"perm is (0, 2)", "-2 to 1"}));
  EXPECT_TRUE(fails_with([] { plan_transpose(kMatrix, {Dims{1, -1}}); }, {"1 is repeated"}));
}

TEST(Arguments, BroadcastAndExpand) {
  EXPECT_EQ(shape_of(plan_broadcast_to({DType::f32, {3, 1}}, {{-1, -1, 0}})), (Dims{1, 3, 0}));
  EXPECT_EQ(shape_of(plan_expand(kMatrix, {{4, 1, 3}})), (Dims{4, 2, 3}));
  EXPECT_EQ(shape_of(plan_expand(kMatrix, {{1}})), (Dims{2, 3}));
  EXPECT_TRUE(fails_with([] { plan_broadcast_to(kMatrix, {{1, 3}}); }, {"broadcast_to", "2 cannot become 1"}));
  EXPECT_TRUE(fails_with([] { plan_broadcast_to(kMatrix, {{3}}); }, {"at least the 2 axes"}));
  EXPECT_TRUE(fails_with([] { plan_expand(kMatrix, {{-2, 3}}); }, {"expand", "shape is (-2, 3)"}));
  EXPECT_TRUE(fails_with([] { plan_expand(kMatrix, {{kHuge, 2, 3}}); }, {"2^60 bytes"}));
}

TEST(Arguments, Packed) {
  const TensorDesc image(DType::f16, {2, 20, 3, 4});
  EXPECT_EQ(shape_of(plan_to_packed(image, {PackedFormat::nc1hwc0})), (Dims{2, 2, 3, 4, 16}));
  EXPECT_EQ(shape_of(plan_to_packed({DType::f16, {32, 4, 3, 3}}, {PackedFormat::fractal_z, 16, 8})),
            (Dims{18, 1, 16, 16}));
  EXPECT_TRUE(fails_with([] { plan_to_packed(kMatrix, {PackedFormat::nc1hwc0}); }, {"to_packed", "(N, C, H, W)"}));
  EXPECT_TRUE(fails_with([&] { plan_to_packed(image, {PackedFormat::nc1hwc0, 0}); }, {"c0", "is 0"}));
  EXPECT_TRUE(fails_with([&] { plan_to_packed(image, {PackedFormat::fractal_z, 16, 3}); }, {"groups is 3"}));
  EXPECT_TRUE(fails_with([&] { plan_from_packed(image, {PackedFormat::fractal_nz, {5, 5}}); },
                         {"stored as (2, 1, 16, 4)"}));
}

TEST(Arguments, SoftmaxAndCast) {
  EXPECT_EQ(shape_of(plan_softmax({DType::f32, {}}, {0})), Dims{});
  EXPECT_TRUE(fails_with([] { plan_softmax(kMatrix, {2}); }, {"softmax", "axis is 2", "-2 to 1"}));
  EXPECT_TRUE(fails_with([] { plan_log_softmax({DType::i32, {2}}); }, {"log_softmax", "int32", "float32"}));
  EXPECT_TRUE(fails_with([] { plan_softmax(kMatrix, {.dtype = DType::f16}); }, {"dtype is float16"}));
  EXPECT_TRUE(fails_with([] { plan_softmax_grad(kMatrix, {DType::f32, {3, 2}}); }, {"grad is float32 (3, 2)"}));
  EXPECT_TRUE(fails_with([] { plan_cast(kMatrix, {DType::opaque}); }, {"cast", "dtype is opaque"}));
}

TEST(Arguments, EmptyTensorsRunWithoutMemory) {
  const TensorView nothing{nullptr, {DType::f32, {3, 0}}};
  EXPECT_NO_THROW(softmax(nothing, nothing));
  EXPECT_NO_THROW(transpose(nothing, {nullptr, {DType::f32, {0, 3}}}));
  EXPECT_EQ(shape_of(plan_to_packed(nothing.desc(), {PackedFormat::fractal_nz})), (Dims{0, 1, 16, 8}));
}

// Under UBSan, this also shows that no size arithmetic overflows.
TEST(Arguments, AbsurdNumbersGiveAPlanOrAnError) {
  int planned = 0;
  int refused = 0;
  for_random_cases(8000, [&](Random& random) {
    const auto number = [&] {
      if (!random.one_in(4)) return random.between(1, 4);
      return random.pick<std::int64_t>(
          {0, -1, kHuge, kLeast, 1 << 20, (std::int64_t{1} << random.between(25, 62)) - 1});
    };
    const auto numbers = [&](std::int64_t count) {
      Dims dims;
      while (std::ssize(dims) < count) dims.push_back(number());
      return dims;
    };
    const std::int64_t rank = random.between(0, 5);
    const TensorDesc x(random.pick({DType::u8, DType::f16, DType::f64}), numbers(rank),
                       numbers(random.one_in(2) ? rank : 0));
    const auto format = static_cast<PackedFormat>(random.between(0, 4));
    try {
      switch (random.between(0, 5)) {
        case 0: plan_transpose(x, {random.permutation(rank)}); break;
        case 1: plan_expand(x, {numbers(random.between(0, 6))}); break;
        case 2: plan_to_packed(x, {format, number(), random.one_in(2) ? 1 : number()}); break;
        case 3: plan_from_packed(x, {format, numbers(4), number()}); break;
        case 4: plan_cast(x, {DType::f32}); break;
        default: plan_softmax(x, {number() / 2});
      }
      ++planned;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::invalid_argument) << error.what();
      ++refused;
    }
  });
  EXPECT_GT(planned, 0);
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace tilewright::testing
