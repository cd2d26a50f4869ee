// The sums from which a group's statistics are made.
#pragma once

#include "backends/cpu/lines/cells.h"
#include "backends/cpu/norm/kernels.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <Centred centred>
TILEWRIGHT_INLINE auto deviation(const auto& cells) {
  if constexpr (centred == Centred::no) {
    return cells.x();
  } else {
    return hn::MulSub(cells.x(), cells.factor(Forward::kScale), cells.factor(Forward::kShift));
  }
}

template <class Stored, Centred centred>
struct Moments : LineFormula<Stored> {
  static constexpr std::size_t kFactors = centred == Centred::yes ? 2 : 0;
  static constexpr std::size_t kTotals = 2;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    const auto d = deviation<centred>(cells);
    totals[0] = totals[0] + d;
    totals[1] = hn::MulAdd(d, d, totals[1]);
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
