// Small forward transforms in registers. Each calls in(j) once for each input, as late as it can, and then
// out(k, value) for each result. The indices are compile-time constants.
#pragma once

#include <array>
#include <numbers>

#include "backends/cpu/fft/complex.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// cos(2 pi k / n), by its series.
consteval long double cosine(int k, int n) {
  k %= n;
  if (2 * k > n) k = n - k;
  const long double angle = 2 * std::numbers::pi_v<long double> * k / n;
  long double sum = 0;
  long double term = 1;
  for (int i = 2; i < 60; i += 2) {
    sum += term;
    term *= -angle * angle / (i * (i - 1));
  }
  return sum;
}

template <class T, int k, int n>
inline constexpr T kCos = static_cast<T>(cosine(k, n));
template <class T, int k, int n>
inline constexpr T kSin = static_cast<T>(cosine(4 * k + 3 * n, 4 * n));
template <class T, int k, int n>
inline constexpr T kTan = static_cast<T>(cosine(4 * k + 3 * n, 4 * n) / cosine(k, n));

template <int value>
inline constexpr std::integral_constant<int, value> kIndex{};

template <class T, int n, class In, class Out>
TILEWRIGHT_INLINE void butterfly(In in, Out out);

/// Results k and n - k share their products with the sums and the differences of inputs j and n - j. If `real`, the
/// inputs' imaginary parts are taken for 0, and only the first n / 2 + 1 results are given.
template <class T, int n, bool real, class In, class Out>
TILEWRIGHT_INLINE void odd_butterfly(In in, Out out) {
  constexpr int kPairs = n / 2;
  const Complex<T> first = in(kIndex<0>);
  Complex<T> total = first;
  std::array<Complex<T>, kPairs> sums;
  std::array<Complex<T>, kPairs> differences;
  unrolled<kPairs>([&](auto j) TILEWRIGHT_INLINE_LAMBDA {
    const Complex<T> a = in(kIndex<decltype(j)::value + 1>);
    const Complex<T> b = in(kIndex<n - 1 - decltype(j)::value>);
    sums[j] = a + b;
    differences[j] = a - b;
    total = total + sums[j];
  });
  out(kIndex<0>, Complex<T>{total.re, real ? splat(T{0}) : total.im});
  unrolled<kPairs>([&](auto pair) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kResult = decltype(pair)::value + 1;
    Complex<T> even = first;
    Complex<T> odd = scaled(differences[0], splat(-kSin<T, kResult, n>));
    unrolled<kPairs>([&](auto j) TILEWRIGHT_INLINE_LAMBDA {
      constexpr int kPower = (decltype(j)::value + 1) * kResult % n;
      even = add_scaled(even, sums[j], splat(kCos<T, (2 * kPower > n ? n - kPower : kPower), n>));
      if constexpr (j > 0 && kPower > 0) odd = add_scaled(odd, differences[j], splat(-kSin<T, kPower, n>));
    });
    if constexpr (real) {
      out(kIndex<kResult>, Complex<T>{even.re, odd.re});
    } else {
      out(kIndex<kResult>, plus_i_times(even, odd));
      out(kIndex<n - kResult>, minus_i_times(even, odd));
    }
  });
}

/// Twice an odd number needs no twiddles: Good and Thomas's mapping.
template <class T, int n, class In, class Out>
TILEWRIGHT_INLINE void coprime_butterfly(In in, Out out) {
  constexpr int kHalf = n / 2;
  std::array<std::array<Complex<T>, kHalf>, 2> halves;
  unrolled<kHalf>([&](auto j) TILEWRIGHT_INLINE_LAMBDA {
    const Complex<T> a = in(kIndex<2 * decltype(j)::value>);
    const Complex<T> b = in(kIndex<(2 * decltype(j)::value + kHalf) % n>);
    halves[0][j] = a + b;
    halves[1][j] = a - b;
  });
  unrolled<2>([&](auto parity) TILEWRIGHT_INLINE_LAMBDA {
    butterfly<T, kHalf>([&](auto j) TILEWRIGHT_INLINE_LAMBDA { return halves[parity][j]; },
                        [&](auto k, const Complex<T>& value) TILEWRIGHT_INLINE_LAMBDA {
                          constexpr int kLow = decltype(k)::value;
                          out(kIndex<(kLow % 2 == decltype(parity)::value ? kLow : kLow + kHalf)>, value);
                        });
  });
}

/// From the transforms of the even and the odd inputs. A twiddle's cosine is left to the multiply-adds that follow.
template <class T, int n, class In, class Out>
TILEWRIGHT_INLINE void halved_butterfly(In in, Out out) {
  constexpr int kHalf = n / 2;
  std::array<std::array<Complex<T>, kHalf>, 2> halves;
  unrolled<2>([&](auto parity) TILEWRIGHT_INLINE_LAMBDA {
    butterfly<T, kHalf>(
        [&](auto j)
            TILEWRIGHT_INLINE_LAMBDA { return in(kIndex<2 * decltype(j)::value + decltype(parity)::value>); },
        [&](auto k, const Complex<T>& value) TILEWRIGHT_INLINE_LAMBDA { halves[parity][k] = value; });
  });
  unrolled<kHalf>([&](auto k) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kLow = decltype(k)::value;
    const Complex<T> even = halves[0][k];
    const Complex<T> odd = halves[1][k];
    if constexpr (kLow == 0) {
      out(k, even + odd);
      out(kIndex<kHalf>, even - odd);
    } else if constexpr (4 * kLow == n) {
      out(k, minus_i_times(even, odd));
      out(kIndex<kLow + kHalf>, plus_i_times(even, odd));
    } else {
      Complex<T> turned;
      if constexpr (8 * kLow % n == 0) {
        turned = 8 * kLow == n ? minus_i_times(odd, odd) : plus_i_times(odd, odd);
      } else {
        const Vec<T> tangent = splat(kTan<T, kLow, n>);
        turned = {hn::MulAdd(tangent, odd.im, odd.re), hn::NegMulAdd(tangent, odd.re, odd.im)};
      }
      out(k, add_scaled(even, turned, splat(kCos<T, kLow, n>)));
      out(kIndex<kLow + kHalf>, subtract_scaled(even, turned, splat(kCos<T, kLow, n>)));
    }
  });
}

template <class T, int n, class In, class Out>
TILEWRIGHT_INLINE void butterfly(In in, Out out) {
  if constexpr (n == 1) {
    out(kIndex<0>, in(kIndex<0>));
  } else if constexpr (n % 2 == 1) {
    odd_butterfly<T, n, false>(in, out);
  } else if constexpr (n % 4 == 2) {
    coprime_butterfly<T, n>(in, out);
  } else {
    halved_butterfly<T, n>(in, out);
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
