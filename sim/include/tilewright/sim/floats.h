// Binary floating-point formats under every rounding mode. It is constexpr, as kernels have constants of type half.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

namespace AscendC {

enum class RoundMode : std::uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD,
  CAST_HYBRID,
  UNKNOWN
};

}  // namespace AscendC

namespace tilewright::sim {

using AscendC::RoundMode;

/// The three codes are without the sign. A format that lacks infinity or NaN names what it gives instead.
struct FloatFormat {
  int bits;
  int fraction_bits;
  int bias;
  std::uint32_t largest;
  std::uint32_t infinity;
  std::uint32_t nan;
};

inline constexpr FloatFormat kHalf{16, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
inline constexpr FloatFormat kBfloat16{16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};

/// Whether a magnitude grows by one unit. `dropped` is what lies below that unit, in units of 2^-64.
constexpr bool rounds_up(RoundMode mode, bool negative, bool is_odd, std::uint64_t dropped) {
  constexpr std::uint64_t kHalfway = std::uint64_t{1} << 63;
  switch (mode) {
    case RoundMode::CAST_FLOOR: return dropped != 0 && negative;
    case RoundMode::CAST_CEIL: return dropped != 0 && !negative;
    case RoundMode::CAST_ROUND: return dropped >= kHalfway;
    case RoundMode::CAST_TRUNC: return false;
    case RoundMode::CAST_ODD: return dropped != 0 && !is_odd;
    default: return dropped > kHalfway || (dropped == kHalfway && is_odd);
  }
}

constexpr std::uint32_t encode(const FloatFormat& format, double value, RoundMode mode = RoundMode::CAST_RINT) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const bool negative = bits >> 63 != 0;
  const std::uint32_t sign = negative ? std::uint32_t{1} << (format.bits - 1) : 0;
  const auto field = static_cast<int>(bits >> 52 & 0x7FF);
  const std::uint64_t fraction = bits << 12 >> 12;
  if (field == 0x7FF) return sign | (fraction != 0 ? format.nan : format.infinity);

  const std::uint64_t significand = field == 0 ? fraction : fraction | std::uint64_t{1} << 52;
  // Negative for a subnormal result.
  const int above_least = field - 1023 - (1 - format.bias);
  const int shift = 52 - format.fraction_bits + (above_least < 0 ? -above_least : 0);
  std::uint64_t code = shift < 64 ? significand >> shift : 0;
  const std::uint64_t dropped = shift < 64 ? significand << (64 - shift) : significand != 0 ? 1 : 0;
  code += rounds_up(mode, negative, code % 2 != 0, dropped) ? 1 : 0;
  // The leading one, and a carry, count towards the exponent.
  if (above_least > 0) code += static_cast<std::uint64_t>(above_least) << format.fraction_bits;
  if (code <= format.largest) return sign | static_cast<std::uint32_t>(code);
  return sign | (rounds_up(mode, negative, true, ~std::uint64_t{0}) ? format.infinity : format.largest);
}

constexpr double decode(const FloatFormat& format, std::uint32_t bits) {
  const std::uint32_t sign = std::uint32_t{1} << (format.bits - 1);
  const std::uint32_t one = std::uint32_t{1} << format.fraction_bits;
  const std::uint32_t code = bits & (sign - 1);
  const auto field = static_cast<int>(code >> format.fraction_bits);
  const int exponent = (field == 0 ? 1 : field) - format.bias - format.fraction_bits;
  double magnitude = (field == 0 ? code : one + code % one) *
                     std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
  if (code > format.largest) {
    magnitude = code == format.infinity && code != format.nan ? std::numeric_limits<double>::infinity()
                                                              : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

}  // namespace tilewright::sim
