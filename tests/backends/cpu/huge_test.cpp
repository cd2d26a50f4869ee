// More than 2^31 elements, which takes over 4 GiB.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/plans.h"

namespace tilewright::testing {
namespace {

constexpr std::int64_t kRows = 46411;
constexpr std::int64_t kColumns = 46399;
static_assert(kRows * kColumns > std::int64_t{1} << 31);

std::uint8_t pattern(std::int64_t row, std::int64_t column) {
  return static_cast<std::uint8_t>(row * 7 + column * 13 + row / 256);
}

template <class Expected>
std::int64_t mismatches(const std::vector<std::uint8_t>& matrix, std::int64_t columns, Expected expected) {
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

TEST(SlowHuge, SoftmaxOverOneLine) {
  // Zeros, 2^31 of them, among masked cells: each gets exactly 2^-31.
  constexpr std::uint16_t kMinusInfinity = 0xFF80;
  constexpr std::uint16_t kShare = (127 - 31) << 7;
  constexpr std::int64_t kMasked = 1001;
  std::vector<std::uint16_t> x((std::int64_t{1} << 31) + kMasked);
  std::fill_n(x.begin(), kMasked, kMinusInfinity);
  const TensorView view{x.data(), {DType::bf16, {std::ssize(x)}}};
  EXPECT_LT(plan_softmax(view.desc()).workspace_bytes(), x.size() / 100);
  softmax(view, view);
  EXPECT_EQ(std::count(x.begin(), x.begin() + kMasked, 0), kMasked);
  EXPECT_EQ(std::count(x.begin() + kMasked, x.end(), kShare), std::int64_t{1} << 31);
}

}  // namespace
}  // namespace tilewright::testing
