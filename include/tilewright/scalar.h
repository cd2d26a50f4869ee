#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace tilewright {

/// One number, held exactly until it is known which element type it must become. By default, zero.
class Scalar {
 public:
  using Bytes = std::vector<std::byte>;
  using Value = std::variant<std::int64_t, std::uint64_t, double, std::complex<double>, Bytes>;

  Scalar() = default;
  Scalar(std::signed_integral auto number) : value_(std::int64_t{number}) {}
  Scalar(std::unsigned_integral auto number) : value_(std::uint64_t{number}) {}
  Scalar(double number) : value_(number) {}
  Scalar(std::complex<double> number) : value_(number) {}

  /// An element as it lies in memory: for opaque types, or for a NaN with a payload.
  static Scalar from_bytes(std::span<const std::byte> element) {
    Scalar scalar;
    scalar.value_ = Bytes(element.begin(), element.end());
    return scalar;
  }

  const Value& value() const noexcept { return value_; }

  friend bool operator==(const Scalar&, const Scalar&) = default;

 private:
  Value value_;
};

std::string to_string(const Scalar& scalar);

}  // namespace tilewright
