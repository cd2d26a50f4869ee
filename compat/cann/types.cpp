#include "cann/types.h"

#include <algorithm>
#include <array>
#include <string>

#include "cann/status.h"

namespace tilewright::cann {
namespace {

struct Type {
  int type;
  std::string_view name;
  DType dtype;
};

constexpr std::array kTypes{
    Type{ACL_FLOAT, "ACL_FLOAT", DType::f32},
    Type{ACL_FLOAT16, "ACL_FLOAT16", DType::f16},
    Type{ACL_BF16, "ACL_BF16", DType::bf16},
    Type{ACL_DOUBLE, "ACL_DOUBLE", DType::f64},
    Type{ACL_INT8, "ACL_INT8", DType::i8},
    Type{ACL_UINT8, "ACL_UINT8", DType::u8},
    Type{ACL_INT16, "ACL_INT16", DType::i16},
    Type{ACL_UINT16, "ACL_UINT16", DType::u16},
    Type{ACL_INT32, "ACL_INT32", DType::i32},
    Type{ACL_UINT32, "ACL_UINT32", DType::u32},
    Type{ACL_INT64, "ACL_INT64", DType::i64},
    Type{ACL_UINT64, "ACL_UINT64", DType::u64},
    Type{ACL_BOOL, "ACL_BOOL", DType::boolean},
    Type{ACL_COMPLEX64, "ACL_COMPLEX64", DType::c64},
    Type{ACL_COMPLEX128, "ACL_COMPLEX128", DType::c128},
    Type{ACL_HIFLOAT8, "ACL_HIFLOAT8", DType::hif8},
    Type{ACL_FLOAT8_E5M2, "ACL_FLOAT8_E5M2", DType::f8_e5m2},
    Type{ACL_FLOAT8_E4M3FN, "ACL_FLOAT8_E4M3FN", DType::f8_e4m3fn},
    Type{ACL_FLOAT8_E8M0, "ACL_FLOAT8_E8M0", DType::u8},
    Type{ACL_FLOAT4_E2M1, "ACL_FLOAT4_E2M1", DType::u8},
    Type{ACL_FLOAT4_E1M2, "ACL_FLOAT4_E1M2", DType::u8},
};

}  // namespace

void check_type(std::string_view name, int type, Types allowed) {
  if (allowed.has(type)) return;
  std::string given = acl::text("data type ", type);
  std::string names;
  for (const Type& known : kTypes) {
    if (known.type == type) given = known.name;
    if (allowed.has(known.type)) names.append(names.empty() ? "" : ", ").append(known.name);
  }
  invalid(name, " is ", given, ", but must be ", names.find(',') == std::string::npos ? "" : "one of ", names);
}

DType dtype_of(aclDataType type) { return std::ranges::find(kTypes, type, &Type::type)->dtype; }

}  // namespace tilewright::cann
