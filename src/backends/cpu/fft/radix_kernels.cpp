#include "backends/cpu/fft/radix_kernels.h"

#include "backends/cpu/fft/butterflies.h"
#include "backends/cpu/fft/fetcher.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// The points of one butterfly. In a Hermitian transform, the results beyond the middle go to their mirror images.
template <class T, bool hermitian>
struct Points {
  std::byte* first;
  int64_t to_mirror;  ///< Back from a point to the mirror image of its place.
  int64_t stride;
  int64_t radix;
  const std::byte* twiddles;

  TILEWRIGHT_INLINE Complex<T> plain(int64_t j) const { return Complex<T>::load(first + j * stride); }
  TILEWRIGHT_INLINE Complex<T> twiddled(int64_t j) const {
    return j == 0 ? plain(j) : plain(j) * Complex<T>::entry(twiddles, j - 1);
  }
  TILEWRIGHT_INLINE void put(int64_t k, const Complex<T>& value) const {
    if (hermitian && 2 * k > radix) return value.conjugate().store(first - to_mirror + (radix - k) * stride);
    value.store(first + k * stride);
  }
};

/// Calls first(points) for the butterfly without twiddles in each block, and other(points) for the rest.
template <class T, bool hermitian, int fetch_radix, class First, class Other>
TILEWRIGHT_INLINE void for_each_butterfly(const RadixPass& pass, int64_t radix, First first, Other other) {
  const int64_t places = hermitian ? (pass.span + 1) / 2 : pass.span;
  const int64_t stride = pass.stride;
  const int64_t chunk = pass.chunk;
  const int64_t blocks_per_chunk = pass.blocks_per_chunk;
  const std::byte* const twiddles = pass.twiddles;
  Fetcher<2 * fetch_radix> fetcher(*pass.ahead);
  std::byte* block = pass.points;
  for (int64_t blocks = pass.blocks, before_gap = blocks_per_chunk; blocks > 0; --blocks, block += radix * stride) {
    if (before_gap-- == 0) {
      block += kPointBytes;
      before_gap = blocks_per_chunk - 1;
    }
    fetcher.step();
    first(Points<T, hermitian>{unoptimised(block), 0, stride, radix, nullptr});
    const std::byte* row = twiddles;
    std::byte* at = block + kPointBytes;
    for (int64_t place = 1, gap = chunk; place < places;
         ++place, at += kPointBytes, row += (radix - 1) * 2 * kSize<T>) {
      if (place == gap) {
        at += kPointBytes;
        gap += chunk;
      }
      fetcher.step();
      other(Points<T, hermitian>{unoptimised(at), 2 * place * kPointBytes, stride, radix, row});
    }
  }
}

template <class T, int radix, bool hermitian>
void fixed_pass(const RadixPass& pass) {
  const auto put_into = [](const auto& points) TILEWRIGHT_INLINE_LAMBDA {
    return [&](int k, const Complex<T>& value) TILEWRIGHT_INLINE_LAMBDA { points.put(k, value); };
  };
  for_each_butterfly<T, hermitian, radix>(
      pass, radix,
      [&](const auto& points) TILEWRIGHT_INLINE_LAMBDA {
        const auto in = [&](int j) TILEWRIGHT_INLINE_LAMBDA { return points.plain(j); };
        if constexpr (hermitian) {
          odd_butterfly<T, radix, true>(in, put_into(points));
        } else {
          butterfly<T, radix>(in, put_into(points));
        }
      },
      [&](const auto& points) TILEWRIGHT_INLINE_LAMBDA {
        butterfly<T, radix>([&](int j) TILEWRIGHT_INLINE_LAMBDA { return points.twiddled(j); }, put_into(points));
      });
}

/// Equal terms round the same way each time, so a long sum of them is made of short ones.
template <class Visit>
TILEWRIGHT_INLINE void for_each_stretch(int64_t terms, Visit visit) {
  constexpr int64_t kTerms = 11;
  for (int64_t begin = 0; begin < terms; begin += kTerms)
    visit(begin, begin + kTerms < terms ? begin + kTerms : terms);
}

/// As odd_butterfly, with loops. Two pairs of results at a time keep the multiply-adds busy.
template <class T, bool real, bool hermitian>
[[gnu::noinline]] void general_butterfly(const Points<T, hermitian>& given, const std::byte* roots) {
  const Points<T, hermitian> points = given;
  const int64_t pairs = points.radix / 2;
  const auto in = [&](int64_t j) TILEWRIGHT_INLINE_LAMBDA {
    if constexpr (real) return Complex<T>{points.plain(j).re, splat(T{0})};
    return points.twiddles != nullptr ? points.twiddled(j) : points.plain(j);
  };
  std::array<Complex<T>, RadixKernels::kLargestRadix / 2> sums;
  std::array<Complex<T>, RadixKernels::kLargestRadix / 2> differences;
  // Empty braces would leave a NEON vector unset.
  const Complex<T> zero{splat(T{0}), splat(T{0})};
  const Complex<T> first = in(0);
  Complex<T> total = first;
  for_each_stretch(pairs, [&](int64_t begin, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
    Complex<T> part = zero;
    for (int64_t j = begin; j < end; ++j) {
      const Complex<T> a = in(j + 1);
      const Complex<T> b = in(points.radix - 1 - j);
      sums[j] = a + b;
      differences[j] = a - b;
      part = part + sums[j];
    }
    total = total + part;
  });
  points.put(0, total);
  for (int64_t next = 0; next < pairs; next += 2) {
    const int64_t pair = next + 1 < pairs ? next : next - 1;
    std::array even{first, first};
    std::array odd{zero, zero};
    for_each_stretch(pairs, [&](int64_t begin, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
      std::array even_part{zero, zero};
      std::array odd_part{zero, zero};
      for (int64_t j = begin; j < end; ++j) {
        unrolled<2>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
          const Complex<T> root = Complex<T>::entry(roots, (pair + i) * pairs + j);
          even_part[i] = add_scaled(even_part[i], sums[j], root.re);
          odd_part[i] = add_scaled(odd_part[i], differences[j], root.im);
        });
      }
      unrolled<2>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        even[i] = even[i] + even_part[i];
        odd[i] = odd[i] + odd_part[i];
      });
    });
    unrolled<2>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      if constexpr (real) return points.put(pair + i + 1, {even[i].re, odd[i].re});
      points.put(pair + i + 1, plus_i_times(even[i], odd[i]));
      points.put(points.radix - 1 - pair - i, minus_i_times(even[i], odd[i]));
    });
  }
}

template <class T, bool hermitian>
void general_pass(const RadixPass& pass) {
  for_each_butterfly<T, hermitian, 16>(
      pass, pass.radix,
      [&](const auto& points) TILEWRIGHT_INLINE_LAMBDA { general_butterfly<T, hermitian>(points, pass.roots); },
      [&](const auto& points) TILEWRIGHT_INLINE_LAMBDA { general_butterfly<T, false>(points, pass.roots); });
}

template <class T, bool hermitian, int radix = 16>
RadixKernels::Pass pass_of(int64_t wanted) {
  if constexpr (radix == 1) {
    return general_pass<T, hermitian>;
  } else {
    if constexpr (RadixKernels::has_butterfly(radix) && (!hermitian || radix % 2 == 1)) {
      if (wanted == radix) return fixed_pass<T, radix, hermitian>;
    }
    return pass_of<T, hermitian, radix - 1>(wanted);
  }
}

RadixKernels::Pass find_pass(DType precision, int64_t radix, bool hermitian) {
  if (precision == DType::f64) return hermitian ? pass_of<double, true>(radix) : pass_of<double, false>(radix);
  return hermitian ? pass_of<float, true>(radix) : pass_of<float, false>(radix);
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const RadixKernels& RadixKernels::compiled() {
  static constexpr RadixKernels kTable{find_pass};
  return kTable;
}
template const RadixKernels& RadixKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
