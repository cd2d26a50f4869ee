// Lengths with a large prime factor, as cyclic convolutions of a smooth length. The forward transform serves as the
// inverse too, with its results in reverse.
#include <algorithm>
#include <numeric>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/panel_fft.h"
#include "backends/cpu/fft/point_kernels.h"

namespace tilewright::cpu {
namespace {

/// A panel's length is far below 2^31, so no product overflows.
int64_t power_modulo(int64_t base, int64_t exponent, int64_t modulus) {
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2, base = base * base % modulus) {
    if (exponent % 2 == 1) power = power * base % modulus;
  }
  return power;
}

int64_t primitive_root(int64_t prime) {
  const std::vector<int64_t> factors = prime_factors(prime - 1);
  int64_t root = 2;
  while (std::ranges::any_of(factors,
                             [&](int64_t factor) { return power_modulo(root, (prime - 1) / factor, prime) == 1; }))
    ++root;
  return root;
}

/// For a prime: in the order of a primitive root's powers, all the points but the first are convolved.
struct RaderCycle {
  RaderCycle(int64_t prime, const PanelType& type) : powers(prime - 1) {
    const Roots roots(prime, DType::f64);
    const int64_t root = primitive_root(prime);
    const int64_t length = prime - 1;
    std::vector<Number> sequence(length);
    for (int64_t q = 0, power = 1; q < length; ++q, power = power * root % prime) {
      sequence[(length - q) % length] = roots(power);
      powers[q] = power;
    }
    sequence = spectrum_of(std::move(sequence));
    spectrum = Table::of_numbers(type, length, [&](int64_t k) { return sequence[k]; });
  }

  std::vector<int64_t> powers;
  Table spectrum;
};

class Rader final : public PanelFft {
 public:
  Rader(int64_t n, const PanelType& type)
      : length_(n - 1),
        inner_(make_mixed_radix({length_}, false, type)),
        first_at_(inner_->unused / 2 * type.point_bytes),
        kernels_(kernels_for<PointKernels>(type.target).of(type.precision)) {
    RaderCycle cycle(n, type);
    in.resize(2 * n);
    out.resize(2 * n);
    for (const Slot part : {0, 1}) in[part] = out[part] = inner_->unused + part;
    unused = inner_->unused + 2;
    for (int64_t q = 0; q < length_; ++q) {
      std::copy_n(&inner_->in[2 * q], 2, &in[2 * cycle.powers[q]]);
      std::copy_n(&inner_->out[2 * q], 2, &out[2 * cycle.powers[q]]);
    }
    spectrum_ = std::move(cycle.spectrum);
    panel_bytes = spare_bytes = inner_->panel_bytes + type.point_bytes;
    table_bytes = 2 * inner_->table_bytes + spectrum_.bytes();
  }

  std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const override {
    inner_->run(panel, nullptr, ahead);
    kernels_.multiply({panel, inner_->out.data()}, {spare, inner_->in.data()}, spectrum_.data(), length_);
    // The first input is added to every result.
    kernels_.add(panel + first_at_, panel, spare + first_at_);
    kernels_.add(panel + first_at_, spare, spare);
    return inner_->run(spare, nullptr, ahead);
  }

 private:
  int64_t length_;
  std::unique_ptr<PanelFft> inner_;
  int64_t first_at_;
  const PointKernels::Typed& kernels_;
  Table spectrum_;
};

/// For a prime times a number that it does not divide. In Good and Thomas's order the sequence is a matrix with
/// rows of the prime's length, and needs no twiddles. One transform over both axes starts all the rows'
/// convolutions, and each row then moves down the panel into the room that those before it have left.
class RaderRows final : public PanelFft {
 public:
  RaderRows(int64_t rows, int64_t prime, const PanelType& type)
      : rows_(rows),
        length_(prime - 1),
        matrix_(make_mixed_radix({length_, rows}, false, type)),
        first_column_(make_mixed_radix({rows}, false, type)),
        row_(make_mixed_radix({length_}, false, type)),
        vector_bytes_(type.point_bytes / 2),
        kernels_(kernels_for<PointKernels>(type.target).of(type.precision)) {
    const int64_t row_slots = row_->panel_bytes / vector_bytes_;
    for (int64_t row = 0; row < rows; ++row)
      matrix_at_ = std::max(matrix_at_, (row + 1) * row_slots - matrix_->out[2 * row * length_]);
    first_column_at_ = matrix_at_ + matrix_->panel_bytes / vector_bytes_;

    RaderCycle cycle(prime, type);
    const int64_t n = rows * prime;
    std::vector<Slot> result_in_row(prime, row_->unused);
    in.resize(2 * n);
    out.resize(2 * n);
    const auto place = [](std::vector<Slot>& slots, int64_t point, int64_t slot) {
      for (const int64_t part : {0, 1}) slots[2 * point + part] = static_cast<Slot>(slot + part);
    };
    for (int64_t row = 0; row < rows; ++row) {
      place(in, row * prime, first_column_at_ + first_column_->in[2 * row]);
      for (int64_t q = 0; q < length_; ++q)
        place(in, (row * prime + cycle.powers[q] * rows) % n, matrix_at_ + matrix_->in[2 * (row * length_ + q)]);
    }
    for (int64_t q = 0; q < length_; ++q) result_in_row[cycle.powers[q]] = row_->out[2 * q];
    for (int64_t k = 0; k < n; ++k) place(out, k, k % rows * row_slots + result_in_row[k % prime]);
    spectrum_ = std::move(cycle.spectrum);
    unused = static_cast<Slot>(first_column_at_ + first_column_->unused);
    panel_bytes = first_column_at_ * vector_bytes_ + first_column_->panel_bytes;
    table_bytes = 2 * matrix_->table_bytes + first_column_->table_bytes + row_->table_bytes + spectrum_.bytes();
  }

  std::byte* run(std::byte* panel, std::byte* /*spare*/, Ahead& ahead) const override {
    const auto at = [&](std::byte* points, int64_t slot) { return points + slot * vector_bytes_; };
    std::byte* const matrix = matrix_->run(at(panel, matrix_at_), nullptr, ahead);
    std::byte* const first_column = first_column_->run(at(panel, first_column_at_), nullptr, ahead);
    for (int64_t row = 0; row < rows_; ++row) {
      const Slot* const from = &matrix_->out[2 * row * length_];
      const std::byte* const first = at(first_column, first_column_->out[2 * row]);
      std::byte* const to = panel + row * row_->panel_bytes;
      kernels_.multiply({matrix, from}, {to, row_->in.data()}, spectrum_.data(), length_);
      kernels_.add(first, at(matrix, *from), at(to, row_->unused));
      kernels_.add(first, to, to);
      row_->run(to, nullptr, ahead);
    }
    return panel;
  }

 private:
  int64_t rows_;
  int64_t length_;
  std::unique_ptr<PanelFft> matrix_;  ///< Without its first column.
  std::unique_ptr<PanelFft> first_column_;
  std::unique_ptr<PanelFft> row_;
  int64_t vector_bytes_;
  int64_t matrix_at_ = 0;  ///< In slots, as is the next.
  int64_t first_column_at_ = 0;
  const PointKernels::Typed& kernels_;
  Table spectrum_;
};

/// Half a cycle on, Rader's roots are conjugated. So one real convolution, with the sums of their two parts, gives
/// both parts of each result: as the sum and the difference of two of its own.
class RealRader final : public PanelFft {
 public:
  RealRader(int64_t n, const PanelType& type)
      : half_(n / 2),
        there_(make_panel_fft(FftKind::real_to_complex, n - 1, type)),
        back_(make_panel_fft(FftKind::complex_to_real, n - 1, type)),
        clear_(kernels_for<PointKernels>(type.target).clear),
        kernels_(kernels_for<PointKernels>(type.target).of(type.precision)),
        vector_bytes_(type.point_bytes / 2),
        pairs_(n - 1) {
    const Roots roots(n, DType::f64);
    const int64_t root = primitive_root(n);
    const auto free = static_cast<Slot>(there_->panel_bytes / vector_bytes_);
    std::vector<Number> sequence(n - 1);
    in.assign(n, free);
    for (int64_t q = 0, power = 1; q < n - 1; ++q, power = power * root % n) {
      sequence[(n - 1 - q) % (n - 1)] = (roots(power).real() + roots(power).imag()) / 2;
      in[power] = there_->in[q];
      if (power > half_) continue;
      pairs_[2 * power - 2] = back_->out[q];
      pairs_[2 * power - 1] = back_->out[(q + half_) % (n - 1)];
    }
    out = {free + 2, free + 3};
    for (Slot slot = 0; slot < n - 1; ++slot) out.push_back(slot);
    first_input_ = {free, free + 1};
    sequence = spectrum_of(std::move(sequence));
    spectrum_ = Table::of_numbers(type, half_ + 1, [&](int64_t k) { return sequence[k]; });
    one_half_ = Table::of_numbers(type, 1, [](int64_t) { return 0.5; });
    panel_bytes = there_->panel_bytes + 2 * type.point_bytes;
    spare_bytes = back_->panel_bytes + std::max(there_->spare_bytes, back_->spare_bytes);
    table_bytes = 2 * there_->table_bytes + back_->table_bytes + spectrum_.bytes();
  }

  std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const override {
    const auto at = [&](std::byte* points, Slot slot) { return points + slot * vector_bytes_; };
    std::byte* const rest = spare + back_->panel_bytes;
    std::byte* const spectrum = there_->run(panel, rest, ahead);
    kernels_.multiply({spectrum, there_->out.data()}, {spare, back_->in.data()}, spectrum_.data(), half_ + 1);
    // The first input is added to every result: half of it to each term of a sum.
    const PointList first{panel, first_input_.data()};
    clear_({panel, &first_input_[1]}, 1, 1);
    kernels_.add(at(panel, in[0]), at(spectrum, there_->out[0]), at(panel, out[0]));
    kernels_.multiply(first, first, one_half_.data(), 1);
    kernels_.add(at(panel, in[0]), at(spare, back_->in[0]), at(spare, back_->in[0]));
    kernels_.sum_and_difference({back_->run(spare, rest, ahead), pairs_.data()}, {panel, out.data() + 2}, half_);
    return panel;
  }

 private:
  int64_t half_;
  std::unique_ptr<PanelFft> there_;
  std::unique_ptr<PanelFft> back_;
  decltype(PointKernels::clear) clear_;
  const PointKernels::Typed& kernels_;
  int64_t vector_bytes_;
  std::vector<Slot> pairs_;
  std::array<Slot, 2> first_input_{};
  Table spectrum_;
  Table one_half_;
};

/// As 2 j k = j^2 + k^2 - (k - j)^2, any transform is a convolution with a chirp, between two products with one.
class Bluestein final : public PanelFft {
 public:
  Bluestein(int64_t n, int64_t outputs, const PanelType& type)
      : inputs_(n),
        outputs_(outputs),
        length_(quick_length(n + outputs - 1)),
        inner_(make_mixed_radix({length_}, false, type)),
        clear_(kernels_for<PointKernels>(type.target).clear),
        multiply_(kernels_for<PointKernels>(type.target).of(type.precision).multiply) {
    const std::vector<Number> chirp = chirp_of(n, n, type.precision);
    const std::vector<Number> spectrum = chirp_spectrum(chirp, n, outputs, length_);
    chirp_ = Table::of_numbers(type, n, [&](int64_t j) { return chirp[j]; });
    spectrum_ = Table::of_numbers(type, length_, [&](int64_t k) { return spectrum[k]; });
    in.resize(2 * n);
    std::iota(in.begin(), in.end(), 0);
    out.assign(in.begin(), in.begin() + 2 * outputs);
    unused = static_cast<Slot>(2 * n);
    for (const Slot slot : out) reversed_.push_back(inner_->out[(length_ - slot / 2) % length_ * 2 + slot % 2]);
    panel_bytes = (n + 1) * type.point_bytes;
    spare_bytes = 2 * inner_->panel_bytes;
    table_bytes = 2 * inner_->table_bytes + chirp_.bytes() + spectrum_.bytes();
  }

  std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const override {
    std::byte* const second = spare + inner_->panel_bytes;
    const Slot* const places = inner_->in.data();
    multiply_({panel, in.data()}, {spare, places}, chirp_.data(), inputs_);
    clear_({spare, places + 2 * inputs_}, 1, 2 * (length_ - inputs_));
    inner_->run(spare, nullptr, ahead);
    multiply_({spare, inner_->out.data()}, {second, places}, spectrum_.data(), length_);
    inner_->run(second, nullptr, ahead);
    multiply_({second, reversed_.data()}, {panel, out.data()}, chirp_.data(), outputs_);
    return panel;
  }

 private:
  int64_t inputs_;
  int64_t outputs_;
  int64_t length_;
  std::unique_ptr<PanelFft> inner_;
  decltype(PointKernels::clear) clear_;
  decltype(PointKernels::Typed::multiply) multiply_;
  Table chirp_;
  Table spectrum_;
  std::vector<Slot> reversed_;
};

}  // namespace

std::unique_ptr<PanelFft> make_rader(int64_t n, bool real, const PanelType& type) {
  if (real) return std::make_unique<RealRader>(n, type);
  return std::make_unique<Rader>(n, type);
}

std::unique_ptr<PanelFft> make_rader_rows(int64_t n, const PanelType& type) {
  const int64_t prime = prime_factors(n).back();
  return std::make_unique<RaderRows>(n / prime, prime, type);
}

std::unique_ptr<PanelFft> make_bluestein(int64_t n, int64_t outputs, const PanelType& type) {
  return std::make_unique<Bluestein>(n, outputs, type);
}

}  // namespace tilewright::cpu
