#include <cmath>

#include "support/plans.h"

namespace tilewright::testing {
namespace {

const Expr a = Expr::operand(0);
const Expr b = Expr::operand(1);

TEST(Expr, IsEqualHoweverItWasBuilt) {
  EXPECT_EQ((a * b + 1).tanh(), parse_expr(" tanh( a*b + 1 )"));
  EXPECT_EQ((a + b).square(), parse_expr("sum = a + b; unused = exp(a); sum * (a + b)"));
  EXPECT_EQ(Expr::call("leaky_relu", std::array{a}), a.leaky_relu(0.01));
  EXPECT_EQ(Expr::call("bfloat16", std::array{b}), b.cast(DType::bf16));
  EXPECT_EQ((a - b).substitute(std::array{b.exp(), Expr(2)}), b.exp() - 2);
  EXPECT_EQ(Activation::silu(2)(b), b.silu(2.0));
  EXPECT_NE(a * 2, a * 2.0);
  EXPECT_NE(a + (1LL << 60), a + ((1LL << 60) + 1));
  EXPECT_EQ(parse_expr("3 ** 40 - 1"), Expr(12157665459056928800ULL));
  EXPECT_NE(a + b, b + a);
  EXPECT_NE(a + 0.0, a + -0.0);
  EXPECT_EQ(a + std::nan("1"), a + -std::nan(""));
  EXPECT_EQ((b.sin() * b.sin()).instructions().size(), 3);
  EXPECT_EQ(b.operands(), 2);
}

TEST(Expr, TextHasTheUsualPrecedence) {
  EXPECT_EQ(parse_expr("a - b - 2 * -a / b"), (a - b) - ((2 * (-a)) / b));
  EXPECT_EQ(parse_expr("-a ** 2 ** -b"), -a.pow(Expr(2).pow(-b)));
  EXPECT_EQ(parse_expr("a < 1 | b >= 2 & ~a == b"), (a < 1) | ((b >= 2) & (~a).eq(b)));
  EXPECT_EQ(to_string(a + (a * b).sin().square() / b), "t0 = sin(a * b); a + t0 * t0 / b");
  EXPECT_EQ(to_string(where((a < b) & ~b, a - (b - 0.1), -(-a))), "where((a < b) & ~b, a - (b - 0.1), -(-a))");
}

TEST(Expr, TextReadsBack) {
  for_random_cases(200, [](Random& random) {
    std::vector<Expr> values{a,
                             Expr::operand(15),
                             random.normal(),
                             2.0,
                             random.between(-3, 3),
                             UINT64_MAX,
                             INT64_MIN,
                             random.pick({-0.0, 1e300, -HUGE_VAL, std::nan("")})};
    const auto any = [&] { return values[random.between(0, std::ssize(values) - 1)]; };
    for (int step = 0; step < 20; ++step) {
      const Expr::Function& function = Expr::functions()[random.between(0, std::ssize(Expr::functions()) - 1)];
      std::vector<Expr> arguments(random.pick({function.least_arguments, function.most_arguments}));
      std::ranges::generate(arguments, any);
      values.push_back(random.one_in(10) ? any().cast(DType::u8) : Expr::call(function.name, arguments));
      EXPECT_EQ(parse_expr(to_string(values.back())), values.back()) << to_string(values.back());
    }
  });
}

TEST(Expr, BadTextSaysWhereAndWhatItNeeds) {
  const auto refused = [](const std::string& text, std::initializer_list<std::string_view> fragments) {
    return fails_with([&] { parse_expr(text); }, fragments);
  };
  EXPECT_TRUE(refused("", {"ends at column 1", "an operand"}));
  EXPECT_TRUE(refused("a + x", {"has 'x' at column 5", "a to p"}));
  EXPECT_TRUE(refused("(a + b", {"ends", "')'"}));
  EXPECT_TRUE(refused("a b", {"column 3", "an operator"}));
  EXPECT_TRUE(refused("0 < a < 1", {"do not chain"}));
  EXPECT_TRUE(refused("1e999", {"float64's range"}));
  EXPECT_TRUE(refused("sine(a)", {"'sine'", "sin, cos"}));
  EXPECT_TRUE(refused("elu(a, b, c)", {"elu got 3 arguments", "1 or 2"}));
  EXPECT_TRUE(refused("complex64(a)", {"complex64"}));
  EXPECT_TRUE(refused(std::string(100000, '('), {"less nesting"}));
}

TEST(Expr, HasItsLimits) {
  EXPECT_TRUE(fails_with([] { Expr::operand(Expr::kMaxOperands); }, {"operand is 16"}));
  Expr longest = a;
  while (longest.instructions().size() < Expr::kMaxInstructions) longest = longest.square();
  EXPECT_EQ(parse_expr(to_string(longest)), longest);
  EXPECT_TRUE(fails_with([&] { longest.exp(); }, {"256"}));
}

TEST(Activation, EveryKindHasANameAndAnExpression) {
  for (const std::string_view name : kActivationNames) {
    const Activation activation = parse_activation(name);
    EXPECT_EQ(name_of(activation.kind), name);
    EXPECT_EQ(activation(a), name == "none" ? a : Expr::call(name, std::array{a}));
  }
  EXPECT_TRUE(fails_with([] { parse_activation("swash"); }, {"'swash'", "hardswish"}));
}

}  // namespace
}  // namespace tilewright::testing
