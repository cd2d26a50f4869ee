// The runtime stands alone, so it has its own few lines for binary16. A test holds them to the library's.
#include <bit>
#include <cmath>

#include "acl/acl_base.h"

namespace {

constexpr uint32_t kSign = 0x8000;
constexpr uint32_t kInfinity = 0x7C00;
constexpr uint32_t kQuietNan = 0x7E00;
constexpr uint32_t kLeastNormal = 0x0400;
constexpr int kExtraFractionBits = 13;
constexpr uint32_t kExtraBias = uint32_t{127 - 15} << 23;

}  // namespace

size_t aclDataTypeSize(aclDataType dataType) {
  switch (dataType) {
    case ACL_INT8:
    case ACL_UINT8:
    case ACL_BOOL:
    case ACL_HIFLOAT8:
    case ACL_FLOAT8_E5M2:
    case ACL_FLOAT8_E4M3FN:
    case ACL_FLOAT8_E8M0: return 1;
    case ACL_FLOAT16:
    case ACL_BF16:
    case ACL_INT16:
    case ACL_UINT16: return 2;
    case ACL_FLOAT:
    case ACL_INT32:
    case ACL_UINT32:
    case ACL_COMPLEX32: return 4;
    case ACL_DOUBLE:
    case ACL_INT64:
    case ACL_UINT64:
    case ACL_COMPLEX64: return 8;
    case ACL_COMPLEX128: return 16;
    default: return 0;
  }
}

float aclFloat16ToFloat(aclFloat16 value) {
  const uint32_t bits = value & ~kSign;
  const float magnitude = bits > kInfinity      ? NAN
                          : bits == kInfinity   ? INFINITY
                          : bits < kLeastNormal ? static_cast<float>(bits) * 0x1p-24F
                                                : std::bit_cast<float>((bits << kExtraFractionBits) + kExtraBias);
  return (value & kSign) != 0 ? -magnitude : magnitude;
}

aclFloat16 aclFloatToFloat16(float value) {
  const uint32_t sign = std::signbit(value) ? kSign : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | kQuietNan;
  if (magnitude >= 0x1p16F) return sign | kInfinity;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  // A carry out of the fraction raises the exponent, up to infinity.
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - kExtraBias;
  const uint32_t just_under_half = (1U << (kExtraFractionBits - 1)) - 1;
  return sign | ((bits + just_under_half + ((bits >> kExtraFractionBits) & 1)) >> kExtraFractionBits);
}
