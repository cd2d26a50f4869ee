// Twiddles, and the like.
#pragma once

#include <complex>
#include <span>
#include <vector>

#include "backends/cpu/fft/panel.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

using Number = std::complex<double>;

/// What a panel is made of.
struct PanelType {
  PanelType(DType dtype, const Target& machine)
      : precision(dtype),
        lanes(machine.vector_bytes() / size_of(dtype)),
        point_bytes(2 * machine.vector_bytes()),
        target(machine) {}

  DType precision;
  int64_t lanes;
  int64_t point_bytes;
  Target target;
};

/// exp(-2 pi i k / n), each the product of two entries of short tables in a higher precision. The axes' are exact.
class Roots {
 public:
  Roots(int64_t n, DType precision);
  /// For k in [0, n).
  Number operator()(int64_t k) const;

 private:
  template <class Real>
  struct Factors {
    std::vector<std::complex<Real>> coarse;
    std::vector<std::complex<Real>> fine;
  };

  template <class Real>
  void fill(Factors<Real>& factors) const;
  template <class Real>
  Number product(const Factors<Real>& factors, int64_t index) const;

  int64_t n_;
  int fine_bits_;
  Factors<double> for_f32_;
  Factors<long double> for_f64_;
};

/// exp(-pi i j^2 / n) for each j below count, which is at most n.
std::vector<Number> chirp_of(int64_t n, int64_t count, DType precision);

/// The forward transform, divided by the length, which must be smooth.
std::vector<Number> spectrum_of(std::vector<Number> sequence);

/// The spectrum of what Bluestein's method convolves with, for that many inputs and outputs.
std::vector<Number> chirp_spectrum(std::span<const Number> chirp, int64_t inputs, int64_t outputs, int64_t length);

/// Complex numbers as the kernels read them: interleaved, or as points that have one for each lane.
class Table {
 public:
  Table() = default;

  template <class Entry>
  static Table of_numbers(const PanelType& type, int64_t count, Entry entry) {
    Table table(count * 2 * size_of(type.precision));
    for (int64_t i = 0; i < count; ++i) table.put(type.precision, 2 * i, 1, entry(i));
    return table;
  }

  /// Calls entry(point, lane).
  template <class Entry>
  static Table of_points(const PanelType& type, int64_t count, Entry entry) {
    Table table(count * type.point_bytes);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t lane = 0; lane < type.lanes; ++lane)
        table.put(type.precision, 2 * i * type.lanes + lane, type.lanes, entry(i, lane));
    }
    return table;
  }

  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines_.data()); }
  int64_t bytes() const { return std::ssize(lines_) * int64_t{sizeof(Line)}; }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  explicit Table(int64_t bytes) : lines_(ceil_div(bytes, sizeof(Line))) {}

  void put(DType precision, int64_t index, int64_t step, Number value) {
    const auto put_as = [&]<class T>(T* numbers) {
      numbers[index] = static_cast<T>(value.real());
      numbers[index + step] = static_cast<T>(value.imag());
    };
    precision == DType::f64 ? put_as(reinterpret_cast<double*>(lines_.data()))
                            : put_as(reinterpret_cast<float*>(lines_.data()));
  }

  std::vector<Line> lines_;
};

}  // namespace tilewright::cpu
