#include "backends/cpu/fft/lengths.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "backends/cpu/fft/radix_kernels.h"

namespace tilewright::cpu {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr double kCallCycles = 25;
/// To multiply a point by a table's entry, and to move it.
constexpr double kPointCycles = 3;

double point_cycles(int64_t radix) {
  constexpr std::array<double, 17> kMeasured{0,   0,   2.6, 3.0, 2.9, 3.8, 3.5, 5.4, 3.7,
                                             6.2, 4.7, 8.2, 0,   9.6, 0,   0,   5.8};
  if (RadixKernels::has_butterfly(radix)) return kMeasured[radix];
  return radix <= RadixKernels::kLargestRadix ? 3 + 0.7 * static_cast<double>(radix) : kNever;
}

double mixed_radix_cycles(int64_t n) {
  double cycles = 0;
  for (const int64_t radix : radices_of(n)) cycles += kCallCycles + point_cycles(radix) * static_cast<double>(n);
  return cycles;
}

double rader_rows_cycles(int64_t n, int64_t prime) {
  const int64_t rows = n / prime;
  if (rows == 1 || rows % prime == 0) return kNever;
  // A row is multiplied, and moved to memory that has left the first cache.
  const double row =
      mixed_radix_cycles(prime - 1) + 2 * kPointCycles * static_cast<double>(prime - 1) + 3 * kCallCycles;
  return joined_cycles({prime - 1, rows}) + mixed_radix_cycles(rows) + static_cast<double>(rows) * row;
}

int64_t bluestein_length(int64_t n, bool real) { return quick_length(real ? n + n / 2 : 2 * n - 1); }

}  // namespace

std::vector<int64_t> prime_factors(int64_t n) {
  std::vector<int64_t> factors;
  for (int64_t factor = 2; factor * factor <= n; factor += factor == 2 ? 1 : 2) {
    for (; n % factor == 0; n /= factor) factors.push_back(factor);
  }
  if (n > 1) factors.push_back(n);
  return factors;
}

std::vector<int64_t> radices_of(int64_t n) {
  std::vector<int64_t> radices;
  const auto take = [&](int64_t radix) {
    const bool divides = n % radix == 0;
    if (divides) radices.push_back(radix);
    if (divides) n /= radix;
    return divides;
  };
  // Radix 8 just fits the registers. A lone 2 would be a pass of its own for little, so it joins another factor.
  const int twos = std::countr_zero(static_cast<std::uint64_t>(n));
  if (twos % 3 == 1 && !take(6) && !take(10) && !take(16)) take(2);
  if (twos % 3 == 2) take(4);
  while (take(8) || take(9)) {
  }
  for (const int64_t prime : prime_factors(n)) radices.push_back(prime);
  // The first pass has no twiddles, and its points are adjacent.
  std::ranges::sort(radices, std::greater{});
  return radices;
}

int64_t quick_length(int64_t least) {
  auto best = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
  const auto cost = [](int64_t n) { return mixed_radix_cycles(n) + kPointCycles * static_cast<double>(n); };
  double lowest = cost(best);
  // More odd factors than these never pay.
  for (const int64_t odd : {3, 5, 7, 9, 15, 21, 25, 27, 35, 45, 75}) {
    const int64_t n = odd * static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(least, odd))));
    if (n >= 2 * least || cost(n) >= lowest) continue;
    best = n;
    lowest = cost(n);
  }
  return best;
}

Costed choose_algorithm(int64_t n, bool real) {
  // Real inputs save half of every pass but the first.
  constexpr double kHermitianShare = 0.55;
  Costed best{Algorithm::mixed_radix, mixed_radix_cycles(n) * (real ? kHermitianShare : 1)};
  const std::vector<int64_t> factors = prime_factors(n);
  if (factors.empty() || RadixKernels::has_butterfly(factors.back())) return best;

  const auto convolution = [](int64_t length, int64_t more_points) {
    return 2 * mixed_radix_cycles(length) + kPointCycles * static_cast<double>(length + more_points) +
           3 * kCallCycles;
  };
  const auto real_convolution = [](int64_t length) {
    return 2 * (mixed_radix_cycles(length / 2) + kPointCycles * static_cast<double>(length)) + 8 * kCallCycles;
  };
  const Costed rader{Algorithm::rader, factors.size() > 1 ? kNever
                                       : real             ? real_convolution(n - 1)
                                                          : convolution(n - 1, 0)};
  const Costed bluestein{Algorithm::bluestein, convolution(bluestein_length(n, real), 2 * n)};
  const Costed rader_rows{Algorithm::rader_rows, rader_rows_cycles(n, factors.back())};
  return std::ranges::min({best, rader, rader_rows, bluestein}, {}, &Costed::cycles);
}

double panel_cycles(FftKind kind, int64_t n) {
  if (kind == FftKind::complex) return choose_algorithm(n, false).cycles;
  const double fold = kCallCycles + kPointCycles * static_cast<double>(n) / 2;
  if (n % 2 == 0) return choose_algorithm(n / 2, false).cycles + fold;
  return choose_algorithm(n, true).cycles + (kind == FftKind::complex_to_real ? 2 * fold : 0);
}

double joined_cycles(const std::vector<int64_t>& lengths) {
  double points = 1;
  double passes = 0;
  double per_point = 0;
  for (const int64_t length : lengths) {
    points *= static_cast<double>(length);
    for (const int64_t radix : radices_of(length)) {
      ++passes;
      per_point += point_cycles(radix);
    }
  }
  return passes * kCallCycles + points * per_point;
}

int64_t working_points(FftKind kind, int64_t n) {
  const bool real = kind != FftKind::complex;
  if (real && n % 2 == 0) return working_points(FftKind::complex, n / 2);
  switch (choose_algorithm(n, real).algorithm) {
    case Algorithm::mixed_radix: return n;
    case Algorithm::rader: return real ? 2 * working_points(kind, n - 1) : 2 * n;
    case Algorithm::rader_rows: return n + prime_factors(n).back() + n / prime_factors(n).back();
    default: return n + 2 * bluestein_length(n, real);
  }
}

}  // namespace tilewright::cpu
