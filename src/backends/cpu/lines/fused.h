// A fused kernel reduces whole lines and maps them in one call, while they are in the nearest cache. Its formula
// has add() and map(), as cells.h describes, and between the two
//
//   std::array<V, kFactors> conclude(V maximum, const Totals& totals, const auto& lines) const;
//
// which turns the totals into factors. A lane holds the numbers of one line, and the lanes of a row are all alike.
// `lines` has these members, for the rare line that needs them:
//
//   tile                     the tile that they lie in;
//   count()                  the lanes that hold a line;
//   sum(formula, factors)    the totals of another formula;
//   report(array, value)     stores a number per line in Factors::per_line.
//
// The loops are in fused_rows.h, fused_columns.h and lane_groups.h, and the tilings in fusion.h.
#pragma once

#include "backends/cpu/lines/cells.h"
#include "backends/cpu/lines/combine.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// The defaults, which a fused formula hides as needed.
struct Fusable {
  /// Whether add() needs the line's maximum, as its first factor. The search starts at the lowest finite number,
  /// and passes over NaN.
  static constexpr bool kNeedsMaximum = false;
  /// Whether the one total is the sum of term(cells), and a result is its term times the last factor. The terms
  /// are then kept between the two passes, for which the job must set LineJob::keeps_terms.
  static constexpr bool kScalesTerms = false;
  /// Whether conclude() is a long chain of dependent instructions. A row is then written one turn later, so that
  /// the chain overlaps with another row's work.
  static constexpr bool kConcludesSlowly = false;
};

/// bf16 is quickest as even and odd lanes, unless factors per cell need the lanes in their order.
template <class F>
inline constexpr LaneOrder kFusedOrder =
    std::is_same_v<typename F::Out, BF16> && !F::kPerCell ? LaneOrder::even_odd : LaneOrder::natural;

/// Covers the latency of memory at the speed of one core.
inline constexpr int64_t kRowBytesAhead = 1024;

template <std::size_t count, class V>
TILEWRIGHT_INLINE std::array<V, count> repeated(V value) {
  std::array<V, count> all;
  unrolled<count>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { all[i] = value; });
  return all;
}

template <class F>
TILEWRIGHT_INLINE typename F::Out* output_run(const LineTile& tile, int64_t run) {
  return reinterpret_cast<typename F::Out*>(tile.data[kOut] + run * tile.pitch[kOut]);
}

/// Prefetches the inputs of the next tile, at the place of an element of this one.
template <class F>
TILEWRIGHT_INLINE void prefetch_next_tile(const LineTile& tile, int64_t run, int64_t index) {
  unrolled<F::kInputs>([&](auto input) TILEWRIGHT_INLINE_LAMBDA {
    prefetch(tile.next[kIn + input], run * tile.pitch[kIn + input] + index * kSize<typename F::Stored>);
  });
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
