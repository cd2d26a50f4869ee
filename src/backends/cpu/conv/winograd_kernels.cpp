// Toom and Cook's method: the filter and the cells are evaluated as polynomials at a few points, and at infinity.
#include "backends/cpu/conv/winograd_kernels.h"

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

constexpr int kMost = WinogradKernels::kMostPoints;
using Row = std::array<double, kMost>;

struct Matrix {
  int from;
  int to;
  std::array<Row, kMost> rows;
};

/// Points near 1 in size, and as near to each other's reciprocals as short fractions get, keep the error lowest.
constexpr Row points_for(int taps) { return taps == 2 ? Row{0, 1, -1, 0.5} : Row{0, 0.625, -0.625, 1.5, -1.5}; }

constexpr int results_for(int taps) { return taps == 1 ? 1 : WinogradKernels::kMostResults; }
constexpr int finite_points(int taps) { return taps + results_for(taps) - 2; }

constexpr double power(double base, int exponent) { return exponent == 0 ? 1 : base * power(base, exponent - 1); }

/// Each row has the coefficients of the polynomial whose roots are all the other finite points.
constexpr Matrix cells_matrix(int taps) {
  const int finite = finite_points(taps);
  Matrix matrix{finite + 1, finite + 1, {}};
  for (int i = 0; i <= finite; ++i) {
    Row& row = matrix.rows[i];
    row[0] = 1;
    for (int other = 0; other < finite; ++other) {
      for (int k = finite; other != i && k >= 0; --k)
        row[k] = (k > 0 ? row[k - 1] : 0) - points_for(taps)[other] * row[k];
    }
  }
  return matrix;
}

constexpr Matrix weights_matrix(int taps) {
  const int finite = finite_points(taps);
  const Row points = points_for(taps);
  Matrix matrix{taps, finite + 1, {}};
  for (int i = 0; i < finite; ++i) {
    double divisor = 1;
    for (int other = 0; other < finite; ++other) divisor *= other == i ? 1 : points[i] - points[other];
    for (int k = 0; k < taps; ++k) matrix.rows[i][k] = power(points[i], k) / divisor;
  }
  matrix.rows[finite][taps - 1] = 1;
  return matrix;
}

constexpr Matrix results_matrix(int taps) {
  const int finite = finite_points(taps);
  Matrix matrix{finite + 1, results_for(taps), {}};
  for (int k = 0; k < matrix.to; ++k) {
    for (int i = 0; i < finite; ++i) matrix.rows[k][i] = power(points_for(taps)[i], k);
  }
  matrix.rows[matrix.to - 1][finite] = 1;
  return matrix;
}

/// The term that a row's sum starts from: one that needs no multiplication, if there is one.
constexpr int first_term(const Row& row) {
  int first = 0;
  for (int k = 0; k < kMost; ++k) {
    if (row[k] == 1 || row[first] == 0) first = k;
  }
  return first;
}

template <Matrix (*make)(int), int taps>
void apply(const TransformPass& given) {
  static constexpr Matrix kMatrix = make(taps);
  const TransformPass pass = given;
  for (int64_t line = 0; line < pass.lines; ++line) {
    for (int64_t at = 0; at < pass.bytes; at += kVectorBytes) {
      const std::byte* const in = unoptimised(pass.in + line * pass.in_steps.line + at);
      std::byte* const out = unoptimised(pass.out + line * pass.out_steps.line + at);
      std::array<Vec<float>, kMatrix.from> values;
      unrolled<kMatrix.from>([&](auto k) TILEWRIGHT_INLINE_LAMBDA {
        values[k] = bits_as<float>(load_bytes(in + k * pass.in_steps.point));
      });
      unrolled<kMatrix.to>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        constexpr int kRow = decltype(i)::value;
        constexpr int kFirst = first_term(kMatrix.rows[kRow]);
        constexpr auto kFirstFactor = static_cast<float>(kMatrix.rows[kRow][kFirst]);
        Vec<float> sum = kFirstFactor == 1 ? values[kFirst] : values[kFirst] * splat(kFirstFactor);
        unrolled<kMatrix.from>([&](auto k) TILEWRIGHT_INLINE_LAMBDA {
          constexpr auto kFactor = static_cast<float>(k == kFirst ? 0 : kMatrix.rows[kRow][decltype(k)::value]);
          if constexpr (kFactor == 1 || kFactor == -1) {
            sum = kFactor == 1 ? sum + values[k] : sum - values[k];
          } else if constexpr (kFactor != 0) {
            sum = hn::MulAdd(splat(kFactor), values[k], sum);
          }
        });
        store_bytes(sum, out + i * pass.out_steps.point);
      });
    }
  }
}

template <Matrix (*make)(int), int taps>
constexpr WinogradKernels::Transform kTransform{make(taps).from, make(taps).to, apply<make, taps>};

template <int taps>
constexpr WinogradKernels::Method kMethod{kTransform<cells_matrix, taps>, kTransform<weights_matrix, taps>,
                                          kTransform<results_matrix, taps>};

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const WinogradKernels& WinogradKernels::compiled() {
  static constexpr WinogradKernels kTable{{kMethod<1>, kMethod<2>, kMethod<3>}};
  return kTable;
}
template const WinogradKernels& WinogradKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
