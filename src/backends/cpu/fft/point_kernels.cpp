#include "backends/cpu/fft/point_kernels.h"

#include "backends/cpu/fft/complex.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

TILEWRIGHT_INLINE std::byte* point(PointList list, int64_t index) {
  return at_slot(list.panel, list.slots[2 * index]);
}

template <class T>
void multiply(PointList from, PointList to, const std::byte* factors, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    (Complex<T>::load(point(from, i)) * Complex<T>::entry(factors, i)).store(point(to, i));
}

template <class T>
void multiply_lanes(PointList points, const std::byte* factors, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::byte* const at = point(points, i);
    (Complex<T>::load(at) * Complex<T>::load(factors + i * kPointBytes)).store(at);
  }
}

template <class T>
void add(const std::byte* a, const std::byte* b, std::byte* sum) {
  (Complex<T>::load(a) + Complex<T>::load(b)).store(sum);
}

/// Points k and half - k become the sum, and the conjugate of the difference, of their even part times `share` and
/// their odd part times a twiddle.
template <class T>
TILEWRIGHT_INLINE void mix_mirrored(PointList points, const std::byte* twiddles, int64_t half, T share) {
  const Vec<T> factor = splat(share);
  for (int64_t k = 1; k <= half / 2; ++k) {
    std::byte* const low = point(points, k);
    std::byte* const high = point(points, half - k);
    const auto a = Complex<T>::load(low);
    const auto b = Complex<T>::load(high);
    const Complex<T> even{a.re + b.re, a.im - b.im};
    const Complex<T> odd = Complex<T>{a.re - b.re, a.im + b.im} * Complex<T>::entry(twiddles, k);
    add_scaled(odd, even, factor).store(low);
    Complex<T>{hn::MulSub(even.re, factor, odd.re), hn::NegMulAdd(even.im, factor, odd.im)}.store(high);
  }
}

template <class T>
void untangle(PointList points, const std::byte* twiddles, int64_t half) {
  const auto first = Complex<T>::load(point(points, 0));
  Complex<T>{first.re + first.im, splat(T{0})}.store(point(points, 0));
  Complex<T>{first.re - first.im, splat(T{0})}.store(point(points, half));
  mix_mirrored(points, twiddles, half, T{0.5});
}

template <class T>
void tangle(PointList points, const std::byte* twiddles, int64_t half) {
  const Vec<T> first = Complex<T>::load(point(points, 0)).re;
  const Vec<T> last = Complex<T>::load(point(points, half)).re;
  Complex<T>{first + last, first - last}.store(point(points, 0));
  mix_mirrored(points, twiddles, half, T{1});
}

template <class T>
void sum_and_difference(PointList from, PointList to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto a = bits_as<T>(load_bytes(at_slot(from.panel, from.slots[2 * i])));
    const auto b = bits_as<T>(load_bytes(at_slot(from.panel, from.slots[2 * i + 1])));
    store_bytes(a + b, at_slot(to.panel, to.slots[2 * i]));
    store_bytes(a - b, at_slot(to.panel, to.slots[2 * i + 1]));
  }
}

void clear_vectors(PointList vectors, int64_t step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) store_bytes(splat(0), at_slot(vectors.panel, vectors.slots[i * step]));
}

template <class T>
constexpr PointKernels::Typed kTyped{multiply<T>, multiply_lanes<T>, add<T>,
                                     untangle<T>, tangle<T>,         sum_and_difference<T>};

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const PointKernels& PointKernels::compiled() {
  static constexpr PointKernels kTable{kTyped<float>, kTyped<double>, clear_vectors};
  return kTable;
}
template const PointKernels& PointKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
