#include <algorithm>
#include <cmath>

#include "core/number_formats.h"
#include "sim/harness.h"

namespace tilewright::testing {
namespace {

using enum RoundMode;
constexpr std::array kRounded{CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC};

/// One of the two neighbours of a value that lies between them. `odd` is the one whose last bit is set.
double rounded(double value, double below, double above, double odd, RoundMode mode) {
  if (value == below || value == above) return value;
  const double inner = value < 0 ? above : below;
  const double outer = value < 0 ? below : above;
  if (mode == CAST_FLOOR || mode == CAST_CEIL) return mode == CAST_FLOOR ? below : above;
  if (mode == CAST_TRUNC || mode == CAST_ODD) return mode == CAST_TRUNC ? inner : odd;
  if (value - below != above - value) return value - below < above - value ? below : above;
  return mode == CAST_ROUND ? outer : odd == below ? above : below;
}

double rounded_to_units(double value, double unit, RoundMode mode) {
  const double below = std::floor(value / unit);
  return unit * rounded(value / unit, below, below + 1, std::fmod(below, 2) != 0 ? below : below + 1, mode);
}

double rounded_to_bits(double value, int bits, int least_exponent, RoundMode mode) {
  return rounded_to_units(value, std::ldexp(1, std::max(std::ilogb(value), least_exponent) + 1 - bits), mode);
}

template <class To, class From>
Numbers cast_of(const Numbers& values, RoundMode mode) {
  const LocalTensor<To> dst = blank<To>(values.size());
  Cast(dst, local<From>(values), mode, values.size());
  Numbers results = values_of(dst, values.size());
  GetTPipePtr()->Reset();
  return results;
}

Numbers mapped(Numbers values, const std::function<double(double)>& map) {
  std::ranges::transform(values, values.begin(), map);
  return values;
}

TEST(SimCast, EveryRoundingMode) {
  for_random_kernels(4, [](Random& random) {
    // Few bits, so that many are ties.
    Numbers wide = random_numbers(random, 200, -16383, 16383);
    for (double& value : wide) value = std::ldexp(value, static_cast<int>(random.between(-32, 1)));
    const Numbers quarters = random_numbers(random, 200, -1200, 1200, 0.25);
    const Numbers large = random_numbers(random, 200, -(1 << 27), 1 << 27);
    const Numbers shorts = random_numbers(random, 200, -32768, 32767);
    for (const RoundMode mode : {CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_NONE})
      EXPECT_EQ((cast_of<half, float>(wide, mode)),
                mapped(wide, [&](double x) { return rounded_to_bits(x, 11, -14, mode); }));
    for (const RoundMode mode : kRounded) {
      const auto to_bits = [&](const Numbers& values, int bits) {
        return mapped(values, [&](double x) { return rounded_to_bits(x, bits, -126, mode); });
      };
      const Numbers whole = mapped(quarters, [&](double x) { return rounded_to_units(x, 1, mode); });
      const auto clamped = [&](double least, double most) {
        return mapped(whole, [=](double x) { return std::clamp(x, least, most); });
      };
      EXPECT_EQ((cast_of<bfloat16_t, float>(wide, mode)), to_bits(wide, 8));
      EXPECT_EQ((cast_of<float, int32_t>(large, mode)), to_bits(large, 24));
      EXPECT_EQ((cast_of<float, int64_t>(large, mode)), to_bits(large, 24));
      EXPECT_EQ((cast_of<half, int16_t>(shorts, mode)), to_bits(shorts, 11));
      for (const auto cast : {cast_of<float, float>, cast_of<int16_t, float>, cast_of<int32_t, float>,
                              cast_of<int64_t, float>, cast_of<int16_t, half>, cast_of<int32_t, half>})
        EXPECT_EQ(cast(quarters, mode), whole);
      EXPECT_EQ((cast_of<int8_t, half>(quarters, mode)), clamped(-128, 127));
      EXPECT_EQ((cast_of<uint8_t, half>(quarters, mode)), clamped(0, 255));
      EXPECT_EQ((cast_of<int32_t, bfloat16_t>({-2.5, 0.5}, mode)),
                mapped({-2.5, 0.5}, [&](double x) { return rounded_to_units(x, 1, mode); }));
    }
  });
}

TEST(SimCast, EdgesAndExactPairs) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  expect_silent([&] {
    const Numbers small{0, 1, 100};
    for (const auto cast : {cast_of<float, half>, cast_of<float, bfloat16_t>, cast_of<float, int16_t>,
                            cast_of<half, int8_t>, cast_of<half, uint8_t>, cast_of<int64_t, int32_t>})
      EXPECT_EQ(cast(small, CAST_NONE), small);
    EXPECT_EQ((cast_of<int16_t, int32_t>({-40000, 40000}, CAST_NONE)), Numbers({-32768, 32767}));
    EXPECT_EQ((cast_of<int32_t, int64_t>({0x1p40}, CAST_NONE)), Numbers({INT32_MAX}));
    EXPECT_EQ((cast_of<int32_t, float>({NAN, -kInfinity}, CAST_RINT)), Numbers({0, INT32_MIN}));
    EXPECT_EQ((cast_of<half, float>({65519, 65520, -1e6}, CAST_RINT)), Numbers({65504, kInfinity, -kInfinity}));
    EXPECT_EQ((cast_of<half, float>({1e6, -1e6, 1e-30}, CAST_CEIL)), Numbers({kInfinity, -65504, 0x1p-24}));
    SetDeqScale(0.5);
    EXPECT_EQ((cast_of<half, int32_t>({7}, CAST_NONE)), Numbers({3.5}));

    // Just above a tie, by a bit that a double would lose.
    const LocalTensor<int64_t> long_one = blank<int64_t>(4);
    const LocalTensor<float> single = blank<float>(8);
    long_one.SetValue(0, (int64_t{1} << 60) + (int64_t{1} << 36) + 1);
    Cast(single, long_one, CAST_RINT, 1);
    EXPECT_EQ(single.GetValue(0), 0x1p60F + 0x1p37F);

    const LocalTensor<half> halves = local<half>({1, -2, 100, -100});
    const LocalTensor<int4b_t> nibbles = buffer<int4b_t>(32);
    Cast(nibbles, halves, CAST_NONE, 4);
    EXPECT_EQ(values_of(nibbles.ReinterpretCast<uint8_t>(), 2), Numbers({0xE1, 0x87}));
    Cast(halves, nibbles, CAST_NONE, 4);
    EXPECT_EQ(values_of(halves, 4), Numbers({1, -2, 7, -8}));

    const LocalTensor<float> in_place = local<float>(counting(200));
    Cast(in_place.ReinterpretCast<half>(), in_place, CAST_NONE, 200);
    EXPECT_EQ(values_of(in_place.ReinterpretCast<half>(), 200), counting(200));
  });
}

TEST(SimCast, LanesFollowTheWiderType) {
  for_random_kernels(10, [](Random& random) {
    const Layout layout(random, sizeof(float));
    Numbers expected(layout.size());
    const LocalTensor<float> dst = local<float>(expected);
    Cast(dst, local<half>(counting(192)), CAST_NONE, layout.mask(), layout.repeats,
         {layout.block_stride[0], 1, layout.repeat_stride[0], 4});
    layout.each([&](int64_t r, int64_t i) { expected[layout.at(0, r, i)] = r * 64 + i; });
    EXPECT_EQ(values_of(dst, expected.size()), expected);
  });
}

TEST(SimNumbers, HalfAndBfloat16AreTheLibrarys) {
  for (const auto& [format, dtype] : {std::pair{sim::kHalf, DType::f16}, {sim::kBfloat16, DType::bf16}}) {
    for (uint32_t bits = 0; bits < UINT16_MAX; ++bits) {
      const double value = decode_narrow_float(dtype, bits);
      const double middle = (value + decode_narrow_float(dtype, bits + 1)) / 2;
      ASSERT_TRUE(sim::decode(format, bits) == value ||
                  (std::isnan(value) && std::isnan(sim::decode(format, bits))));
      if (std::isnan(middle)) continue;
      for (const double near : {value, middle, std::nextafter(middle, 0), std::nextafter(middle, 2 * middle)})
        ASSERT_EQ(sim::encode(format, near), encode_narrow_float(dtype, near)) << near;
    }
  }
  constexpr half kLarge = 2048;
  static_assert(kLarge + half(1) == 2048 && kLarge + 1.0F == 2049 && -kLarge < 0 && sizeof(half) == 2);
  half sum = 1;
  sum += half(0.5);
  EXPECT_EQ(sum * sum / half(3) - half(1), -0.25F);
  EXPECT_EQ(max(sum++, 0.0F), 1.5F);
  EXPECT_EQ(--sum, 1.5F);
  static_assert(std::numeric_limits<half>::lowest() == -65504 &&
                std::numeric_limits<bfloat16_t>::min() == 0x1p-126F);
  EXPECT_EQ((ScalarCast<float, int32_t, CAST_CEIL>(-2.5F) + ScalarCast<float, half, CAST_ODD>(2049)), 2048);
  ::testing::internal::CaptureStdout();
  PRINTF("%g%%", sum);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "1.5%");
  EXPECT_EQ(ToFloat(ToBfloat16(257)), 256);
  static_assert(CeilDivision(7, 2U) == 4 && AlignUp(33, 32) == 64 && Ceil(1, 0) == 0 && DivCeil(4, 2) == 2 &&
                min(1, 2L) == 1 && Std::max(1, 2) == 2);
  static_assert(ScalarCountLeadingZero(1) == 63 && ScalarGetCountOfValue<0>(7) == 61 &&
                ScalarGetSFFValue<1>(8) == 3);
  static_assert(IsSameType<half, half>::value && !SupportType<half, float, int>());
}

bool compared(CMPMODE mode, double a, double b) {
  return std::array{(a < b), (a > b), a == b, a <= b, a >= b, a != b}[static_cast<int>(mode)];
}

bool bit_of(const LocalTensor<uint8_t>& bits, int64_t index) {
  return (bits.GetValue(index / 8) >> index % 8 & 1) != 0;
}

TEST(SimCompare, EveryModeAndForm) {
  for_random_kernels(30, [](Random& random) {
    const Layout layout(random, sizeof(float));
    const auto mode = static_cast<CMPMODE>(random.between(0, 5));
    Numbers a = random_numbers(random, layout.size(), 0, 2);
    const Numbers b = random_numbers(random, layout.size(), 0, 2);
    a[3] = NAN;
    const LocalTensor<float> x = local<float>(a);
    const LocalTensor<float> y = local<float>(b);
    const LocalTensor<uint8_t> bits = blank<uint8_t>(32);
    const auto expect = [&](int64_t count, const std::function<bool(int64_t, int64_t)>& holds) {
      for (int64_t i = 0; i < count; ++i) ASSERT_EQ(bit_of(bits, i), holds(i / 64, i % 64)) << i;
    };
    Compare(bits, x, y, mode, 128);
    expect(128, [&](int64_t r, int64_t i) { return compared(mode, a[r * 64 + i], b[r * 64 + i]); });
    Compares(bits, x, 1, mode, 64);
    expect(64, [&](int64_t, int64_t i) { return compared(mode, a[i], 1); });
    // 910B ignores the mask.
    Compare(bits, x, y, mode, layout.mask(), layout.repeats, layout.binary());
    expect(layout.repeats * 64,
           [&](int64_t r, int64_t i) { return compared(mode, a[layout.at(1, r, i)], b[layout.at(2, r, i)]); });
    CompareScalar(bits, x, 1, mode, layout.mask(), layout.repeats, layout.unary());
    expect(layout.repeats * 64, [&](int64_t r, int64_t i) { return compared(mode, a[layout.at(1, r, i)], 1); });
    Compare(x, y, mode, 64, {});
    GetCmpMask(bits);
    expect(64, [&](int64_t, int64_t i) { return compared(mode, a[i], b[i]); });
  });
}

TEST(SimSelect, EveryModeAndForm) {
  using enum SELMODE;
  for_random_kernels(20, [](Random& random) {
    const Layout layout(random, sizeof(half));
    const LocalTensor<uint8_t> bits = local<uint8_t>(random_numbers(random, 64, 0, 255));
    const LocalTensor<half> a = local<half>(counting(layout.size()));
    const LocalTensor<half> b = local<half>(counting(layout.size(), 1000));
    Numbers expected(layout.size());
    const LocalTensor<half> dst = local<half>(expected);
    const auto expect = [&](SELMODE mode) {
      layout.each([&](int64_t r, int64_t i) {
        const double other = mode == VSEL_TENSOR_SCALAR_MODE ? -1 : 1000 + layout.at(2, r, i);
        expected[layout.at(0, r, i)] =
            bit_of(bits, (mode == VSEL_CMPMASK_SPR ? 0 : r * 128) + i) ? layout.at(1, r, i) : other;
      });
      EXPECT_EQ(values_of(dst, expected.size()), expected);
    };
    for (const SELMODE mode : {VSEL_CMPMASK_SPR, VSEL_TENSOR_TENSOR_MODE}) {
      Select(dst, bits, a, b, mode, layout.mask(), layout.repeats, layout.binary());
      expect(mode);
    }
    Select(dst, bits, a, -1, VSEL_TENSOR_SCALAR_MODE, layout.mask(), layout.repeats, layout.binary());
    expect(VSEL_TENSOR_SCALAR_MODE);
    SetCmpMask(bits);
    Select<half, VSEL_CMPMASK_SPR>(dst, a, b, layout.repeats, layout.binary());
    expect(VSEL_CMPMASK_SPR);
    Select(dst, bits, a, b, VSEL_TENSOR_TENSOR_MODE, 300);
    Select(dst, bits, a, -1, VSEL_TENSOR_SCALAR_MODE, 100);
    for (int i = 0; i < 300; ++i) ASSERT_EQ(dst.GetValue(i), bit_of(bits, i) ? i : i < 100 ? -1 : 1000 + i);
  });
}

}  // namespace
}  // namespace tilewright::testing
