// More than 2^31 elements, which takes over 4 GiB.
#include <algorithm>
#include <bit>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "support/plans.h"

namespace tilewright::testing {
namespace {

constexpr std::int64_t kRows = 46411;
constexpr std::int64_t kColumns = 46399;
static_assert(kRows * kColumns > std::int64_t{1} << 31);

/// The bits of a bfloat16, which must hold the value exactly.
constexpr std::uint16_t bf16(float value) { return std::bit_cast<std::uint32_t>(value) >> 16U; }

constexpr std::uint16_t kOne = bf16(1);

std::uint8_t pattern(std::int64_t row, std::int64_t column) {
  return static_cast<std::uint8_t>(row * 7 + column * 13 + row / 256);
}

template <class T, class Expected>
std::int64_t mismatches(const std::vector<T>& matrix, std::int64_t columns, Expected expected) {
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < std::ssize(matrix) / columns; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      count += matrix[row * columns + column] != expected(row, column) ? 1 : 0;
    }
  }
  return count;
}

TEST(SlowHuge, TransposeCastAndBroadcast) {
  std::vector<std::uint8_t> x(kRows * kColumns);
  std::vector<std::uint8_t> y(x.size());
  for (std::int64_t row = 0; row < kRows; ++row) {
    for (std::int64_t column = 0; column < kColumns; ++column) x[row * kColumns + column] = pattern(row, column);
  }
  const TensorDesc matrix(DType::u8, {kRows, kColumns});
  transpose({x.data(), matrix}, {y.data(), {DType::u8, {kColumns, kRows}}});
  EXPECT_EQ(mismatches(y, kRows, [](std::int64_t i, std::int64_t j) { return pattern(j, i); }), 0);
  cast({x.data(), matrix}, {y.data(), {DType::boolean, matrix.shape}}, {DType::boolean});
  EXPECT_EQ(mismatches(y, kColumns, [](std::int64_t i, std::int64_t j) { return pattern(i, j) != 0 ? 1 : 0; }), 0);
  broadcast_to({x.data(), {DType::u8, {kColumns}}}, {y.data(), matrix}, {matrix.shape});
  EXPECT_EQ(mismatches(y, kColumns, [](std::int64_t, std::int64_t j) { return pattern(0, j); }), 0);
}

TEST(SlowHuge, PackingAndUnpacking) {
  constexpr std::int64_t kChannels = 63;
  constexpr std::int64_t kSide = 5840;
  constexpr std::int64_t kPlane = kSide * kSide;
  constexpr std::int64_t kBlock = 32;
  std::vector<std::uint8_t> x(kChannels * kPlane);
  for (std::int64_t i = 0; i < std::ssize(x); ++i) x[i] = pattern(i / kPlane, i % kPlane);
  std::vector<std::uint8_t> y(2 * kPlane * kBlock, 1);
  const TensorView plain{x.data(), {DType::u8, {1, kChannels, kSide, kSide}}};
  const TensorView packed{y.data(), {DType::u8, {1, 2, kSide, kSide, kBlock}}};
  to_packed(plain, packed, {});
  const auto expected = [](std::int64_t i, std::int64_t j) {
    const std::int64_t channel = i / kPlane * kBlock + j;
    return channel < kChannels ? pattern(channel, i % kPlane) : 0;
  };
  EXPECT_EQ(mismatches(y, kBlock, expected), 0);
  std::ranges::fill(x, 0);
  from_packed(packed, plain, {.shape = plain.desc().shape});
  EXPECT_EQ(mismatches(x, kPlane, pattern), 0);
}

TEST(SlowHuge, QuantizingOverlappingRows) {
  constexpr std::int32_t kPeriod = 101;
  std::vector<std::int32_t> x(kRows + kColumns);
  for (std::int32_t i = 0; i < std::ssize(x); ++i) x[i] = i % kPeriod;
  std::vector<std::int8_t> y(kRows * kColumns);
  quantize({x.data(), {DType::i32, {kRows, kColumns}, {1, 1}}}, {y.data(), {DType::i8, {kRows, kColumns}}}, {});
  EXPECT_EQ(mismatches(y, kColumns, [](std::int64_t i, std::int64_t j) { return (i + j) % kPeriod; }), 0);
}

TEST(SlowHuge, LpNormItsGradientAndActivation) {
  constexpr std::int64_t kHalf = (std::int64_t{1} << 30) + 512;
  std::vector<std::uint16_t> x(2 * kHalf, bf16(-1));
  std::fill_n(x.begin() + kHalf, kHalf, bf16(3));
  const TensorView view{x.data(), {DType::bf16, {2 * kHalf}}};
  const TensorDesc number(DType::f32, {});
  float norm = 0;
  lp_norm(view, {&norm, number}, {.p = 1, .dtype = DType::f32});
  EXPECT_EQ(norm, static_cast<float>(4 * kHalf));
  const float grad = 5;
  lp_norm_grad(view, {&norm, number}, {&grad, number}, view, {.p = 1});
  EXPECT_EQ(mismatches(x, kHalf, [](std::int64_t i, std::int64_t) { return bf16(i == 0 ? -5 : 5); }), 0);
  x.back() = bf16(-5);
  activate(view, view, {Activation::relu()});
  EXPECT_EQ(std::count(x.begin(), x.end(), 0), kHalf + 1);
  EXPECT_EQ(std::count(x.begin() + kHalf, x.end() - 1, bf16(5)), kHalf - 1);
}

TEST(SlowHuge, GradientsOfPaddingAndPooling) {
  std::vector<std::uint16_t> row(kRows + 1, kOne);
  std::vector<std::uint16_t> dx(kRows * kColumns);
  pad_grad({row.data(), {DType::bf16, {kRows + 1, kColumns + 1}, {0, 1}}},
           {dx.data(), {DType::bf16, {kRows, kColumns}}}, {{{0, 1}}, PadMode::edge});
  const auto readers = [](std::int64_t i, std::int64_t j) {
    return bf16((i == kRows - 1 ? 2.0F : 1.0F) * (j == kColumns - 1 ? 2.0F : 1.0F));
  };
  EXPECT_EQ(mismatches(dx, kColumns, readers), 0);

  constexpr std::int64_t kWinner = kColumns - 3;
  row[kWinner] = bf16(2);
  const Dims plane{1, 1, kRows, kColumns};
  max_pool_grad({row.data(), {DType::bf16, plane, {0, 0, 0, 1}}},
                {&kOne, {DType::bf16, {1, 1, kRows, 1}, {0, 0, 0, 0}}}, {dx.data(), {DType::bf16, plane}},
                {{1, kColumns}});
  EXPECT_EQ(mismatches(dx, kColumns, [](std::int64_t, std::int64_t j) { return j == kWinner ? kOne : 0; }), 0);
}

TEST(SlowHuge, PadAndPool) {
  std::vector<std::uint8_t> x(kRows * kColumns);
  for (std::int64_t row = 0; row < kRows; ++row) {
    for (std::int64_t column = 0; column < kColumns; ++column)
      x[row * kColumns + column] = pattern(row, column) / 2;
  }
  const std::int64_t peak = std::ssize(x) - 5;
  x[peak] = 255;
  {
    std::vector<std::uint8_t> y((kRows + 1) * (kColumns + 1));
    pad({x.data(), {DType::u8, {kRows, kColumns}}}, {y.data(), {DType::u8, {kRows + 1, kColumns + 1}}},
        {{{1, 0}}, PadMode::reflect});
    EXPECT_EQ(
        mismatches(y, kColumns + 1,
                   [&](std::int64_t i, std::int64_t j) { return x[std::abs(i - 1) * kColumns + std::abs(j - 1)]; }),
        0);
  }
  const TensorView plane{x.data(), {DType::u8, {1, 1, kRows, kColumns}}};
  for (const std::int64_t rows : {kRows, std::int64_t{1}}) {
    const Dims pooled{1, 1, kRows / rows, 1};
    std::vector<std::uint8_t> y(kRows / rows);
    std::vector<std::int64_t> indices(y.size());
    max_pool(plane, {y.data(), {DType::u8, pooled}}, {indices.data(), {DType::i64, pooled}}, {{rows, kColumns}});
    EXPECT_EQ(y.back(), 255);
    EXPECT_EQ(indices.back(), peak);
  }
}

TEST(SlowHuge, PoolingGradientOverOnePlane) {
  constexpr std::int64_t kCells = (std::int64_t{1} << 31) + 1000;
  constexpr std::int64_t kWinner = kCells - 7;
  std::vector<std::uint16_t> dx(kCells, kOne);
  const Dims one{1, 1, 1};
  max_pool_grad_with_argmax({&kOne, {DType::bf16, one}}, {&kWinner, {DType::i64, one}},
                            {dx.data(), {DType::bf16, {1, 1, kCells}}}, {{1, 1, kCells}, {kCells}});
  EXPECT_EQ(dx[kWinner], kOne);
  EXPECT_EQ(std::count(dx.begin(), dx.end(), 0), kCells - 1);
}

TEST(SlowHuge, NormsOverOneGroup) {
  constexpr std::uint16_t kMinusOne = bf16(-1);
  constexpr std::uint16_t kThree = bf16(3);
  constexpr std::int64_t kHalf = (std::int64_t{1} << 30) + 512;
  std::vector<std::uint16_t> x(2 * kHalf, kOne);
  std::fill_n(x.begin() + kHalf, kHalf, kThree);
  float total = 0;
  sum({x.data(), {DType::bf16, {2 * kHalf}}}, {&total, {DType::f32, {}}}, {.dtype = DType::f32});
  EXPECT_EQ(total, static_cast<float>(4 * kHalf));
  const TensorView view{x.data(), {DType::bf16, {1, 2, kHalf}}};
  EXPECT_LT(plan_group_norm(view.desc(), {}, {}, {1}).workspace_bytes(), x.size() / 100);
  group_norm(view, {}, {}, view, {1});
  EXPECT_EQ(std::count(x.begin(), x.begin() + kHalf, kMinusOne), kHalf);
  EXPECT_EQ(std::count(x.begin() + kHalf, x.end(), kOne), kHalf);

  // A gradient that is the same in both channels only loses its mean, which is 2.
  std::vector<std::uint16_t> grad(x.size(), kOne);
  for (std::int64_t i = 1; i < std::ssize(grad); i += 2) grad[i] = kThree;
  const std::array<float, 2> statistics{0, 1};
  const TensorDesc one(DType::f32, {1, 1});
  const TensorDesc channels(DType::bf16, {2});
  std::array<std::uint16_t, 2> dweight{};
  std::array<std::uint16_t, 2> dbias{};
  group_norm_grad(view, {grad.data(), view.desc()}, {statistics.data(), one}, {&statistics[1], one}, {}, {}, view,
                  {dweight.data(), channels}, {dbias.data(), channels}, {1});
  EXPECT_EQ(mismatches(x, 2, [](std::int64_t, std::int64_t j) { return j == 0 ? kMinusOne : kOne; }), 0);
  EXPECT_EQ(dweight, (std::array{bf16(-0x1p31), bf16(0x1p31)}));
  EXPECT_EQ(dbias, (std::array{bf16(0x1p31), bf16(0x1p31)}));
}

TEST(SlowHuge, TransposedConvolutionOfOneLine) {
  constexpr std::int64_t kCells = (std::int64_t{1} << 30) + 77;
  std::vector<std::int8_t> x(kCells, 1);
  x.back() = 3;
  constexpr std::array<std::int8_t, 2> kWeight{2, 5};
  std::vector<std::int8_t> y(2 * kCells);
  quantized_conv_transpose({x.data(), {DType::i8, {1, 1, kCells}}}, {kWeight.data(), {DType::i8, {1, 1, 2}}},
                           std::nullopt, {y.data(), {DType::i8, {1, 1, 2 * kCells}}},
                           {.stride = {2}, .outputs = {Output{}}});
  EXPECT_EQ(std::count(y.begin(), y.end(), 2), kCells - 1);
  EXPECT_EQ(std::count(y.begin(), y.end(), 5), kCells - 1);
  EXPECT_EQ(y.back(), 15);
}

TEST(SlowHuge, ConvolutionOfOneLineAndItsWeightsGradient) {
  constexpr std::int64_t kCells = (std::int64_t{1} << 31) + 77;
  std::vector<std::uint16_t> x(kCells + 1, kOne);
  x.back() = bf16(0x1p31);
  std::array weight{bf16(2), bf16(5)};
  std::vector<std::uint16_t> y(kCells);
  const TensorView line{x.data(), {DType::bf16, {1, 1, kCells + 1}}};
  const TensorView taps{weight.data(), {DType::bf16, {1, 1, 2}}};
  const TensorDesc result(DType::bf16, {1, 1, kCells});
  conv(line, taps, std::nullopt, {y.data(), result}, {});
  EXPECT_EQ(std::count(y.begin(), y.end(), bf16(7)), kCells - 1);
  EXPECT_EQ(y.back(), bf16(5 * 0x1p31));
  conv_weight_grad(line, {x.data(), result}, taps, {.weight_shape = {1, 1, 2}});
  EXPECT_EQ(weight, (std::array{bf16(0x1p31), bf16(0x1p32)}));
}

TEST(SlowHuge, FourierTransformsOfShortComplexRows) {
  constexpr std::int64_t kLength = 64;
  constexpr std::int64_t kMany = (std::int64_t{1} << 24) + 3;
  // The rows overlap, so the last alone holds the last number.
  std::vector<std::complex<float>> x(kMany + kLength - 1, 1);
  x.back() = 3;
  std::vector<std::complex<float>> y(kMany * kLength);
  fftn({x.data(), {DType::c64, {kMany, kLength}, {1, 1}}}, {y.data(), {DType::c64, {kMany, kLength}}},
       {.axes = Dims{1}});
  EXPECT_EQ(std::count(y.begin(), y.end(), std::complex<float>(kLength)), kMany - 1);
  EXPECT_EQ(y[y.size() - kLength], std::complex<float>(kLength + 2));
  EXPECT_EQ(y[y.size() - kLength / 2], std::complex<float>(-2));
}

TEST(SlowHuge, FourierTransformsOfRowsFarApart) {
  constexpr std::int64_t kApart = (std::int64_t{1} << 31) + 8;
  std::vector<std::uint16_t> x(kApart + 4);
  x[0] = x[kApart + 1] = kOne;
  std::array<float, 12> y{};
  rfftn({x.data(), {DType::bf16, {2, 4}, {kApart, 1}}}, {y.data(), {DType::c64, {2, 3}}}, {});
  EXPECT_EQ(y, (std::array<float, 12>{2, 0, 1, -1, 0, 0, 0, 0, 1, 1, 2, 0}));
}

TEST(SlowHuge, FourierTransformsOfManyRows) {
  constexpr std::int64_t kLength = 1024;
  constexpr std::int64_t kBins = kLength / 2 + 1;
  constexpr std::int64_t kMany = (std::int64_t{1} << 21) + 3;
  // The rows overlap, so the last alone holds the last number.
  std::vector<float> x(kMany + kLength - 1, 1);
  x.back() = 3;
  std::vector<float> y(2 * kMany * kBins);
  rfftn({x.data(), {DType::f32, {kMany, kLength}, {1, 1}}}, {y.data(), {DType::c64, {kMany, kBins}}},
        {.axes = Dims{1}});
  EXPECT_EQ(std::count(y.begin(), y.end(), kLength), kMany - 1);
  EXPECT_EQ(y[2 * (kMany - 1) * kBins], kLength + 2);
  EXPECT_EQ(y[y.size() - 2], -2);
}

TEST(SlowHuge, SoftmaxOverOneLine) {
  // Zeros, 2^31 of them, among masked cells: each gets exactly 2^-31.
  constexpr std::uint16_t kMinusInfinity = 0xFF80;
  constexpr std::uint16_t kShare = bf16(0x1p-31);
  constexpr std::int64_t kMasked = 1001;
  std::vector<std::uint16_t> x((std::int64_t{1} << 31) + kMasked);
  std::fill_n(x.begin(), kMasked, kMinusInfinity);
  const TensorView view{x.data(), {DType::bf16, {std::ssize(x)}}};
  EXPECT_LT(plan_softmax(view.desc()).workspace_bytes(), x.size() / 100);
  softmax(view, view);
  EXPECT_EQ(std::count(x.begin(), x.begin() + kMasked, 0), kMasked);
  EXPECT_EQ(std::count(x.begin() + kMasked, x.end(), kShare), std::int64_t{1} << 31);

  // The last cell alone makes sum(y * grad) 1.
  std::vector<std::uint16_t> grad(x.size());
  grad.back() = bf16(0x1p31);
  const TensorView in_place{grad.data(), view.desc()};
  softmax_grad(view, in_place, in_place);
  EXPECT_EQ(std::count(grad.begin() + kMasked, grad.end(), bf16(-0x1p-31)), (std::int64_t{1} << 31) - 1);
  EXPECT_EQ(grad.back(), kOne);
}

}  // namespace
}  // namespace tilewright::testing
