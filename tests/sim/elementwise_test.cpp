#include <cmath>

#include "sim/harness.h"

namespace tilewright::testing {
namespace {

using Formula = std::function<double(double a, double b, double dst)>;

template <class T>
struct Forms {
  using Tensor = const LocalTensor<T>&;

  const char* name;
  bool takes_scalar;
  std::function<void(Tensor, Tensor, Tensor, T, int)> counted;
  std::function<void(Tensor, Tensor, Tensor, T, const Layout&)> masked;
};

#define FORMS(Name, takes_scalar, params, ...)                                                                   \
  Forms<T> {                                                                                                     \
    #Name, takes_scalar,                                                                                         \
        [](auto& d, [[maybe_unused]] auto& a, [[maybe_unused]] auto& b, [[maybe_unused]] T s, int n) {           \
          Name(d, __VA_ARGS__, n);                                                                               \
        },                                                                                                       \
        [](auto& d, [[maybe_unused]] auto& a, [[maybe_unused]] auto& b, [[maybe_unused]] T s, const Layout& l) { \
          Name(d, __VA_ARGS__, l.mask(), l.repeats, l.params());                                                 \
        }                                                                                                        \
  }
#define UNARY(Name) FORMS(Name, false, unary, a)
#define BINARY(Name) FORMS(Name, false, binary, a, b)
#define WITH_SCALAR(Name) FORMS(Name, true, unary, a, s)
#define IS(...)                                                                                     \
  []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double dst) -> double { \
    return __VA_ARGS__;                                                                             \
  }

template <class T>
void check(Random& random, const Forms<T>& forms, const Formula& formula, int least, int most) {
  const Layout layout(random, sizeof(T));
  const double unit = std::is_integral_v<T> ? 1 : 0.25;
  const Numbers a = random_numbers(random, layout.size(), least, most, unit);
  const Numbers b = random_numbers(random, layout.size(), 1, 7, unit);
  Numbers expected = random_numbers(random, layout.size(), least, most, unit);
  const auto apply = [&](int64_t dst, int64_t first, int64_t second) {
    expected[dst] =
        static_cast<double>(static_cast<T>(formula(a[first], b[forms.takes_scalar ? 0 : second], expected[dst])));
  };
  GetTPipePtr()->Reset();
  const LocalTensor<T> dst = local<T>(expected);
  if (random.one_in(3)) {
    const auto count = static_cast<int>(random.between(1, layout.size()));
    forms.counted(dst, local<T>(a), local<T>(b), static_cast<T>(b[0]), count);
    for (int i = 0; i < count; ++i) apply(i, i, i);
  } else {
    forms.masked(dst, local<T>(a), local<T>(b), static_cast<T>(b[0]), layout);
    layout.each([&](int64_t r, int64_t i) { apply(layout.at(0, r, i), layout.at(1, r, i), layout.at(2, r, i)); });
  }
  EXPECT_EQ(values_of(dst, expected.size()), expected) << forms.name;
}

template <class T>
void check_arithmetic(Random& random) {
  const auto test = [&](const Forms<T>& forms, const Formula& formula) { check(random, forms, formula, -20, 20); };
  for (const auto& forms : {BINARY(Add), WITH_SCALAR(Adds)}) test(forms, IS(a + b));
  for (const auto& forms : {BINARY(Mul), WITH_SCALAR(Muls)}) test(forms, IS(a * b));
  for (const auto& forms : {BINARY(Max), WITH_SCALAR(Maxs)}) test(forms, IS(std::max(a, b)));
  for (const auto& forms : {BINARY(Min), WITH_SCALAR(Mins)}) test(forms, IS(std::min(a, b)));
  test(BINARY(Sub), IS(a - b));
}

template <class T>
void check_reals(Random& random) {
  const auto test = [&](const Forms<T>& forms, const Formula& formula, int least = -20) {
    check(random, forms, formula, least, 20);
  };
  test(BINARY(Div), IS(a / b));
  test(BINARY(AddRelu), IS(std::max(a + b, 0.0)));
  test(BINARY(SubRelu), IS(std::max(a - b, 0.0)));
  test(BINARY(MulAddDst), IS(dst + a * b));
  test(WITH_SCALAR(Axpy), IS(dst + a * b));
  test(BINARY(FusedMulAdd), IS(dst * a + b));
  test(BINARY(FusedMulAddRelu), IS(std::max(dst * a + b, 0.0)));
  test(WITH_SCALAR(LeakyRelu), IS(a < 0 ? a * b : a));
  test(UNARY(Abs), IS(std::abs(a)));
  test(UNARY(Relu), IS(std::max(a, 0.0)));
  test(UNARY(Exp), IS(std::exp(a)));
  test(UNARY(Ln), IS(std::log(a)), 1);
  test(UNARY(Sqrt), IS(std::sqrt(a)), 0);
  test(UNARY(Rsqrt), IS(1 / std::sqrt(a)), 1);
  test(UNARY(Reciprocal), IS(1 / a), 1);
}

TEST(SimElementwise, EveryFormOfEveryInstruction) {
  for_random_kernels(6, [](Random& random) {
    check_arithmetic<half>(random);
    check_arithmetic<float>(random);
    check_arithmetic<int16_t>(random);
    check_arithmetic<int32_t>(random);
    check_reals<half>(random);
    check_reals<float>(random);
    using T = int16_t;
    check(random, UNARY(Not), IS(~int(a)), -99, 99);
    check(random, BINARY(And), IS(int(a) & int(b)), -99, 99);
    check(random, BINARY(Or), IS(int(a) | int(b)), -99, 99);
    check(random, WITH_SCALAR(ShiftLeft), IS(int(a) << int(b)), -99, 99);
    check(random, WITH_SCALAR(ShiftRight), IS(int(a) >> int(b)), -99, 99);
  });
}

TEST(SimElementwise, FillsAndCopies) {
  for_random_kernels(12, [](Random& random) {
    const Layout layout(random, sizeof(float));
    Numbers expected(layout.size());
    const LocalTensor<float> dst = local<float>(expected);
    const auto expect = [&](const std::function<double(int64_t, int64_t)>& value) {
      layout.each([&](int64_t r, int64_t i) { expected[layout.at(0, r, i)] = value(r, i); });
      EXPECT_EQ(values_of(dst, expected.size()), expected);
    };
    Duplicate(dst, 7, layout.mask(), layout.repeats, layout.block_stride[0], layout.repeat_stride[0]);
    expect([](int64_t, int64_t) { return 7; });
    CreateVecIndex(dst, 3, layout.mask(), layout.repeats, layout.block_stride[0], layout.repeat_stride[0]);
    expect([](int64_t r, int64_t i) { return 3 + 64 * r + i; });
    Copy(dst, local<float>(counting(layout.size())), layout.mask(), layout.repeats,
         {layout.block_stride[0], layout.block_stride[1], layout.repeat_stride[0], layout.repeat_stride[1]});
    expect([&](int64_t r, int64_t i) { return layout.at(1, r, i); });
    CreateVecIndex(dst, -2, 100);
    Duplicate(dst, 5, 2);
    ArithProgression(dst[96], 1, 0.5, 3);
    EXPECT_EQ(values_of(dst, 4), Numbers({5, 5, 0, 1}));
    EXPECT_EQ(values_of(dst[95], 5), Numbers({93, 1, 1.5, 2, 97}));
  });
}

TEST(SimElementwise, TheMaskRegister) {
  expect_silent([] {
    const LocalTensor<float> x = local<float>(Numbers(192));
    const auto count_up = [&](int repeats) {
      Adds<float, false>(x, x, 1, MASK_PLACEHOLDER, repeats, {});
      const Numbers all = values_of(x, 192);
      for (std::size_t i = 0; i < all.size(); ++i) x(i) = 0;
      return std::accumulate(all.begin(), all.end(), 0.0);
    };
    EXPECT_EQ(count_up(2), 128);
    SetVectorMask<float>(5);
    EXPECT_EQ(count_up(3), 15);
    SetVectorMask<float>(0, 0b10110);
    EXPECT_EQ(count_up(2), 6);
    Adds(x, x, 0, 1000, 1, {});
    EXPECT_EQ(count_up(1), 64);
    Adds(x, x, 0, 9, 1, {});
    EXPECT_EQ(count_up(1), 9);
    ResetMask();
    EXPECT_EQ(count_up(1), 64);
    SetMaskCount();
    SetVectorMask<float, MaskMode::COUNTER>(150);
    EXPECT_EQ(count_up(1), 150);
    Adds<float, false>(x, x, 1, MASK_PLACEHOLDER);
    EXPECT_EQ(count_up(1), 300);
    SetMaskNorm();
    EXPECT_EQ(count_up(1), 64);
    SetMaskCount();
    Adds(x, x, 0, 8);
    EXPECT_EQ(count_up(2), 128);
    SetMaskCount();
    InitSocState();
  });
}

TEST(SimElementwise, SumsWrapAndGatherInOnePlace) {
  expect_silent([] {
    const LocalTensor<int16_t> x = local<int16_t>({32767});
    Adds(x, x, 1, 1);
    EXPECT_EQ(x.GetValue(0), -32768);
    const LocalTensor<float> sum = local<float>(Numbers(64));
    Add(sum, local<float>(counting(192)), sum, 64, 3, {1, 1, 1, 0, 8, 0});
    EXPECT_EQ(sum.GetValue(1), 1 + 65 + 129);
    MulAddDst(sum, local<half>({2, 3}), local<half>({4, 5}), 2);
    EXPECT_EQ(sum.GetValue(1), 195 + 15);
  });
}

#define ROUTINE(Name, ...)                                                                                       \
  check_routine(                                                                                                 \
      #Name, IS(__VA_ARGS__), [&] { Name(out, in, 8); }, [&] { Name(out, in); }, [&] { Name(out, in, tmp, 8); }, \
      [&] { Name<float, false>(out, in, tmp); })

TEST(SimElementwise, Routines) {
  expect_silent([] {
    const Numbers first{-2.5, -1, -0.75, 0, 0.25, 0.5, 1.5, 3};
    const LocalTensor<float> in = local<float>(first);
    const LocalTensor<float> twos = local<float>(Numbers(8, 2));
    const LocalTensor<float> out = blank<float>(8);
    const LocalTensor<uint8_t> tmp = blank<uint8_t>(256);
    const auto check_routine = [&](const char* name, const Formula& formula, const auto&... forms) {
      for (const std::function<void()>& form : std::initializer_list<std::function<void()>>{forms...}) {
        Duplicate(out, 99, 8);
        form();
        for (std::size_t i = 0; i < first.size(); ++i) {
          const auto expected = static_cast<float>(formula(first[i], 2, 0));
          EXPECT_TRUE(out.GetValue(i) == expected || (std::isnan(out.GetValue(i)) && std::isnan(expected)))
              << name << " of " << first[i];
        }
      }
    };
    ROUTINE(Sin, std::sin(a));
    ROUTINE(Cos, std::cos(a));
    ROUTINE(Tan, std::tan(a));
    ROUTINE(Asin, std::asin(a));
    ROUTINE(Acos, std::acos(a));
    ROUTINE(Atan, std::atan(a));
    ROUTINE(Sinh, std::sinh(a));
    ROUTINE(Cosh, std::cosh(a));
    ROUTINE(Tanh, std::tanh(a));
    ROUTINE(Asinh, std::asinh(a));
    ROUTINE(Acosh, std::acosh(a));
    ROUTINE(Atanh, std::atanh(a));
    ROUTINE(Log, std::log(a));
    ROUTINE(Log2, std::log2(a));
    ROUTINE(Log10, std::log10(a));
    ROUTINE(Erf, std::erf(a));
    ROUTINE(Erfc, std::erfc(a));
    ROUTINE(Lgamma, std::lgamma(a));
    ROUTINE(Floor, std::floor(a));
    ROUTINE(Ceil, std::ceil(a));
    ROUTINE(Trunc, std::trunc(a));
    ROUTINE(Round, a - std::remainder(a, 1));
    ROUTINE(Frac, std::fmod(a, 1));
    ROUTINE(Sign, a == 0 ? 0 : std::copysign(1, a));
    ROUTINE(Sigmoid, (1 + std::tanh(a / 2)) / 2);
    ROUTINE(Silu, a * (1 + std::tanh(a / 2)) / 2);
    check_routine("Fmod", IS(std::fmod(a, b)), [&] { Fmod(out, in, twos); });
    check_routine("Power", IS(a * a), [&] { Power(out, in, twos, tmp, 8); }, [&] { Power(out, in, 2, 8); });
    check_routine("Power", IS(std::exp2(a)), [&] { Power(out, 2.0F, in); });
    const LocalTensor<int32_t> powers = local<int32_t>({-3, 2, 1, 5});
    Power(powers, powers, local<int32_t>({3, 10, -4, -1}), 4);
    EXPECT_EQ(values_of(powers, 4), Numbers({-27, 1024, 1, 0}));
    const LocalTensor<uint16_t> bits = local<uint16_t>({0b1100});
    Xor(bits, bits, local<uint16_t>({0b1010}), 1);
    EXPECT_EQ(bits.GetValue(0), 0b0110);
  });
}

}  // namespace
}  // namespace tilewright::testing
