#pragma once

#include <cstdint>
#include <optional>

namespace tilewright {

using std::int64_t;

/// No tensor may hold or span more bytes than this. It is beyond any address space, and leaves the planner room
/// to add and double sizes without checking each step.
inline constexpr int64_t kMaxBytes = int64_t{1} << 60;

/// Consecutive positions along an axis.
struct Range {
  int64_t first = 0;
  int64_t count = 0;
  constexpr int64_t end() const { return first + count; }
  friend bool operator==(const Range&, const Range&) = default;
};

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}
constexpr int64_t round_up(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }
constexpr int64_t round_down(int64_t value, int64_t unit) { return value / unit * unit; }

/// a * b, unless its magnitude exceeds kMaxBytes.
constexpr std::optional<int64_t> bounded_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > kMaxBytes || product < -kMaxBytes) return std::nullopt;
  return product;
}

}  // namespace tilewright
