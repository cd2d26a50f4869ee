// The definition of the 8- and 16-bit floats: exact and slow. Kernels have their own conversions, tested against
// these.
#pragma once

#include <cstdint>

#include "tilewright/dtype.h"

namespace tilewright {

/// f16, bf16, or one of the three 8-bit floats.
bool is_narrow_float(DType dtype);

double decode_narrow_float(DType dtype, std::uint16_t bits);

/// Rounds once, as plan_cast documents. A long double holds every 64-bit integer exactly.
std::uint16_t encode_narrow_float(DType dtype, long double value);

}  // namespace tilewright
