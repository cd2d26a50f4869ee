#include "ops/fft.h"

#include <algorithm>
#include <complex>
#include <numbers>

#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

using Complex = std::complex<long double>;

/// The sum is regrouped by the length's least factor, so that smooth lengths do not take n^2 steps. `roots` has
/// those of the whole line, and `spare` room for n.
void transform(const Complex* x, int64_t step, int64_t n, std::span<const Complex> roots, Complex* y,
               Complex* spare) {
  if (n == 1) {
    y[0] = x[0];
    return;
  }
  int64_t parts = 2;
  while (n % parts != 0) ++parts;
  const int64_t m = n / parts;
  for (int64_t part = 0; part < parts; ++part)
    transform(x + part * step, step * parts, m, roots, spare + part * m, y + part * m);
  for (int64_t k = 0; k < n; ++k) {
    y[k] = 0;
    for (int64_t part = 0, power = 0; part < parts; ++part, power = (power + k) % n)
      y[k] += spare[part * m + k % m] * roots[power * (std::ssize(roots) / n)];
  }
}

/// One transform at a time is held whole, with every axis at its full length.
class FftLoops final : public Kernel {
 public:
  FftLoops(FftProblem problem, const Target& /*target*/) : problem_(std::move(problem)) {
    for (const FftAxis& axis : problem_.axes) {
      steps_.push_back(cells_);
      cells_ *= axis.length;
      longest_ = std::max(longest_, axis.length);
    }
    if (cells_ > kMaxBytes / 4 / kComplexBytes)
      throw Error(ErrorCode::out_of_memory, "no memory for the transform");
  }

  int64_t workspace_bytes() const override { return (cells_ + 3 * longest_) * kComplexBytes; }

  void run(const Launch& launch) const override {
    auto* const cells = reinterpret_cast<Complex*>(launch.workspace);
    for_each_cell(problem_.batch, [&](const Offsets& origin) {
      for (int64_t cell = 0; cell < cells_; ++cell) {
        const auto at = locate(cell, origin, [](const FftAxis& axis) { return axis.present; });
        cells[cell] = at ? read(launch, *at) : 0;
      }
      for (std::size_t axis = 0; axis < steps_.size(); ++axis) transform_along(axis, cells);
      for (int64_t cell = 0; cell < cells_; ++cell) {
        if (const auto at = locate(cell, origin, [](const FftAxis& axis) { return axis.outputs(); }))
          write(launch, (*at)[kOut], cells[cell] * static_cast<long double>(problem_.scale));
      }
    });
  }

 private:
  static constexpr int64_t kComplexBytes = sizeof(Complex);

  /// Nothing if the cell is beyond held(axis) on any axis.
  template <class Held>
  std::optional<Offsets> locate(int64_t cell, Offsets at, Held held) const {
    for (const FftAxis& axis : problem_.axes) {
      if (cell % axis.length >= held(axis)) return std::nullopt;
      at = advanced(at, axis.stride, cell % axis.length);
      cell /= axis.length;
    }
    return at;
  }

  Complex read(const Launch& launch, const Offsets& at) const {
    const Number number = read_element(problem_.input, launch.input(0) + at[kIn]);
    return {number.real,
            problem_.split ? read_element(problem_.input, launch.input(1) + at[kIn2]).real : number.imaginary};
  }

  void write(const Launch& launch, int64_t at, Complex value) const {
    write_element(problem_.precision, launch.output(0) + at, {value.real()});
    if (problem_.has_real_output()) return;
    write_element(problem_.precision,
                  problem_.split ? launch.output(1) + at : launch.output(0) + at + size_of(problem_.precision),
                  {value.imag()});
  }

  void transform_along(std::size_t axis, Complex* cells) const {
    const int64_t n = problem_.axes[axis].length;
    const int64_t step = steps_[axis];
    const std::span roots(cells + cells_, n);
    Complex* const results = cells + cells_ + n;
    const long double turn = (problem_.inverse ? 2 : -2) * std::numbers::pi_v<long double>;
    for (int64_t k = 0; k < n; ++k) roots[k] = std::polar(1.0L, turn * k / n);
    for (int64_t cell = 0; cell < cells_; ++cell) {
      if (cell / step % n != 0) continue;
      Complex* const line = cells + cell;
      for (int64_t k = 0; problem_.axes[axis].kind == FftKind::complex_to_real && k <= n / 2; ++k) {
        const Complex value = line[k * step];
        line[(n - k) % n * step] = 2 * k % n == 0 ? value.real() : std::conj(value);
      }
      transform(line, step, n, roots, results, results + n);
      for (int64_t k = 0; k < n; ++k) line[k * step] = results[k];
    }
  }

  FftProblem problem_;
  std::vector<int64_t> steps_;
  int64_t cells_ = 1;
  int64_t longest_ = 1;
};

constexpr auto kStrategies = std::to_array<Strategy<FftProblem>>({
    {"loops", takes_anything<FftProblem>, build_as<FftLoops, FftProblem>},
});

}  // namespace

template <>
Strategies<FftProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::reference
