// The arithmetic that the kernels of averages share.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/resample/kernels.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Adds up `taps` terms in each of `width` vectors, without losing accuracy however many there are.
/// plain_sums(first, end) gives the plain sums of some of the terms.
template <class T, std::size_t width, class PlainSums>
TILEWRIGHT_INLINE std::array<Vec<T>, width> compensated_sums(int64_t taps, PlainSums plain_sums) {
  constexpr int64_t kTapsBetweenSettling = kPlainTerms << 10;
  std::array<CompensatedSum<T>, width> totals;
  std::array<Vec<T>, width> sums;
  for (int64_t first = 0; first < taps; first += kPlainTerms) {
    sums = plain_sums(first, first + kPlainTerms < taps ? first + kPlainTerms : taps);
    unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      totals[i].add(sums[i]);
      if (first > 0 && first % kTapsBetweenSettling == 0) totals[i].settle();
    });
  }
  unrolled<width>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = totals[i].total(); });
  return sums;
}

/// Turns sums into means, and notes whether any of those is not finite.
template <class T>
class FiniteWatch {
 public:
  TILEWRIGHT_INLINE Vec<T> means(Vec<T> sums, Vec<T> factors) {
    // Adding zero gives a sum of negative zeros the sign that it has in PyTorch.
    const Vec<T> value = hn::MulAdd(sums, factors, splat<T>(0));
    // Only a NaN or an infinity leaves any bit set in its difference from itself.
    differences_ = hn::Or(differences_, hn::Sub(value, value));
    return value;
  }
  TILEWRIGHT_INLINE bool has_seen_others() const { return !hn::AllFalse(Tag<T>(), hn::IsNaN(differences_)); }

 private:
  Vec<T> differences_ = splat<T>(0);
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
