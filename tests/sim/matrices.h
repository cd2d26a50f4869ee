#pragma once

#include "sim/harness.h"

namespace tilewright::testing {
inline namespace TILEWRIGHT_DIALECT {

inline const sim::Options kOnCube{.cores = KERNEL_TYPE_AIC_ONLY};

inline int up(int value, int unit) { return (value + unit - 1) / unit * unit; }

/// C = A B, with A of m rows and B of k, both row-major.
struct Matrices {
  explicit Matrices(Random& random)
      : m(static_cast<int>(random.between(1, 20)) * 2),
        n(static_cast<int>(random.between(1, 40))),
        k(static_cast<int>(random.between(1, 70))),
        a(random_numbers(random, m * k, -4, 4)),
        b(random_numbers(random, k * n, -4, 4)) {}

  Numbers product() const {
    Numbers c(m * n);
    for (int i = 0; i < m * n * k; ++i) c[i / k] += a[i / k / n * k + i % k] * b[i % k * n + i / k % n];
    return c;
  }

  int m;
  int n;
  int k;
  Numbers a;
  Numbers b;
};

/// Into L1 as NZ, with room for that many rows and columns, of which only its own are written.
template <class T>
LocalTensor<T> in_fractals(const Global<T>& matrix, int rows, int columns, int all_rows, int all_columns) {
  const LocalTensor<T> l1 = blank<T, TPosition::A1>(all_rows * all_columns);
  DataCopy(l1, matrix[0], Nd2NzParams{1, rows, columns, 0, columns, all_rows, 1, 0});
  hand_over<HardEvent::MTE2_MTE1>();
  return l1;
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace tilewright::testing
