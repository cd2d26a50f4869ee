#include "backends/cpu/fft/tables.h"

#include <bit>
#include <numbers>

#include "backends/cpu/fft/line_pass.h"
#include "backends/cpu/host.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {

// The tables cover the first eighth of the circle, in n steps.
Roots::Roots(int64_t n, DType precision)
    : n_(n), fine_bits_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n))) / 2) {
  precision == DType::f64 ? fill(for_f64_) : fill(for_f32_);
}

template <class Real>
void Roots::fill(Factors<Real>& factors) const {
  const auto root = [&](int64_t index) {
    return std::polar(Real{1}, std::numbers::pi_v<Real> / 4 * static_cast<Real>(index) / static_cast<Real>(n_));
  };
  const int64_t fine = int64_t{1} << fine_bits_;
  for (int64_t index = 0; index < fine; ++index) factors.fine.push_back(root(index));
  for (int64_t index = 0; index <= n_; index += fine) factors.coarse.push_back(root(index));
}

template <class Real>
Number Roots::product(const Factors<Real>& factors, int64_t index) const {
  const std::complex<Real> a = factors.coarse[index >> fine_bits_];
  const std::complex<Real> b = factors.fine[index & ((int64_t{1} << fine_bits_) - 1)];
  return {static_cast<double>(a.real() * b.real() - a.imag() * b.imag()),
          static_cast<double>(a.real() * b.imag() + a.imag() * b.real())};
}

Number Roots::operator()(int64_t k) const {
  int64_t index = 8 * k;
  const auto reflect = [&](int64_t middle) {
    const bool beyond = index > middle;
    if (beyond) index = 2 * middle - index;
    return beyond;
  };
  const bool below = reflect(4 * n_);
  const bool left = reflect(2 * n_);
  const bool steep = reflect(n_);
  const Number root = for_f64_.fine.empty() ? product(for_f32_, index) : product(for_f64_, index);
  const double cosine = steep ? root.imag() : root.real();
  const double sine = steep ? root.real() : root.imag();
  return {left ? -cosine : cosine, below ? sine : -sine};
}

std::vector<Number> chirp_of(int64_t n, int64_t count, DType precision) {
  const Roots roots(2 * n, precision);
  std::vector<Number> chirp(count);
  for (int64_t j = 0, square = 0; j < count; ++j) {
    chirp[j] = roots(square);
    square += 2 * j + 1;
    if (square >= 2 * n) square -= 2 * n;
  }
  return chirp;
}

std::vector<Number> spectrum_of(std::vector<Number> sequence) {
  // The plan's own target may not run here.
  Target here = probed_target();
  here.cores = 1;
  const int64_t n = std::ssize(sequence);
  const Format format{DType::f64, Form::interleaved};
  const Lines line{{FftKind::complex, n, n, {sizeof(Number), sizeof(Number)}},
                   {},
                   format,
                   format,
                   false,
                   1 / static_cast<double>(n)};
  const std::unique_ptr<LinePass> pass = build_tiles_pass(line, here);
  std::vector<std::byte> workspace(pass->workspace_bytes() + kWorkspaceAlignment);
  const Place place{reinterpret_cast<std::byte*>(sequence.data())};
  pass->run(place, place, {{}, {}, workspace.data() + bytes_to_line_start(workspace.data())});
  return sequence;
}

std::vector<Number> chirp_spectrum(std::span<const Number> chirp, int64_t inputs, int64_t outputs, int64_t length) {
  std::vector<Number> sequence(length);
  for (int64_t j = 0; j < outputs; ++j) sequence[j] = std::conj(chirp[j]);
  for (int64_t j = 1; j < inputs; ++j) sequence[length - j] = std::conj(chirp[j]);
  return spectrum_of(std::move(sequence));
}

}  // namespace tilewright::cpu
