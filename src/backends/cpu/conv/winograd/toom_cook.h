// The matrices of Toom and Cook's method, made while compiling. The filter and the cells are evaluated as
// polynomials at pairs of opposite points, at zero if one is left over, and at infinity.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace tilewright::cpu::toom_cook {

inline constexpr int kMostPoints = 10;
using Row = std::array<double, kMostPoints>;

struct Matrix {
  int from = 0;
  int to = 0;
  std::array<Row, kMostPoints> rows{};
};

/// A transform as two sparse matrices, one after the other. Opposite points share their even and their odd terms,
/// which saves a quarter to a half of the operations.
struct Factors {
  Matrix first;
  Matrix second;

  constexpr double at(int to, int from) const {
    double sum = 0;
    for (int k = 0; k < first.to; ++k) sum += second.rows[to][k] * first.rows[k][from];
    return sum;
  }
};

constexpr double power(double base, int exponent) { return exponent == 0 ? 1 : base * power(base, exponent - 1); }

constexpr double square_root(double square) {
  double root = 1;
  for (int step = 0; step < 20; ++step) root = (root + square / root) / 2;
  return root;
}

constexpr Matrix identity(int size) {
  Matrix matrix{size, size};
  for (int i = 0; i < size; ++i) matrix.rows[i][i] = 1;
  return matrix;
}

/// The points in their order: the pairs, then zero if there is one, and then infinity.
class Points {
 public:
  /// Floats take the multiples of 1/8 that magnify errors least, which a search over all of them found. Integers
  /// take those that keep a transformed cell within 16 bits.
  constexpr Points(int count, bool integers) : count_(count), integers_(integers) {
    constexpr std::array<std::array<double, 3>, 6> kForFloats{
        {{0.625}, {1}, {0.375, 1.25}, {0.625, 1.5}, {0.375, 0.875, 1.625}, {0.625, 1, 1.75}}};
    for (int i = 0; i < paired(); ++i)
      values_[i] = (i % 2 == 0 ? 1 : -1) * (integers ? 1 << i / 2 : kForFloats[count - 3][i / 2]);
  }

  /// A point's row has the coefficients of the polynomial whose roots are all the other finite points. For a pair,
  /// that is q(z) (z + a) and q(z) (z - a), with one q.
  constexpr Factors cells() const {
    Factors factors{{count_, count_}, identity(count_)};
    for (int i = 0; i < paired(); i += 2) {
      factors.first.rows[i + 1] = without_roots(i, i + 2);
      std::copy_n(factors.first.rows[i + 1].begin(), count_ - 1, factors.first.rows[i].begin() + 1);
      for (const int row : {i, i + 1}) {
        factors.second.rows[row][i] = 1;
        factors.second.rows[row][i + 1] = values_[row];
      }
    }
    for (int i = paired(); i < count_; ++i) factors.first.rows[i] = without_roots(i, i + 1);
    return factors;
  }

  /// The weights also take the divisors of the interpolation, unless they are integers.
  constexpr Factors weights(int taps) const {
    Factors factors{{taps, count_}, identity(count_)};
    for (int i = 0; i < finite(); ++i) {
      const int pair = i < paired() ? i - i % 2 : i;
      const double divisor = integers_ ? 1 : divisor_of(pair);
      for (int k = i - pair; k < taps; k += 2) factors.first.rows[i][k] = power(values_[pair], k) / divisor;
      if (i == paired()) continue;
      const double sign = integers_ ? 1 : divisor / divisor_of(i);
      factors.second.rows[i][pair] = sign;
      factors.second.rows[i][pair + 1] = i == pair ? sign : -sign;
    }
    factors.first.rows[finite()][taps - 1] = 1;
    return factors;
  }

  constexpr Factors sums(int results) const {
    Factors factors{identity(count_), {count_, results}};
    for (int i = 0; i < paired(); i += 2) {
      factors.first.rows[i][i + 1] = factors.first.rows[i + 1][i] = 1;
      factors.first.rows[i + 1][i + 1] = -1;
      for (int k = 0; k < results; ++k) factors.second.rows[k][i + k % 2] = power(values_[i], k);
    }
    if (paired() < finite()) factors.second.rows[0][paired()] = 1;
    factors.second.rows[results - 1][finite()] = 1;
    return factors;
  }

  /// Integers cannot divide their weights. Instead a point's sum is multiplied by 2^lost_bits() / divisor, modulo
  /// 2^32, where odd numbers have inverses.
  constexpr std::uint32_t integer_scale(int point) const {
    const auto odd = static_cast<std::uint32_t>(static_cast<std::int32_t>(divisor_of(point)) >> twos_of(point));
    std::uint32_t inverse = odd;
    while (inverse * odd != 1) inverse *= 2 - inverse * odd;
    return inverse << (lost_bits() - twos_of(point));
  }

  constexpr int lost_bits() const {
    int most = 0;
    for (int i = 0; integers_ && i < finite(); ++i) most = std::max(most, twos_of(i));
    return most;
  }

  /// For each result, the factor by which an error in that tap's sums reaches it, on the cells between -1 and 1
  /// that make it largest. The points' errors are taken to be independent.
  constexpr Row magnifications(int taps, int tap) const {
    const int results = count_ + 1 - taps;
    const Factors of_cells = cells();
    const Factors of_weights = weights(taps);
    const Factors of_sums = sums(results);
    std::array<Row, kMostPoints> cell_rows{};
    std::array<Row, kMostPoints> gains{};
    for (int point = 0; point < count_; ++point) {
      for (int k = 0; k < count_; ++k) cell_rows[point][k] = of_cells.at(point, k);
      for (int k = 0; k < results; ++k) gains[point][k] = of_weights.at(point, tap) * of_sums.at(k, point);
    }
    Row largest{};
    for (int signs = 0; signs < 1 << (count_ - 1); ++signs) {
      Row variances{};
      for (int point = 0; point < count_; ++point) {
        double value = 0;
        for (int k = 0; k < count_; ++k) value += cell_rows[point][k] * ((signs >> k & 1) != 0 ? -1 : 1);
        for (int k = 0; k < results; ++k) variances[k] += power(value * gains[point][k], 2);
      }
      for (int k = 0; k < results; ++k) largest[k] = std::max(largest[k], variances[k]);
    }
    for (int k = 0; k < results; ++k) largest[k] = square_root(largest[k]);
    return largest;
  }

 private:
  constexpr int finite() const { return count_ - 1; }
  constexpr int paired() const { return finite() / 2 * 2; }

  /// The polynomial whose roots are all the finite points but those from `first` up to `end`.
  constexpr Row without_roots(int first, int end) const {
    Row row{1};
    for (int root = 0; root < finite(); ++root) {
      for (int k = finite(); (root < first || root >= end) && k >= 0; --k)
        row[k] = (k > 0 ? row[k - 1] : 0) - values_[root] * row[k];
    }
    return row;
  }

  constexpr double divisor_of(int point) const {
    double divisor = 1;
    for (int other = 0; point < finite() && other < finite(); ++other)
      divisor *= other == point ? 1 : values_[point] - values_[other];
    return divisor;
  }

  constexpr int twos_of(int point) const {
    return std::countr_zero(static_cast<std::uint32_t>(static_cast<std::int32_t>(divisor_of(point))));
  }

  int count_;
  bool integers_;
  Row values_{};
};

/// How two matrices side by side take their inputs, or give their outputs.
enum class Joint : std::uint8_t { in_turn, alternately, shared };

constexpr Matrix joined(const Matrix& even, const Matrix& odd, Joint from, Joint to) {
  Matrix matrix{even.from + odd.from, to == Joint::shared ? even.to : even.to + odd.to};
  for (const int side : {0, 1}) {
    const auto place = [side](int index, Joint joint, int evens) {
      return joint == Joint::alternately ? 2 * index + side : index + (joint == Joint::in_turn ? side * evens : 0);
    };
    const Matrix& own = side == 0 ? even : odd;
    for (int i = 0; i < own.to; ++i) {
      for (int k = 0; k < own.from; ++k)
        matrix.rows[place(i, to, even.to)][place(k, from, even.from)] = own.rows[i][k];
    }
  }
  return matrix;
}

constexpr Factors joined(const Factors& even, const Factors& odd, Joint from, Joint to) {
  return {joined(even.first, odd.first, from, Joint::in_turn), joined(even.second, odd.second, Joint::in_turn, to)};
}

struct Transforms {
  Factors cells;
  Factors weights;
  Factors sums;
};

/// With a stride of 2, the even and the odd taps are two dense convolutions, whose results are added.
constexpr Transforms transforms(int results, int taps, int stride, bool integers) {
  if (stride == 2) {
    const Transforms even = transforms(results, (taps + 1) / 2, 1, integers);
    const Transforms odd = transforms(results, taps / 2, 1, integers);
    return {joined(even.cells, odd.cells, Joint::alternately, Joint::in_turn),
            joined(even.weights, odd.weights, Joint::alternately, Joint::in_turn),
            joined(even.sums, odd.sums, Joint::in_turn, Joint::shared)};
  }
  if (taps == 1) {
    const Factors same{identity(results), identity(results)};
    Factors repeated{{1, results}, identity(results)};
    for (Row& row : repeated.first.rows) row[0] = 1;
    return {same, repeated, same};
  }
  const Points points(results + taps - 1, integers);
  return {points.cells(), points.weights(taps), points.sums(results)};
}

constexpr Row magnifications(int results, int taps, int stride, int tap) {
  const int own_taps = (taps - tap % stride + stride - 1) / stride;
  if (own_taps > 1) return Points(results + own_taps - 1, false).magnifications(own_taps, tap / stride);
  Row ones{};
  std::fill_n(ones.begin(), results, 1);
  return ones;
}

}  // namespace tilewright::cpu::toom_cook
