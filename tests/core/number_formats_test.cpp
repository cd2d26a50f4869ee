#include "core/number_formats.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <limits>

namespace tilewright {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double rounded(DType dtype, double value) { return decode_narrow_float(dtype, encode_narrow_float(dtype, value)); }

TEST(NumberFormats, EveryCodeSurvivesARoundTrip) {
  for (const DType dtype : numeric_dtypes()) {
    for (int code = 0; is_narrow_float(dtype) && code < 1 << (8 * size_of(dtype)); ++code) {
      const double value = decode_narrow_float(dtype, static_cast<std::uint16_t>(code));
      ASSERT_TRUE(std::isnan(value) ? std::isnan(rounded(dtype, value)) : encode_narrow_float(dtype, value) == code)
          << name_of(dtype) << " " << code;
    }
  }
}

TEST(NumberFormats, BinaryFormatsRoundToEvenAndOverflow) {
  EXPECT_EQ(rounded(DType::f16, 2049), 2048);
  EXPECT_EQ(rounded(DType::f16, 2051), 2052);
  EXPECT_EQ(rounded(DType::f16, 65519), 65504);
  EXPECT_EQ(rounded(DType::f16, 65520), kInfinity);
  EXPECT_EQ(rounded(DType::f16, 0x1p-25), 0);
  EXPECT_EQ(rounded(DType::f16, 0x1.1p-25), 0x1p-24);
  EXPECT_EQ(rounded(DType::bf16, 257), 256);
  EXPECT_EQ(rounded(DType::f8_e5m2, 61439), 57344);
  EXPECT_EQ(rounded(DType::f8_e5m2, -1e300), -kInfinity);
  EXPECT_EQ(rounded(DType::f8_e4m3fn, 464), 448);
  EXPECT_TRUE(std::isnan(rounded(DType::f8_e4m3fn, 465)));
  EXPECT_TRUE(std::isnan(rounded(DType::f8_e4m3fn, kInfinity)));
}

TEST(NumberFormats, TheCallersRoundingModeIsIgnored) {
  std::fesetround(FE_UPWARD);
  const double result = rounded(DType::f8_e4m3fn, 1.01);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(result, 1);
}

TEST(NumberFormats, Hifloat8TapersAndRoundsAwayFromZero) {
  EXPECT_EQ(decode_narrow_float(DType::hif8, 0x01), 0x1p-22);
  EXPECT_EQ(decode_narrow_float(DType::hif8, 0x08), 1);
  EXPECT_EQ(decode_narrow_float(DType::hif8, 0x18), 0.5);
  EXPECT_EQ(decode_narrow_float(DType::hif8, 0x6E), 32768);
  EXPECT_EQ(decode_narrow_float(DType::hif8, 0xEF), -kInfinity);
  EXPECT_TRUE(std::isnan(decode_narrow_float(DType::hif8, 0x80)));
  EXPECT_EQ(rounded(DType::hif8, -18), -20);
  EXPECT_EQ(rounded(DType::hif8, 40959), 32768);
  EXPECT_EQ(rounded(DType::hif8, 40960), kInfinity);
  EXPECT_EQ(rounded(DType::hif8, 0x1p-23), 0x1p-22);
  EXPECT_EQ(encode_narrow_float(DType::hif8, -0x1p-24), 0);
}

}  // namespace
}  // namespace tilewright
