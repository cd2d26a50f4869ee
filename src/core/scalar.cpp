#include "core/scalar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/dtype_kinds.h"
#include "core/fail.h"
#include "core/number_formats.h"

namespace tilewright {
namespace {

/// Holds every 64-bit integer exactly.
using Exact = std::complex<long double>;

template <class T>
Scalar::Bytes bytes_of(T value, int64_t count = sizeof(T)) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {bytes.begin(), bytes.begin() + count};
}

std::string shortest_text(double number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

Exact exact_value(const Scalar::Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<long double>(*integer);
  if (const auto* integer = std::get_if<std::uint64_t>(&value)) return static_cast<long double>(*integer);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::get<std::complex<double>>(value);
}

Scalar::Bytes encode(std::string_view op, std::string_view name, const Scalar& scalar, const TensorDesc& tensor) {
  const auto refuse = [&](const auto&... allowed) {
    fail(op, name, " is ", to_string(scalar), ", but must be ", allowed...);
  };
  if (const auto* bytes = std::get_if<Scalar::Bytes>(&scalar.value())) {
    if (std::ssize(*bytes) != tensor.element_bytes()) refuse("one element of ", tensor.element_bytes(), " bytes");
    return *bytes;
  }
  const DType dtype = tensor.dtype;
  const Exact number = exact_value(scalar.value());
  if (dtype == DType::opaque) {
    if (number != Exact{}) refuse("zero, or the bytes of an opaque element");
    return {};
  }
  if (dtype == DType::c64) return bytes_of(std::complex<float>(number));
  if (dtype == DType::c128) return bytes_of(std::complex<double>(number));
  if (number.imag() != 0) refuse("real for ", dtype);
  const long double real = number.real();
  if (dtype == DType::boolean) return bytes_of(real != 0);
  if (dtype == DType::f32) return bytes_of(static_cast<float>(real));
  if (dtype == DType::f64) return bytes_of(static_cast<double>(real));
  if (is_narrow_float(dtype)) return bytes_of(encode_narrow_float(dtype, real), size_of(dtype));

  const std::uint64_t most = ~std::uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_signed_integer(dtype) ? 1 : 0));
  const int64_t least = is_signed_integer(dtype) ? -static_cast<int64_t>(most) - 1 : 0;
  if (real != std::trunc(real) || real < static_cast<long double>(least) || real > static_cast<long double>(most)) {
    refuse("an integer from ", least, " to ", most, " for ", dtype);
  }
  return real < 0 ? bytes_of(static_cast<int64_t>(real), size_of(dtype))
                  : bytes_of(static_cast<std::uint64_t>(real), size_of(dtype));
}

}  // namespace

std::string to_string(const Scalar& scalar) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_integral_v<T>) {
          return std::to_string(value);
        } else if constexpr (std::is_same_v<T, double>) {
          return shortest_text(value);
        } else if constexpr (std::is_same_v<T, Scalar::Bytes>) {
          return concat(value.size(), " bytes");
        } else {
          return concat(shortest_text(value.real()), std::signbit(value.imag()) ? "" : "+",
                        shortest_text(value.imag()), "j");
        }
      },
      scalar.value());
}

Scalar::Bytes to_element(std::string_view op, std::string_view name, const Scalar& scalar,
                         const TensorDesc& tensor) {
  Scalar::Bytes element = encode(op, name, scalar, tensor);
  if (std::ranges::count(element, std::byte{0}) == std::ssize(element)) element.clear();
  return element;
}

}  // namespace tilewright
