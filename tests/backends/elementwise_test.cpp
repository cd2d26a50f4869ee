#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/expr/epilogue.h"
#include "backends/reference/expr.h"
#include "support/calls.h"
#include "support/samples.h"

namespace tilewright::testing {
namespace {

const SampleOf kSample{"elementwise", [](std::int64_t images) -> Sample {
                         return {{{DType::f32, {images, 8, 20, 24}}, {DType::f32, {8, 1, 1}}},
                                 {{"expr", parse_expr("tanh(a * b + 1)")}}};
                       }};

/// Its values stay small whole numbers if its operands are, so that every strategy must give the reference's bits.
Expr random_exact_expr(Random& random, std::size_t operands) {
  std::vector<Expr> values{random.between(-3, 3), static_cast<double>(random.between(-3, 3))};
  for (std::size_t i = 0; i < operands; ++i) values.push_back(Expr::operand(i));
  const auto any = [&] { return values[random.between(0, std::ssize(values) - 1)]; };
  for (std::int64_t steps = random.between(0, 6); steps > 0; --steps) {
    const Expr step = parse_expr(random.pick(
        {"a + b", "a * b + c", "c + a * b", "a * b - c", "c - a * b", "c + (a + b)", "(a + b) * c", "c * (a - b)",
         "a * b * c", "relu(a + b)", "relu(a * b + c)", "relu(a + b + c)", "where(a > b, c, a)", "int8(a) - b",
         "float32(a)", "a ** 2", "abs(a) * sign(b)", "(a <= b) + (c != 0)", "maximum(a, -b)"}));
    const Expr value = step.substitute(std::array{any(), any(), any()});
    values.push_back(steps > 1 ? value.clamp(-9, 9) : value);
  }
  return values.back();
}

DType random_real(Random& random, DType usual) {
  return random.one_in(4) ? random.pick({DType::f16, DType::bf16, DType::f32, DType::boolean, DType::u8, DType::i16,
                                         DType::f8_e5m2})
                          : usual;
}

/// With some axes left out or of length 1.
TensorDesc random_operand(Random& random, DType dtype, const Dims& result) {
  const bool broadcasts = random.one_in(2);
  Dims shape;
  for (const std::int64_t length :
       std::span(result).subspan(broadcasts && random.one_in(3) ? result.size() / 2 : 0))
    shape.push_back(broadcasts && random.one_in(2) ? 1 : length);
  return {dtype, shape, random_strides(random, shape, Role::input)};
}

OperatorCall random_call(Random& random, const Expr& expr, std::size_t operands, bool whole_numbers) {
  const Dims shape = random.shape(random.between(0, 5), 9000);
  const DType usual =
      random.pick({DType::f32, DType::f32, DType::f32, DType::f64, DType::bf16, DType::i32, DType::i64});
  const DType result = random_real(random, usual);
  OperatorCall call(
      [=](OperatorCall::Descs in, const PlanOptions& how) { return plan_elementwise(in, {expr, result}, how); });
  for (std::size_t i = 0; i < operands; ++i) {
    const TensorDesc desc = i == 0 ? TensorDesc(result, shape, random_strides(random, shape, Role::input))
                                   : random_operand(random, random_real(random, usual), shape);
    call.with(
        desc,
        whole_numbers ? integer_values(random, desc.elements(), -9, 9) : normal_values(random, desc.elements()),
        random.between(0, 17));
  }
  call.scatter_outputs(random);
  return call;
}

Values from_the_reference(const OperatorCall& call) {
  return call.results(call.plan({.backend = Backend::reference, .output_strides = call.output_strides()}))[0];
}

TEST(CpuElementwise, EveryStrategyMatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(500, [&](Random& random) {
    const auto operands = static_cast<std::size_t>(random.between(1, 4));
    const Expr expr = random_exact_expr(random, operands);
    const OperatorCall call = random_call(random, expr, operands, true);
    const Values exact = from_the_reference(call);
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      ASSERT_EQ(results[0], exact) << to_string(expr);
    });
  });
}

TEST(CpuElementwise, JoinsNarrowRowsUnderRepeatedOperands) {
  StrategySweep sweep;
  for_random_cases(60, [&](Random& random) {
    const std::int64_t columns = random.between(2, 47);
    const Dims shape{random.between(1, 2), random.between(5000, 20000) / columns, columns};
    const auto operands = static_cast<std::size_t>(random.between(2, 4));
    const Expr expr = random_exact_expr(random, operands);
    const DType usual = random.pick({DType::f32, DType::f32, DType::f64, DType::bf16, DType::i32});
    OperatorCall call(
        [=](OperatorCall::Descs in, const PlanOptions& how) { return plan_elementwise(in, {expr, usual}, how); });
    for (std::size_t i = 0; i < operands; ++i) {
      const Dims row{random.one_in(2) ? shape[0] : 1, 1, columns};
      const TensorDesc desc =
          i == 0 || (i > 1 && random.one_in(2))
              ? TensorDesc(usual, shape)
              : TensorDesc(random_real(random, usual), row, random_strides(random, row, Role::input));
      call.with(desc, integer_values(random, desc.elements(), -9, 9), random.between(0, 17));
    }
    const Values exact = from_the_reference(call);
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      ASSERT_EQ(results[0], exact) << to_string(expr);
    });
    call.scatter_outputs(random);
    call.expect_works_in_place(sweep, 0);
  });
}

TEST(CpuElementwise, IsRepeatableAndWorksInPlace) {
  StrategySweep sweep;
  for_random_cases(60, [&](Random& random) {
    const OperatorCall call =
        random_call(random, parse_expr(random.pick({"a + b", "sin(a * 1e5 * b) + gelu(a)", "b"})), 2, false);
    call.expect_same_bits_on_any_threads();
    call.expect_works_in_place(sweep, 0);
  });
}

TEST(CpuElementwise, RunsTheExpressionWithTheMostLiveValues) {
  // Nested to the right, each `where` keeps two values alive until the innermost is done.
  std::vector<Expr> values;
  values.reserve(2 * 78);
  for (std::size_t i = 0; i < 2 * 78; ++i) values.push_back(Expr::operand(i % 16) - Expr::operand(i / 16));
  Expr expr = Expr::operand(3);
  for (std::size_t i = 0; i < values.size(); i += 2) expr = where(values[i], expr, values[i + 1]);
  StrategySweep sweep;
  for_random_cases(4, [&](Random& random) {
    const OperatorCall call = random_call(random, expr, Expr::kMaxOperands, true);
    const Values exact = from_the_reference(call);
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) { ASSERT_EQ(results[0], exact); });
  });
}

TEST(Elementwise, InfersTheResult) {
  const auto result = [](std::string_view text, DType first, DType second) {
    return plan_elementwise({{first, {2, 1}}, {second, {3}}}, {parse_expr(text)}).outputs()[0];
  };
  EXPECT_EQ(result("a + b", DType::f16, DType::bf16), TensorDesc(DType::f32, {2, 3}));
  EXPECT_EQ(result("2 * a * b", DType::i64, DType::f16).dtype, DType::f16);
  EXPECT_EQ(result("where(a, b, 0)", DType::f64, DType::bf16).dtype, DType::bf16);
  EXPECT_EQ(result("a < b", DType::f32, DType::f32).dtype, DType::boolean);
  EXPECT_EQ(result("a / b", DType::i32, DType::u8).dtype, DType::f64);
  EXPECT_EQ(result("a / b", DType::i16, DType::u8).dtype, DType::f32);
  EXPECT_EQ(result("a * b + 1", DType::i8, DType::u16).dtype, DType::i32);
  EXPECT_EQ(result("a * b + 1.0", DType::i8, DType::u16).dtype, DType::f32);
  EXPECT_EQ(result("a + b", DType::i8, DType::u64).dtype, DType::f64);
  EXPECT_EQ(result("int16(a * b)", DType::f32, DType::f64).dtype, DType::i16);
  const TensorDesc channels_last(DType::f32, {2, 8, 3, 5}, {120, 1, 40, 8});
  EXPECT_EQ(plan_elementwise({{DType::f32, {8, 1, 1}}, channels_last}, {parse_expr("a * b")}).outputs()[0],
            channels_last);
}

TEST(Elementwise, RefusesBadArguments) {
  const TensorDesc x(DType::f32, {2, 3});
  const ElementwiseOptions sum{parse_expr("a + b")};
  EXPECT_TRUE(fails_with([&] { plan_elementwise({x}, sum); }, {"elementwise", "reads b, which is x1"}));
  EXPECT_TRUE(fails_with([&] { plan_elementwise({x, {DType::f32, {2}}}, sum); }, {"x1 has shape (2", "(2, 3)"}));
  EXPECT_TRUE(fails_with([&] { plan_elementwise({x, {DType::c64, {3}}}, sum); }, {"x1", "complex64"}));
  EXPECT_TRUE(fails_with([&] { plan_elementwise(std::vector(17, x), sum); }, {"17 operands"}));
  EXPECT_TRUE(fails_with([&] { plan_elementwise({x, x}, sum, {.backend = Backend::ascend910b_sim}); },
                         {"elementwise"}, ErrorCode::unsupported));
  EXPECT_TRUE(fails_with([&] { plan_activate(x, {Activation::gelu()}, {.backend = Backend::ascend910b_sim}); },
                         {"gelu"}, ErrorCode::unsupported));
}

/// Tiles of a result of (image, channel, y, x) whose rows are every `step`th position, and whose columns are
/// channels.
TEST(CpuEpilogue, TilesMatchTheReference) {
  for_random_cases(100, [](Random& random) {
    const Dims shape{2, random.between(1, 70), random.between(1, 6), random.between(1, 9)};
    const std::int64_t channels = shape[1];
    const std::int64_t positions = shape[2] * shape[3];
    const TensorDesc desc(DType::f32, shape, {positions * channels, 1, shape[3] * channels, channels});
    const Epilogue epilogue{
        random_exact_expr(random, 3),
        {random_operand(random, random_real(random, random.pick({DType::f32, DType::i64})), shape),
         random_operand(random, DType::f32, shape)}};
    Signature signature("test", {});
    const CheckedEpilogue checked = ops::check_epilogue(signature, Activation::relu(), epilogue, desc);
    std::deque<Tensor> tensors;
    for (const TensorDesc& each :
         {desc, TensorDesc(DType::f32, {channels}), epilogue.operands[0], epilogue.operands[1]})
      tensors.emplace_back(each).assign(integer_values(random, each.elements(), -4, 4));
    const std::vector<TensorView> inputs{tensors[1].view(), tensors[2].view(), tensors[3].view()};
    const Launch launch{.inputs = inputs, .outputs = {}};

    Values exact = tensors[0].values();
    const Values bias = tensors[1].values();
    const reference::EpilogueEvaluator evaluate(checked, launch);
    for (std::int64_t i = 0; i < std::ssize(exact); ++i)
      exact[i] = evaluate(exact[i] + bias[i / positions % channels], i);

    const cpu::TileEpilogue tiles(checked, {{2, 3}, {1}, cpu::TileBias::per_column}, host_target());
    const std::int64_t step = random.between(1, 3);
    const std::int64_t cut = random.between(0, channels);
    auto* const data = static_cast<std::byte*>(const_cast<void*>(tensors[0].view().data()));
    for (std::int64_t tile = 0; tile < 2 * step; ++tile) {
      const Range rows{tile % step, ceil_div(positions - tile % step, step)};
      for (const Range columns : {Range{0, cut}, Range{cut, channels - cut}}) {
        if (rows.count <= 0) continue;
        std::byte* const first = data + 4 * ((tile / step * positions + rows.first) * channels + columns.first);
        tiles.run(launch, {tile / step, rows, columns, step}, {first, 4 * step * channels, 4},
                  {first, 4 * step * channels, 4}, launch.input(0) + 4 * columns.first);
      }
    }
    EXPECT_EQ(tensors[0].values(), exact) << to_string(epilogue.expr);
  });
}

TEST(CpuEpilogue, KnowsWhatFitsTheRegisters) {
  using Function = cpu::SimpleEpilogue::Function;
  const TensorDesc result(DType::f32, {5, 32});
  const auto simple = [&](const Activation& activation, std::string_view text, const TensorDesc& operand) {
    Signature signature("test", {});
    return cpu::TileEpilogue(ops::check_epilogue(signature, activation, {parse_expr(text), {operand}}, result),
                             {{0}, {1}}, host_target())
        .simple();
  };
  const auto block = simple({}, "relu(b + a)", result);
  EXPECT_TRUE(block && block->adds_residual && block->function == Function::relu);
  const auto bounded = simple(Activation::relu6(), "a", result);
  EXPECT_TRUE(bounded && !bounded->adds_residual && bounded->function == Function::clamp && bounded->high == 6);
  EXPECT_FALSE(simple(Activation::relu(), "a + b", result));
  EXPECT_FALSE(simple({}, "a + a", result));
  EXPECT_FALSE(simple({}, "leaky_relu(a, b)", result));
  EXPECT_FALSE(simple({}, "a + b", {DType::f16, {5, 32}}));
  EXPECT_FALSE(simple({}, "a + b", {DType::f32, {5, 1}}));
}

}  // namespace
}  // namespace tilewright::testing
