// Holds each function of an expression to the error that tilewright/expr.h states.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/reference/expr.h"
#include "support/plans.h"

namespace tilewright::testing {
namespace {

using Values = std::vector<double>;

struct Bound {
  std::string_view text;
  double ulps;
  bool of_negative_argument = false;
};

constexpr double kRounded = 0.501;  // The reference's own result has 64 bits.

constexpr auto kBounds = std::to_array<Bound>({
    {"exp(a)", 2},
    {"log(a)", 2},
    {"log1p(a)", 2},
    {"rsqrt(a)", 2},
    {"pow(a, b)", 2},
    {"pow(a, 3)", 2},
    {"hardsigmoid(a)", 2},
    {"expm1(a)", 3},
    {"sin(a)", 3},
    {"cos(a)", 3},
    {"hardswish(a)", 3},
    {"elu(a)", 3},
    {"elu(a, 0.7)", 3},
    {"tanh(a)", 4},
    {"erf(a)", 4},
    {"softplus(a)", 4},
    {"sigmoid(a)", 5},
    {"silu(a)", 5},
    {"silu(a, -0.25)", 5},
    {"mish(a)", 5},
    {"gelu(a)", 3, true},
    {"gelu_tanh(a)", 3, true},
    {"a + b", kRounded},
    {"a - b", kRounded},
    {"a * b", kRounded},
    {"a / b", kRounded},
    {"sqrt(a)", kRounded},
    {"pow(a, 2)", kRounded},
    {"leaky_relu(a, b)", kRounded},
    {"-a", 0},
    {"abs(a)", 0},
    {"sign(a)", 0},
    {"floor(a)", 0},
    {"ceil(a)", 0},
    {"trunc(a)", 0},
    {"round(a)", 0},
    {"relu(a)", 0},
    {"relu6(a)", 0},
    {"minimum(a, b)", 0},
    {"maximum(a, b)", 0},
    {"clamp(a, b, 2)", 0},
    {"clamp(a, -2, b)", 0},
    {"a < b", 0},
    {"a <= b", 0},
    {"a > b", 0},
    {"a >= b", 0},
    {"a == b", 0},
    {"a != b", 0},
    {"~a", 0},
    {"a & b", 0},
    {"a | b", 0},
    {"isnan(a)", 0},
    {"where(a, b, 7)", 0},
    {"float16(a)", 0},
    {"bfloat16(a)", 0},
    {"int8(a)", 0},
    {"bool(a)", 0},
});

template <class T>
Values special_values() {
  using Limits = std::numeric_limits<T>;
  Values values{std::nan("")};
  for (const double magnitude :
       std::initializer_list<double>{0, Limits::denorm_min(), Limits::min(), 0.5, 1, 1.5, 2, 2.5, 3, 6,
                                     1 / Limits::epsilon() + 1, Limits::max(), Limits::infinity()})
    values.insert(values.end(), {magnitude, -magnitude});
  return values;
}

template <class T>
T draw(Random& random) {
  const double unit = static_cast<double>(random.bits() >> 11) * 0x1p-52 - 1;
  const double overflows = std::log(std::numeric_limits<T>::max());
  switch (random.between(0, 7)) {
    case 0:
      return std::bit_cast<T>(
          static_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(random.bits()));
    case 1: return unit * overflows * 1.2;
    case 2: return std::ldexp(unit, random.between(-30, 44));
    case 3: return 1 + std::ldexp(unit, random.between(-20, 0));
    case 4: return std::round(std::ldexp(unit, random.between(1, 42))) * (std::numbers::pi_v<long double> / 2);
    case 5: return unit * 10;
    default: return unit * 2;
  }
}

/// Every pair of special values, and then random ones.
template <class T>
std::array<Values, 2> arguments(Random& random, int count) {
  std::array<Values, 2> both;
  auto& [a, b] = both;
  for (const double first : special_values<T>()) {
    for (const double second : special_values<T>()) a.push_back(first), b.push_back(second);
  }
  while (std::ssize(a) < count) {
    a.push_back(draw<T>(random));
    // A power is hardest where it is about to overflow or vanish.
    const T steep = random.normal() * std::log(std::numeric_limits<T>::max()) / std::log(std::abs(a.back()));
    b.push_back(random.pick({draw<T>(random), steep, std::round(steep)}));
  }
  return both;
}

/// Infinite if only one of the two is NaN or overflows, or if they are zeros of different signs.
template <class T>
long double ulps_between(T result, long double exact, long double scale) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(result) || std::isnan(exact))
    return std::isnan(result) == std::isnan(exact) ? 0 : Limits::infinity();
  if (result == 0 && exact == 0) return std::signbit(result) == std::signbit(exact) ? 0 : Limits::infinity();
  const auto finite = [](long double x) {
    return std::clamp(x, -std::ldexp(1.0L, Limits::max_exponent), std::ldexp(1.0L, Limits::max_exponent));
  };
  if (std::isinf(result) && result == static_cast<T>(exact)) return 0;
  const int exponent = std::ilogb(std::clamp<long double>(std::abs(scale), Limits::min(), Limits::max()));
  return std::abs(finite(result) - exact) / std::ldexp(1.0L, exponent - Limits::digits + 1);
}

template <class T>
void sweep_functions(Random& random, DType dtype) {
  const auto [a, b] = arguments<T>(random, 6000);
  const Tensor first(dtype, {std::ssize(a)}, a);
  const Tensor second(dtype, {std::ssize(b)}, b);
  Tensor out(first.desc());
  for (const auto& [text, ulps, of_negative_argument] : kBounds) {
    const Expr expr = parse_expr(text);
    std::vector<long double> exact(a.size());
    for (std::size_t i = 0; i < a.size(); ++i)
      exact[i] = reference::value_of(expr, dtype, std::array<long double, 2>{a[i], b[i]});
    for (const InstructionSet isa : instruction_sets()) {
      plan_elementwise({first.desc(), second.desc()}, {expr, dtype}, {.target = tiny_target(isa)})
          .run({first.view(), second.view()}, {out.view()});
      const Values results = out.values();
      std::pair<long double, std::size_t> worst;
      for (std::size_t i = 0; i < a.size(); ++i) {
        const bool cancels = of_negative_argument && a[i] < 0 && std::isfinite(a[i]);
        worst = std::max(worst, {ulps_between<T>(results[i], exact[i], cancels ? a[i] : exact[i]), i});
      }
      const std::size_t at = worst.second;
      EXPECT_LE(worst.first, ulps) << std::hexfloat << text << " in " << name_of(dtype) << " on " << name_of(isa)
                                   << " gives " << results[at] << " for " << a[at] << " and " << b[at] << ", not "
                                   << exact[at];
    }
  }
}

TEST(CpuExpr, EveryFunctionIsWithinItsUlps) {
  for_random_cases(3, [](Random& random) {
    sweep_functions<float>(random, DType::f32);
    sweep_functions<double>(random, DType::f64);
  });
}

TEST(CpuExpr, EveryFunctionHasABound) {
  for (auto op = static_cast<int>(Expr::Op::cast); op <= static_cast<int>(Expr::Op::clamp); ++op) {
    const auto ends_in_it = [&](const Bound& bound) {
      return static_cast<int>(parse_expr(bound.text).instructions().back().op) == op;
    };
    EXPECT_TRUE(std::ranges::any_of(kBounds, ends_in_it)) << name_of(static_cast<Expr::Op>(op));
  }
}

}  // namespace
}  // namespace tilewright::testing
