#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/calls.h"

namespace tilewright::testing {
namespace {

using std::int64_t;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

OperatorCall attention_call(const AttentionOptions& options = {}) {
  return OperatorCall([=](OperatorCall::Descs in, const PlanOptions& how) {
    return plan_attention(in[0], in[1], in[2], in.size() > 3 ? std::optional(in[3]) : std::nullopt, options, how);
  });
}

int64_t elements(const Dims& shape) { return TensorDesc(DType::u8, shape).elements(); }

/// A boolean mask as the additive one that means the same. The exact results need every input in f64.
Values additive(Values mask) {
  for (double& entry : mask) entry = entry != 0 ? 0 : -kInfinity;
  return mask;
}

/// Which keys each query sees: scattered ones, a first few, or a band, so that whole blocks and rows are hidden.
Values random_visibility(Random& random, const Dims& shape) {
  const int64_t keys = shape.empty() ? 1 : shape[shape.size() - 1];
  const int64_t kind = random.between(0, 2);
  const int64_t reach = random.between(0, keys);
  Values seen(elements(shape));
  for (int64_t i = 0; i < std::ssize(seen); ++i) {
    const int64_t key = i % keys;
    seen[i] = (kind == 0   ? !random.one_in(3)
               : kind == 1 ? key < reach
                           : std::abs(key - i / keys % 90) < reach / 4)
                  ? 1
                  : 0;
  }
  return seen;
}

/// One random problem, and the same with an additive mask, which `exact` can widen.
struct RandomProblem {
  OperatorCall call;
  OperatorCall additive_call;
};

RandomProblem random_problem(Random& random) {
  const AttentionOptions options{random.one_in(3),
                                 random.one_in(4) ? std::optional(random.pick({0.05, -0.1})) : std::nullopt};
  RandomProblem problem{attention_call(options), attention_call(options)};
  const DType dtype = random_float(random);
  const int64_t key_width = random.pick({0, 1, 8, 8, 16, 24, 33, 64, 300});
  const int64_t value_width = random.one_in(2) ? key_width : random.pick({1, 5, 16, 40, 80});
  const int64_t queries = random.pick({1, 1, 2, 3, 7, 16, 17, 50, 70, 131});
  const int64_t room = 100'000 / (queries * (key_width + value_width + 16));
  const int64_t keys = random.one_in(30) ? 0 : random.between(1, std::clamp<int64_t>(room, 1, 700));
  const int64_t heads = keys * 4 < room || random.one_in(6) ? random.pick({2, 4, 6}) : 1;
  const int64_t batch = random.pick({1, 1, 2});
  const auto some_heads = [&] {
    return heads / random.pick<int64_t>({1, std::min<int64_t>(heads, 2), heads == 6 ? 3 : 1, heads});
  };
  const auto or_one = [&](int64_t length) { return random.one_in(3) ? 1 : length; };

  const int64_t key_heads = some_heads();
  for (const Dims& shape : {Dims{batch, heads, queries, key_width}, Dims{or_one(batch), key_heads, keys, key_width},
                            Dims{random.one_in(4) ? some_heads() : key_heads, keys, value_width}}) {
    const TensorDesc desc(dtype, shape, random_strides(random, shape, Role::input));
    const Values values = normal_values(random, elements(shape));
    problem.call.with(desc, values, random.between(0, 3));
    problem.additive_call.with(desc, values);
  }
  if (random.one_in(2)) {
    const Dims shape{or_one(batch), or_one(heads), or_one(queries), random.one_in(8) ? 1 : keys};
    const Dims strides = random_strides(random, shape, Role::input);
    const DType type = random.pick({DType::boolean, DType::boolean, dtype, DType::f32});
    const Values seen = random_visibility(random, shape);
    Values bias = additive(seen);
    if (type != DType::boolean && random.one_in(2)) {
      for (double& entry : bias) entry += random.normal();
    }
    problem.call.with({type, shape, strides}, type == DType::boolean ? seen : bias, random.between(0, 3));
    problem.additive_call.with({type == DType::boolean ? dtype : type, shape, strides}, bias);
  }
  problem.call.scatter_outputs(random);
  return problem;
}

TEST(CpuAttention, MatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(400, [&](Random& random) {
    const auto [call, additive_call] = random_problem(random);
    const Values exact = additive_call.exact()[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      expect_accurate(results[0], exact, largest_magnitude(call.input(2).values()), call.input(0).desc().dtype);
    });
  });
}

TEST(CpuAttention, GivesTheSameBitsOnAnyThreads) {
  for_random_cases(40, [&](Random& random) {
    const RandomProblem problem = random_problem(random);
    for (const char* strategy : {"key_lanes", "query_lanes"})
      problem.call.expect_same_bits_on_any_threads(strategy);
  });
}

TEST(CpuAttention, HiddenKeysTakeNoPartWhateverTheyHold) {
  StrategySweep sweep;
  for_random_cases(30, [&](Random& random) {
    const int64_t queries = random.pick({1, 5, 70});
    const int64_t keys = random.pick({9, 200, 1100});
    constexpr int64_t kWidth = 8;
    const DType dtype = random_float(random);
    Values k = normal_values(random, keys * kWidth);
    Values v = normal_values(random, keys * kWidth);
    const double scale = largest_magnitude(v);
    Values seen(queries * keys, 1);
    for (int spoilt = 0; spoilt < 3; ++spoilt) {
      const int64_t key = random.between(0, keys - 1);
      (random.one_in(3) ? k : v)[key * kWidth + spoilt] = random.pick({kNan, kInfinity, -kInfinity});
      for (int64_t query = 0; query < queries; ++query) seen[query * keys + key] = random.one_in(5) ? 1 : 0;
    }
    OperatorCall call = attention_call({.is_causal = random.one_in(3)});
    call.with(dtype, {queries, kWidth}, normal_values(random, queries * kWidth))
        .with(dtype, {keys, kWidth}, k)
        .with(dtype, {keys, kWidth}, v)
        .with(dtype, {queries, keys}, additive(seen));
    const Values exact = call.exact()[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      expect_accurate(results[0], exact, scale, dtype);
    });
    call.expect_same_bits_on_any_threads();
  });
}

/// With a width of 1, a query of 1 and a scale of 1, the keys are the scores, exactly.
void expect_right_for_scores(StrategySweep& sweep, DType dtype, const Values& scores, const Values& v) {
  const int64_t keys = std::ssize(scores);
  OperatorCall call = attention_call({.scale = 1});
  call.with(dtype, {2, 1}, {1, -1}).with(dtype, {keys, 1}, scores).with(dtype, {keys, 1}, v);
  const Values exact = call.exact()[0];
  call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
    expect_accurate(results[0], exact, largest_magnitude(v), dtype);
  });
}

TEST(CpuAttention, TakesHugeScoresAndValues) {
  StrategySweep sweep;
  Random random(0);
  for (const double spread : {30.0, 1e4, 1e30, 6e37})
    expect_right_for_scores(sweep, DType::f32, normal_values(random, 1500, spread), normal_values(random, 1500));
  expect_right_for_scores(sweep, DType::f32, normal_values(random, 1500, 2, 1e6), normal_values(random, 1500));
  expect_right_for_scores(sweep, DType::f32, Values(300, std::numeric_limits<float>::lowest()),
                          normal_values(random, 300));
  // The weighted sums overflow, although their means do not.
  expect_right_for_scores(sweep, DType::f32, normal_values(random, 1500), normal_values(random, 1500, 1e37, 2e38));
  expect_right_for_scores(sweep, DType::f64, normal_values(random, 1500),
                          normal_values(random, 1500, 1e306, 1e308));
  expect_right_for_scores(sweep, DType::f32, {0, kInfinity, 1}, {1, 2, 3});
  expect_right_for_scores(sweep, DType::f32, {kInfinity, kInfinity}, {1, 2});
  expect_right_for_scores(sweep, DType::f32, {0, kNan, 1}, {1, 2, 3});
}

TEST(CpuAttention, ScoresWithinRangeSurviveAnOverflowOnTheWay) {
  struct Case {
    DType dtype;
    double q, k, scale;
  };
  StrategySweep sweep;
  for (const auto [dtype, q, k, scale] : {Case{DType::f32, 0x1p120, 0x1p-130, 0x1p10},
                                          {DType::bf16, 0x1p120, 0x1p-130, 0x1p10},
                                          {DType::f16, 0x1p10, 0x1p-10, 0x1p120},
                                          {DType::f64, 0x1p1000, 0x1p-1030, 0x1p30},
                                          {DType::bf16, 0x1p63, 0x1p63, 0x1p-126},
                                          {DType::bf16, 0x1p65, 0x1p65, 0x1p-10},
                                          {DType::f32, 0x1p80, 0x1p80, 0x1.234p-160}}) {
    // The products overflow upwards, downwards, and both ways. The last key is hidden.
    for (const Values& factors : {Values{1, 2, 3}, {-1, -2, -5}, {-5, 0, 1}}) {
      OperatorCall call = attention_call({.scale = scale});
      call.with(dtype, {2, 2}, {q, 0, 0, 0})
          .with(dtype, {4, 2}, {factors[0] * k, 1, factors[1] * k, 1, factors[2] * k, 1, kNan, 1})
          .with(dtype, {4, 1}, {1, 2, 4, 8})
          .with(dtype, {4}, {0, 0, 0, -kInfinity});
      const Values exact = call.exact()[0];
      ASSERT_GE(exact[0], 1);
      call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
        expect_accurate(results[0], exact, 4, dtype);
      });
    }
  }
}

TEST(CpuAttention, KeepsSubnormalBf16TimesHugeOnes) {
  StrategySweep sweep;
  for (const auto& [in_q, in_k] : {std::pair{0x1p-128, 0x1p127}, {0x1p127, 0x1p-128}}) {
    OperatorCall call = attention_call({.scale = 2});
    call.with(DType::bf16, {1, 2}, {in_q / 2, in_q / 2})
        .with(DType::bf16, {2, 2}, {in_k, in_k, 0, 0})
        .with(DType::bf16, {2, 1}, {1, 0});
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      expect_accurate(results[0], {1 / (1 + std::exp(-1.0))}, 1, DType::bf16);
    });
  }
}

TEST(CpuAttention, StaysAccurateOverVeryManyKeys) {
  StrategySweep sweep;
  Random random(0);
  constexpr int64_t kKeys = 1 << 19;
  Values rising(kKeys);
  for (int64_t key = 0; key < kKeys; ++key) rising[key] = static_cast<double>(key) * 5 / kKeys;
  // Each block raises the maximum a little, and terms of one sign make a plain sum stall.
  expect_right_for_scores(sweep, DType::f32, rising, rising);
  expect_right_for_scores(sweep, DType::f64, rising, rising);
  expect_right_for_scores(sweep, DType::f32, Values(kKeys, 0), normal_values(random, kKeys, 0.01, 0.7));
}

TEST(CpuAttention, WorkspaceDoesNotGrowWithTheLengths) {
  const auto workspace = [](int64_t queries, int64_t keys) {
    const TensorDesc kv(DType::f32, {1, 2, keys, 64});
    return plan_attention({DType::f32, {1, 2, queries, 64}}, kv, kv, TensorDesc(DType::boolean, {queries, keys}))
        .workspace_bytes();
  };
  EXPECT_EQ(workspace(1 << 16, 1 << 16), workspace(1 << 24, 1 << 24));
  EXPECT_EQ(workspace(1, 1 << 24), workspace(1, int64_t{1} << 34));
}

TEST(Attention, RunsInOneShot) {
  const Tensor q(DType::f32, {2, 1}, {0, 0});
  const Tensor v(DType::f32, {2, 2}, {1, 2, 3, 6});
  Tensor y({DType::f32, {2, 2}});
  attention(q.view(), q.view(), v.view(), {}, y.view(), {.is_causal = true});
  EXPECT_EQ(y.values(), (Values{1, 2, 2, 4}));
}

}  // namespace
}  // namespace tilewright::testing
