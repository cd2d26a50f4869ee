#include "backends/cpu/lines/fused_columns.h"
#include "backends/cpu/lines/fused_rows.h"
#include "backends/cpu/norm/moments.h"
#include "backends/cpu/norm/statistics.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// An ordinary line is near zero, and its squares are well within the type's range, so its statistics take a few
/// instructions. Any other is measured again from the cache, by the steps that Measurer takes for a batch.
template <class Stored, bool takes_mean>
struct WholeNorm : LineFormula<Stored>, Fusable {
  using T = Wide<Stored>;
  using V = Vec<T>;
  using Statistics = GroupStatistics<T>;
  static constexpr std::size_t kFactors = Forward::kFactors;
  static constexpr bool kPerCell = true;
  static constexpr bool kConcludesSlowly = true;
  static constexpr std::size_t kTotals = takes_mean ? 2 : 1;

  V per_cell;
  V eps;
  bool reports;

  TILEWRIGHT_INLINE explicit WholeNorm(const LineTile& tile)
      : per_cell(splat(1 / static_cast<T>(tile.length))),
        eps(splat(static_cast<T>(tile.factors.constant))),
        reports(tile.factors.per_line.data != nullptr) {}

  static TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) {
    if constexpr (takes_mean) totals[0] = totals[0] + cells.x();
    totals[kTotals - 1] = hn::MulAdd(cells.x(), cells.x(), totals[kTotals - 1]);
  }

  TILEWRIGHT_INLINE std::array<V, kFactors> conclude(V /*maximum*/, const std::array<V, kTotals>& totals,
                                                     const auto& lines) const {
    const V sum = takes_mean ? totals[0] : splat<T>(0);
    const V mean = takes_mean ? sum * per_cell : sum;
    const V variance = hn::MulSub(totals[kTotals - 1], per_cell, mean * mean);
    const V rstd = splat<T>(1) / hn::Sqrt(variance + eps);
    // These fail for NaN, and for an infinite variance or eps.
    const auto ordinary = hn::And(variance >= hn::MulAdd(mean * mean, splat<T>(0.25), splat(Statistics::kTiny)),
                                  variance + eps < splat(kInfinity<T>));
    std::array<V, Forward::kArrays> found{splat<T>(1), splat<T>(0), rstd, hn::Neg(mean) * rstd, mean, rstd};
    const auto in_use = hn::FirstN(Tag<T>(), static_cast<std::size_t>(lines.count()));
    if (!hn::AllFalse(Tag<T>(), hn::AndNot(ordinary, in_use))) [[unlikely]] {
      const std::array<V, Forward::kArrays> again = measure_again(lines, sum, totals[kTotals - 1]);
      unrolled<Forward::kArrays>(
          [&](auto i) TILEWRIGHT_INLINE_LAMBDA { found[i] = hn::IfThenElse(ordinary, found[i], again[i]); });
    }
    if (reports) {
      lines.report(Forward::kMean, found[Forward::kMean]);
      lines.report(Forward::kRstd, found[Forward::kRstd]);
    }
    return {found[0], found[1], found[2], found[3]};
  }

  static TILEWRIGHT_INLINE V map(const auto& cells) {
    const V normalised =
        hn::MulAdd(deviation<Centred::yes>(cells), cells.factor(Forward::kGain), cells.factor(Forward::kOffset));
    if constexpr (takes_mean) return hn::MulAdd(normalised, cells.cell_factor(0), cells.cell_factor(1));
    return normalised * cells.cell_factor(0);
  }

  template <class Lines>
  [[gnu::noinline]] static std::array<V, Forward::kArrays> measure_again(Lines lines, V sum, V squares) {
    std::array<V, Forward::kArrays> found{splat<T>(1), splat<T>(0), sum, squares, sum, sum};
    const Arrays arrays{reinterpret_cast<std::byte*>(found.data()), kVectorBytes};
    const int64_t size = lines.tile.length;
    const double given_eps = lines.tile.factors.constant;
    for (int refinements = 0;
         refinements < Forward::kMostRefinements && Statistics::refine(arrays, lines.count(), size, given_eps);
         ++refinements) {
      const auto totals =
          lines.sum(Moments<Stored, Centred::yes>(), {found[Forward::kScale], found[Forward::kShift]});
      if constexpr (takes_mean) found[Forward::kSum] = totals[0];
      found[Forward::kSquares] = totals[1];
    }
    Statistics::conclude(arrays, lines.count(), size, given_eps);
    return found;
  }
};

template <class F>
Mapper loops_of(LinesAs as) {
  return as == LinesAs::rows ? FusedRows<F>::map : FusedColumns<F>::map;
}

Mapper find_fused(DType dtype, LinesAs as, bool takes_mean) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    return takes_mean ? loops_of<WholeNorm<Stored, true>>(as) : loops_of<WholeNorm<Stored, false>>(as);
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const FusedNormKernels& FusedNormKernels::compiled() {
  static constexpr FusedNormKernels kTable{find_fused};
  return kTable;
}
template const FusedNormKernels& FusedNormKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
