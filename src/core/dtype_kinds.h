#pragma once

#include "tilewright/dtype.h"

namespace tilewright {

/// The types that arithmetic takes: not the 8-bit floats.
constexpr bool is_float(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f64; }

constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

/// Bool, the integers and all the floats.
constexpr bool is_real(DType dtype) { return dtype != DType::opaque && dtype <= DType::hif8 && !is_complex(dtype); }

/// The type that sums of a float type are kept in.
constexpr DType sum_dtype(DType dtype) { return dtype == DType::f64 ? DType::f64 : DType::f32; }

constexpr bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }

constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::i8 || dtype == DType::i16 || dtype == DType::i32 || dtype == DType::i64;
}

}  // namespace tilewright
