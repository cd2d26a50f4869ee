#include "core/number_formats.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/lazy.h"

namespace tilewright {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A sign bit, a biased exponent and a fraction, with subnormals.
struct BinaryFormat {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity;  ///< If not, the top exponent holds numbers, apart from the all-ones NaN.

  unsigned sign() const { return 1U << (exponent_bits + fraction_bits); }
  int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  unsigned first_non_finite() const { return has_infinity ? sign() - (1U << fraction_bits) : sign() - 1; }
  unsigned nan() const { return first_non_finite() | (1U << (fraction_bits - 1)); }
};

BinaryFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {5, 10, true};
    case DType::bf16: return {8, 7, true};
    case DType::f8_e5m2: return {5, 2, true};
    default: return {4, 3, false};
  }
}

double decode_binary(const BinaryFormat& format, unsigned bits) {
  const unsigned magnitude = bits & (format.sign() - 1);
  double value = magnitude == format.first_non_finite() && format.has_infinity ? kInfinity : kNan;
  if (magnitude < format.first_non_finite()) {
    // Subnormals share the lowest binade's unit, and lack its leading one.
    const unsigned binade = std::max(magnitude >> format.fraction_bits, 1U) - 1;
    value = std::ldexp(magnitude - (binade << format.fraction_bits),
                       static_cast<int>(binade) + format.min_exponent() - format.fraction_bits);
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

unsigned encode_binary(const BinaryFormat& format, long double value) {
  const unsigned sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return sign | format.nan();
  if (std::isinf(value)) return sign | format.first_non_finite();
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), format.min_exponent());
  // Not std::rint, which follows the caller's rounding mode.
  const long double exact = std::ldexp(std::fabs(value), format.fraction_bits - exponent);
  auto units = static_cast<unsigned>(exact);
  if (const long double rest = exact - units; rest > 0.5L || (rest == 0.5L && units % 2 == 1)) ++units;
  // Rounding up to the next binade carries into the exponent by itself.
  const unsigned magnitude =
      (static_cast<unsigned>(exponent - format.min_exponent()) << format.fraction_bits) + units;
  return sign | std::min(magnitude, format.first_non_finite());
}

constexpr unsigned kHif8Sign = 0x80;  // Alone, it is NaN: there is no negative zero.
constexpr unsigned kHif8Infinity = 0x6F;

/// The value of the seven bits after the sign, with infinity's read as the number that it displaces.
double hif8_magnitude(unsigned bits) {
  if (bits < 0x08) return bits == 0 ? 0 : std::ldexp(1.0, static_cast<int>(bits) - 23);
  // A prefix of 11, 10, 01, 001 or 0001 gives the exponent 4, 3, 2, 1 or 0 bits.
  const int exponent_bits = bits >= 0x20 ? static_cast<int>(bits >> 5) + 1 : static_cast<int>(bits >> 4);
  const int fraction_bits = std::min(3, 5 - exponent_bits);
  int exponent = 0;
  if (exponent_bits > 0) {
    // The field's top bit is its sign, and stands where its magnitude has a hidden leading one.
    const unsigned top = 1U << (exponent_bits - 1);
    const unsigned field = (bits >> fraction_bits) & (2 * top - 1);
    exponent = static_cast<int>(field | top) * ((field & top) != 0 ? -1 : 1);
  }
  const unsigned one = 1U << fraction_bits;
  return std::ldexp(one + (bits & (one - 1)), exponent - fraction_bits);
}

double decode_hif8(unsigned bits) {
  if (bits == kHif8Sign) return kNan;
  const unsigned magnitude = bits & ~kHif8Sign;
  const double value = magnitude == kHif8Infinity ? kInfinity : hif8_magnitude(magnitude);
  return (bits & kHif8Sign) != 0 ? -value : value;
}

unsigned encode_hif8(long double value) {
  static constinit Lazy<std::array<unsigned, kHif8Sign>> sorted;
  const auto& ascending = sorted.get([] {
    std::array<unsigned, kHif8Sign> codes{};
    std::iota(codes.begin(), codes.end(), 0U);
    std::ranges::sort(codes, {}, hif8_magnitude);
    return codes;
  });
  if (std::isnan(value)) return kHif8Sign;
  const long double magnitude = std::fabs(value);
  // The first code above the value, or infinity; then the one before it, if that is strictly nearer.
  const auto* above =
      std::ranges::upper_bound(ascending.begin(), ascending.end() - 1, magnitude, {}, hif8_magnitude);
  const unsigned code = magnitude < (hif8_magnitude(above[-1]) + hif8_magnitude(*above)) / 2 ? above[-1] : *above;
  return code != 0 && value < 0 ? code | kHif8Sign : code;
}

}  // namespace

bool is_narrow_float(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f8_e4m3fn || dtype == DType::f8_e5m2 ||
         dtype == DType::hif8;
}

double decode_narrow_float(DType dtype, std::uint16_t bits) {
  return dtype == DType::hif8 ? decode_hif8(bits) : decode_binary(format_of(dtype), bits);
}

std::uint16_t encode_narrow_float(DType dtype, long double value) {
  return static_cast<std::uint16_t>(dtype == DType::hif8 ? encode_hif8(value)
                                                         : encode_binary(format_of(dtype), value));
}

}  // namespace tilewright
