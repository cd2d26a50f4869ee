// CANN's element types: the sets that operators accept, and what each type is to the library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "acl/acl_base.h"
#include "tilewright/dtype.h"

namespace tilewright::cann {

class Types {
 public:
  constexpr Types(std::initializer_list<aclDataType> members) {
    for (const aclDataType type : members) bits_ |= std::uint64_t{1} << type;
  }
  constexpr Types(aclDataType only) : Types({only}) {}

  constexpr bool has(int type) const { return type >= 0 && type < 64 && (bits_ >> type & 1) != 0; }

  friend constexpr Types operator|(Types a, Types b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  std::uint64_t bits_ = 0;
};

inline constexpr Types kFloats{ACL_FLOAT, ACL_FLOAT16, ACL_BF16};
inline constexpr Types kIntegers{ACL_INT8, ACL_UINT8, ACL_INT16, ACL_INT32, ACL_INT64};
inline constexpr Types kWideUnsigned{ACL_UINT16, ACL_UINT32, ACL_UINT64};
inline constexpr Types kComplex{ACL_COMPLEX64, ACL_COMPLEX128};
inline constexpr Types kFloat8{ACL_HIFLOAT8, ACL_FLOAT8_E5M2, ACL_FLOAT8_E4M3FN};
/// Two to a byte.
inline constexpr Types kFloat4{ACL_FLOAT4_E2M1, ACL_FLOAT4_E1M2};
/// All that the library reads as numbers.
inline constexpr Types kNumbers =
    kFloats | kIntegers | kWideUnsigned | kComplex | kFloat8 | Types{ACL_DOUBLE, ACL_BOOL};
inline constexpr Types kMovable = kNumbers | ACL_FLOAT8_E8M0;

/// Refuses a type outside `allowed`.
void check_type(std::string_view name, int type, Types allowed);

/// For a type of kMovable or kFloat4. Those that the library has no name for are only moved, as bytes.
DType dtype_of(aclDataType type);

}  // namespace tilewright::cann
