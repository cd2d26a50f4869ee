#include "tilewright/dtype.h"

#include <array>

#include "core/fail.h"

namespace tilewright {
namespace {

struct TypeInfo {
  DType dtype;
  std::int64_t bytes;
  std::string_view name;
  std::string_view short_name;
};

// In the order of the enumeration.
constexpr auto kTypes = std::to_array<TypeInfo>({
    {DType::opaque, 0, "opaque", "opaque"},
    {DType::boolean, 1, "bool", "boolean"},
    // To NumPy, "i8" and "u8" have eight bytes.
    {DType::i8, 1, "int8", "int8"},
    {DType::u8, 1, "uint8", "uint8"},
    {DType::i16, 2, "int16", "i16"},
    {DType::u16, 2, "uint16", "u16"},
    {DType::i32, 4, "int32", "i32"},
    {DType::u32, 4, "uint32", "u32"},
    {DType::i64, 8, "int64", "i64"},
    {DType::u64, 8, "uint64", "u64"},
    {DType::f16, 2, "float16", "f16"},
    {DType::bf16, 2, "bfloat16", "bf16"},
    {DType::f32, 4, "float32", "f32"},
    {DType::f64, 8, "float64", "f64"},
    {DType::c64, 8, "complex64", "c64"},
    {DType::c128, 16, "complex128", "c128"},
    {DType::f8_e4m3fn, 1, "float8_e4m3fn", "f8_e4m3fn"},
    {DType::f8_e5m2, 1, "float8_e5m2", "f8_e5m2"},
    {DType::hif8, 1, "hifloat8", "hif8"},
});

constexpr auto kNumeric = [] {
  std::array<DType, kTypes.size() - 1> dtypes{};
  for (std::size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = kTypes[i + 1].dtype;
  return dtypes;
}();

constexpr TypeInfo kUnknown{DType::opaque, 0, "an unknown type", ""};

const TypeInfo& info(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return index < kTypes.size() ? kTypes[index] : kUnknown;
}

}  // namespace

std::span<const DType> numeric_dtypes() { return kNumeric; }
std::int64_t size_of(DType dtype) { return info(dtype).bytes; }
std::string_view name_of(DType dtype) { return info(dtype).name; }

DType parse_dtype(std::string_view name) {
  for (const DType dtype : kNumeric) {
    if (name == info(dtype).name || name == info(dtype).short_name) return dtype;
  }
  throw Error(ErrorCode::invalid_argument, concat("dtype is '", name, "', but must be one of ",
                                                  join(kNumeric, [](DType dtype) { return dtype; })));
}

}  // namespace tilewright
