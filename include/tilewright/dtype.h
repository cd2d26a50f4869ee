#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tilewright {

/// Element types. New ones are added at the end.
enum class DType : std::uint8_t {
  opaque,  ///< Any number of bytes that are only moved, never read as a number: see TensorDesc::opaque.
  boolean,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,        ///< Two f32, the real part first.
  c128,       ///< Two f64.
  f8_e4m3fn,  ///< Largest value 448; no infinity.
  f8_e5m2,
  hif8,  ///< Ascend's HiFloat8, whose precision tapers away from 1.
};

/// Every type but `opaque`.
std::span<const DType> numeric_dtypes();

/// Bytes per element; 0 for `opaque`, whose size is part of the tensor's description.
std::int64_t size_of(DType dtype);

/// The name that NumPy and PyTorch use: "bool", "uint8", "bfloat16", "float8_e4m3fn"; and "hifloat8".
std::string_view name_of(DType dtype);

/// Takes those names, and the enumerators' own ("f32") but for "i8" and "u8", which NumPy reads as 64 bits.
DType parse_dtype(std::string_view name);

}  // namespace tilewright
