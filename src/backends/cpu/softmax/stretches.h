// Lines too long to fuse are measured in stretches, each against its own maximum, and the stretches are merged in
// their order.
#pragma once

#include "backends/cpu/lines/entries.h"
#include "backends/cpu/softmax/formulas.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class Loops, class T>
void measure_stretch(const LineTile& tile, Arrays totals) {
  Loops::measure(tile, totals);
  for_each_entry<T>(totals, tile.count, [](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
    at.set(SoftmaxArrays::kBase, at.get(SoftmaxArrays::kMaximum));
  });
}

/// Rescaling the sum to every new maximum would build up error along a rising line. So its base moves only by a
/// long step, after which the earlier terms count for little.
template <class T>
void merge_stretch(Arrays totals, Arrays errors, Arrays partial, int64_t count) {
  using A = SoftmaxArrays;
  // e^-8 is 3e-4, so of a billion terms only those of the last three steps reach a float's last bit.
  constexpr T kLeastStep = 8;
  for_each_vector<T>(count, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    const auto entry = [&](Arrays arrays, std::size_t array)
                           TILEWRIGHT_INLINE_LAMBDA { return reinterpret_cast<T*>(arrays[array]) + index; };
    const auto maximum = load(entry(partial, A::kMaximum), extent);
    auto base = load(entry(totals, A::kBase), extent);
    CompensatedSum<T> sum{load(entry(totals, A::kSum), extent), load(entry(errors, A::kSum), extent)};
    if (const auto moves = maximum - base > splat(kLeastStep); !hn::AllFalse(Tag<T>(), moves)) {
      const auto scale = exp_without_overflow(hn::IfThenElseZero(moves, base - maximum));
      sum = {sum.rounded * scale, sum.error * scale};
      base = hn::IfThenElse(moves, maximum, base);
      store(base, entry(totals, A::kBase), extent);
    }
    sum.add(load(entry(partial, A::kSum), extent) * exp_without_overflow(maximum - base));
    sum.settle();
    store(sum.rounded, entry(totals, A::kSum), extent);
    store(sum.error, entry(errors, A::kSum), extent);
    store(max_or_second(maximum, load(entry(totals, A::kMaximum), extent)), entry(totals, A::kMaximum), extent);
  });
}

template <class F>
void conclude_stretches(Arrays arrays, int64_t count, double if_masked) {
  using A = SoftmaxArrays;
  const F formula(LineTile{.factors = {if_masked}});
  for_each_entry<typename F::T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
    at.set(A::kSum, formula.factor(at.get(A::kSum) * exp_without_overflow(at.get(A::kBase) - at.get(A::kMaximum))));
  });
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
