// One element of any numeric type, read exactly and written with one rounding.
#pragma once

#include <cstddef>

#include "core/strided.h"

namespace tilewright::reference {

/// A long double has at least 64 bits of significand on the machines that we support, so it holds any element.
struct Number {
  long double real = 0;
  long double imaginary = 0;
};

Number read_element(DType dtype, const std::byte* element);

/// Integers are truncated and clamped, with 0 for NaN.
void write_element(DType dtype, std::byte* element, Number value);

inline long double read_entry(const Strided& list, const std::byte* tensor, int64_t index) {
  return read_element(list.dtype(), tensor + list.offset(index)).real;
}

inline void write_entry(const Strided& list, std::byte* tensor, int64_t index, long double value) {
  write_element(list.dtype(), tensor + list.offset(index), {value});
}

}  // namespace tilewright::reference
