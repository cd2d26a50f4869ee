// Arithmetic on a panel's points.
#pragma once

#include "backends/cpu/fft/panel.h"
#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

inline constexpr int64_t kPointBytes = 2 * kVectorBytes;

template <class T>
struct Complex {
  Vec<T> re;
  Vec<T> im;

  static TILEWRIGHT_INLINE Complex load(const std::byte* point) {
    return {load_once<T>(point), load_once<T>(point + kVectorBytes)};
  }
  /// An entry of a table of numbers, in every lane.
  static TILEWRIGHT_INLINE Complex entry(const std::byte* table, int64_t index) {
    return {splat_from<T>(table + 2 * index * kSize<T>), splat_from<T>(table + (2 * index + 1) * kSize<T>)};
  }
  TILEWRIGHT_INLINE void store(std::byte* point) const {
    store_bytes(re, point);
    store_bytes(im, point + kVectorBytes);
  }

  TILEWRIGHT_INLINE Complex conjugate() const { return {re, hn::Neg(im)}; }
  TILEWRIGHT_INLINE Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  TILEWRIGHT_INLINE Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  TILEWRIGHT_INLINE Complex operator*(const Complex& b) const {
    return {hn::NegMulAdd(im, b.im, re * b.re), hn::MulAdd(re, b.im, im * b.re)};
  }
};

template <class T>
TILEWRIGHT_INLINE Complex<T> plus_i_times(const Complex<T>& a, const Complex<T>& b) {
  return {a.re - b.im, a.im + b.re};
}

template <class T>
TILEWRIGHT_INLINE Complex<T> minus_i_times(const Complex<T>& a, const Complex<T>& b) {
  return {a.re + b.im, a.im - b.re};
}

template <class T>
TILEWRIGHT_INLINE Complex<T> scaled(const Complex<T>& a, Vec<T> factor) {
  return {a.re * factor, a.im * factor};
}

template <class T>
TILEWRIGHT_INLINE Complex<T> add_scaled(const Complex<T>& a, const Complex<T>& b, Vec<T> factor) {
  return {hn::MulAdd(b.re, factor, a.re), hn::MulAdd(b.im, factor, a.im)};
}

template <class T>
TILEWRIGHT_INLINE Complex<T> subtract_scaled(const Complex<T>& a, const Complex<T>& b, Vec<T> factor) {
  return {hn::NegMulAdd(b.re, factor, a.re), hn::NegMulAdd(b.im, factor, a.im)};
}

template <class Byte>
TILEWRIGHT_INLINE Byte* at_slot(Byte* panel, Slot slot) {
  return panel + int64_t{slot} * kVectorBytes;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
