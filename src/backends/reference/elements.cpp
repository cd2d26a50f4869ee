#include "backends/reference/elements.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/number_formats.h"

namespace tilewright::reference {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

template <class T>
T read(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void write(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

/// Calls visit with a value of the C++ type of a dtype that is neither bool nor a narrow float.
template <class Visit>
auto with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::i8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::i16: return visit(std::int16_t{});
    case DType::u16: return visit(std::uint16_t{});
    case DType::i32: return visit(std::int32_t{});
    case DType::u32: return visit(std::uint32_t{});
    case DType::i64: return visit(std::int64_t{});
    case DType::u64: return visit(std::uint64_t{});
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::c64: return visit(std::complex<float>{});
    default: return visit(std::complex<double>{});
  }
}

}  // namespace

Number read_element(DType dtype, const std::byte* element) {
  if (dtype == DType::boolean) return {*element != std::byte{0} ? 1.0L : 0.0L};
  if (is_narrow_float(dtype)) {
    return {decode_narrow_float(dtype,
                                size_of(dtype) == 2 ? read<std::uint16_t>(element) : read<std::uint8_t>(element))};
  }
  return with_type(dtype, [&]<class T>(T) -> Number {
    const T value = read<T>(element);
    if constexpr (std::is_arithmetic_v<T>) {
      return {static_cast<long double>(value)};
    } else {
      return {value.real(), value.imag()};
    }
  });
}

void write_element(DType dtype, std::byte* element, Number value) {
  if (dtype == DType::boolean) return write(element, value.real != 0 || value.imaginary != 0);
  if (is_narrow_float(dtype)) {
    const std::uint16_t bits = encode_narrow_float(dtype, value.real);
    return size_of(dtype) == 2 ? write(element, bits) : write(element, static_cast<std::uint8_t>(bits));
  }
  with_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const auto clamped =
          std::clamp<long double>(value.real, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
      write(element, std::isnan(value.real) ? T{0} : static_cast<T>(clamped));
    } else if constexpr (std::is_floating_point_v<T>) {
      write(element, static_cast<T>(value.real));
    } else {
      using Part = typename T::value_type;
      write(element, T(static_cast<Part>(value.real), static_cast<Part>(value.imaginary)));
    }
  });
}

}  // namespace tilewright::reference
