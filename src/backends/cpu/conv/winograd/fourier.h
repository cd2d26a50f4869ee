// The real Fourier transform of n cells as a fast algorithm. It has two real frequencies, and each complex one
// takes three real products by Gauss's trick, so there are 3 n / 2 - 1 points.
#pragma once

#include "backends/cpu/fft/butterflies.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA::fourier {

constexpr int points_of(int n) { return 3 * n / 2 - 1; }

/// The first of a complex frequency's three points. The real frequencies have the points 0 and 1.
constexpr int first_point(int frequency) { return 3 * frequency - 1; }

/// Returns even + w odd and the conjugate of even - w odd, where w is the twiddle of frequency k.
template <int n, int k>
TILEWRIGHT_INLINE std::array<Complex<float>, 2> twiddled(const Complex<float>& even, const Complex<float>& odd) {
  const Vec<float> tangent = splat(kTan<float, k, n>);
  const Vec<float> cosine = splat(kCos<float, k, n>);
  const Complex<float> turned{hn::MulAdd(tangent, odd.im, odd.re), hn::NegMulAdd(tangent, odd.re, odd.im)};
  return {add_scaled(even, turned, cosine),
          {hn::NegMulAdd(turned.re, cosine, even.re), hn::MulSub(turned.im, cosine, even.im)}};
}

/// Transforms the even and the odd inputs as one complex sequence, and then separates them. Calls
/// real(point, value) for the two real frequencies, and complex(k, value) with twice the value of the others.
template <int n, class In, class Real, class Out>
TILEWRIGHT_INLINE void real_spectrum(In in, Real real, Out complex) {
  constexpr int kHalf = n / 2;
  std::array<Complex<float>, kHalf> z;
  butterfly<float, kHalf>([&](auto j) TILEWRIGHT_INLINE_LAMBDA { return Complex<float>{in(2 * j), in(2 * j + 1)}; },
                          [&](auto k, const Complex<float>& value) TILEWRIGHT_INLINE_LAMBDA { z[k] = value; });
  real(0, z[0].re + z[0].im);
  real(1, z[0].re - z[0].im);
  complex(kHalf / 2, scaled(z[kHalf / 2], splat(2.0F)).conjugate());
  unrolled<kHalf / 2 - 1>([&](auto index) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kLow = decltype(index)::value + 1;
    const Complex<float> a = z[kLow];
    const Complex<float> b = z[kHalf - kLow];
    const auto [low, high] = twiddled<n, kLow>({a.re + b.re, a.im - b.im}, {a.im + b.im, b.re - a.re});
    complex(kLow, low);
    complex(kHalf - kLow, high);
  });
}

template <int n, class In, class Out>
TILEWRIGHT_INLINE void transform_cells(In in, Out out) {
  real_spectrum<n>(in, out, [&](int k, const Complex<float>& x) TILEWRIGHT_INLINE_LAMBDA {
    out(first_point(k), x.re + x.im);
    out(first_point(k) + 1, x.re);
    out(first_point(k) + 2, x.im);
  });
}

/// A correlation multiplies by the conjugate of the filter's spectrum. The weights also take all the scaling.
template <int n, class In, class Out>
TILEWRIGHT_INLINE void transform_weights(In in, Out out) {
  real_spectrum<n>(
      in, [&](int point, Vec<float> w) TILEWRIGHT_INLINE_LAMBDA { out(point, w * splat(1.0F / n)); },
      [&](int k, const Complex<float>& doubled) TILEWRIGHT_INLINE_LAMBDA {
        const Complex<float> w = scaled(doubled, splat(0.25F / n));
        out(first_point(k), w.re);
        out(first_point(k) + 1, w.re + w.im);
        out(first_point(k) + 2, w.re - w.im);
      });
}

/// The inverse of real_spectrum(). It runs a forward transform on the frequencies in reverse order.
template <int n, class In, class Out>
TILEWRIGHT_INLINE void transform_sums(In in, Out out) {
  constexpr int kHalf = n / 2;
  const auto product = [&](int k) TILEWRIGHT_INLINE_LAMBDA {
    const Vec<float> shared = in(first_point(k));
    return Complex<float>{shared - in(first_point(k) + 2), shared - in(first_point(k) + 1)};
  };
  std::array<Complex<float>, kHalf> z;
  const Vec<float> lowest = in(0);
  const Vec<float> highest = in(1);
  z[0] = {lowest + highest, lowest - highest};
  z[kHalf / 2] = scaled(product(kHalf / 2), splat(2.0F)).conjugate();
  unrolled<kHalf / 2 - 1>([&](auto index) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kLow = decltype(index)::value + 1;
    const Complex<float> a = product(kLow);
    const Complex<float> b = product(kHalf - kLow);
    const auto [low, high] = twiddled<n, kLow>({a.re + b.re, b.im - a.im}, {a.im + b.im, a.re - b.re});
    z[kLow] = low;
    z[kHalf - kLow] = high;
  });
  butterfly<float, kHalf>([&](auto k) TILEWRIGHT_INLINE_LAMBDA { return z[k]; },
                          [&](auto j, const Complex<float>& value) TILEWRIGHT_INLINE_LAMBDA {
                            out(2 * j, value.re);
                            out(2 * j + 1, value.im);
                          });
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA::fourier
