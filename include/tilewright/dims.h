#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

namespace tilewright {

inline constexpr std::size_t kMaxRank = 32;

/// One integer per axis, held inline so that describing a tensor never allocates. Throws beyond kMaxRank.
class Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  // Only the entries in use are ever written or copied: a call on a tiny tensor copies several of these.
  Dims() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would let Dims{} zero the array.
  Dims(std::initializer_list<std::int64_t> values) { append(values); }
  Dims(std::span<const std::int64_t> values) { append(values); }
  Dims(const std::vector<std::int64_t>& values) { append(values); }
  Dims(const Dims& other) noexcept { *this = other; }
  Dims& operator=(const Dims& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment): harmless.
    size_ = other.size_;
    for (std::size_t i = 0; i < size_; ++i) values_[i] = other.values_[i];
    return *this;
  }
  ~Dims() = default;

  static Dims filled(std::size_t size, std::int64_t value) {
    Dims dims;
    while (dims.size() < size) dims.push_back(value);
    return dims;
  }

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) throw_too_long();
    values_[size_++] = value;
  }

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  std::int64_t* data() noexcept { return values_.data(); }
  const std::int64_t* data() const noexcept { return values_.data(); }
  iterator begin() noexcept { return data(); }
  iterator end() noexcept { return data() + size_; }
  const_iterator begin() const noexcept { return data(); }
  const_iterator end() const noexcept { return data() + size_; }
  std::int64_t& operator[](std::size_t axis) noexcept { return values_[axis]; }
  std::int64_t operator[](std::size_t axis) const noexcept { return values_[axis]; }

  friend bool operator==(const Dims& a, const Dims& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  template <class Range>
  void append(const Range& values) {
    for (const std::int64_t value : values) push_back(value);
  }
  [[noreturn]] static void throw_too_long();

  std::size_t size_ = 0;
  std::array<std::int64_t, kMaxRank> values_;
};

/// "(2, 3)".
std::string to_string(const Dims& dims);

}  // namespace tilewright
