#include "backends/cpu/reduce/kernels.h"

#include "backends/cpu/lines/entries.h"
#include "backends/cpu/lines/reduce_loops.h"
#include "backends/cpu/simd/power.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// A tensor has at most 2^60 elements. Terms that underflow when shrunk are far below an ulp of those that
/// overflowed.
template <class T>
constexpr T kShrink = 0x1p-64;

template <class Stored, Term term>
struct Terms : LineFormula<Stored> {
  using T = Wide<Stored>;
  using V = Vec<T>;
  static constexpr std::size_t kFactors = term == Term::tie ? 1 : 0;
  static constexpr Combine kCombine = term == Term::largest    ? Combine::largest
                                      : term == Term::smallest ? Combine::smallest
                                      : term == Term::maximum  ? Combine::maximum
                                      : term == Term::minimum  ? Combine::minimum
                                                               : Combine::add;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE void add(std::array<V, 1>& totals, const auto& cells) const {
    const V x = cells.x();
    V& total = totals[0];
    if constexpr (term == Term::value) {
      total = total + x;
    } else if constexpr (term == Term::shrunk_value) {
      total = hn::MulAdd(x, splat(kShrink<T>), total);
    } else if constexpr (term == Term::square) {
      total = hn::MulAdd(x, x, total);
    } else if constexpr (term == Term::cube) {
      total = hn::MulAdd(x * x, hn::Abs(x), total);
    } else if constexpr (term == Term::nonzero) {
      total = total + hn::IfThenZeroElse(x == splat<T>(0), splat<T>(1));
    } else if constexpr (term == Term::tie) {
      total = total + hn::IfThenElseZero(hn::Abs(x) == hn::Abs(cells.factor(0)), splat<T>(1));
    } else if constexpr (term == Term::maximum || term == Term::minimum) {
      total = combined<kCombine>(total, x);
    } else {
      total = combined<kCombine>(total, hn::Abs(x));
    }
  }
};

template <class Stored, bool scaled>
struct SimplePowers : LineFormula<Stored> {
  static constexpr std::size_t kFactors = scaled ? 1 : 0;
  static constexpr bool kLight = false;
  SimplePower<Wide<Stored>> power;

  TILEWRIGHT_INLINE explicit SimplePowers(const LineTile& tile) : power(tile.factors.constant) {}
  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    auto magnitude = hn::Abs(cells.x());
    if constexpr (scaled) magnitude = magnitude / cells.factor(0);
    totals[0] = totals[0] + power(magnitude);
  }
};

template <class Stored>
struct Powers : LineFormula<Stored> {
  static constexpr std::size_t kFactors = 1;
  static constexpr bool kLight = false;
  Power<Wide<Stored>> power;

  TILEWRIGHT_INLINE explicit Powers(const LineTile& tile) : power(tile.factors.constant) {}
  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    totals[0] = totals[0] + power(hn::Abs(cells.x()), cells.factor(0));
  }
};

Reducer find_reducer(Term term, DType dtype, LinesAs as) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    switch (term) {
      case Term::value: return reducer_of<Terms<Stored, Term::value>>(as);
      case Term::shrunk_value: return reducer_of<Terms<Stored, Term::shrunk_value>>(as);
      case Term::magnitude: return reducer_of<Terms<Stored, Term::magnitude>>(as);
      case Term::square: return reducer_of<Terms<Stored, Term::square>>(as);
      case Term::cube: return reducer_of<Terms<Stored, Term::cube>>(as);
      case Term::nonzero: return reducer_of<Terms<Stored, Term::nonzero>>(as);
      case Term::largest: return reducer_of<Terms<Stored, Term::largest>>(as);
      case Term::smallest: return reducer_of<Terms<Stored, Term::smallest>>(as);
      case Term::maximum: return reducer_of<Terms<Stored, Term::maximum>>(as);
      case Term::minimum: return reducer_of<Terms<Stored, Term::minimum>>(as);
      case Term::tie: return reducer_of<Terms<Stored, Term::tie>>(as);
      case Term::simple_power: return reducer_of<SimplePowers<Stored, false>>(as);
      case Term::scaled_simple_power: return reducer_of<SimplePowers<Stored, true>>(as);
      default: return reducer_of<Powers<Stored>>(as);
    }
  });
}

template <class T>
struct Roots {
  using V = Vec<T>;
  using K = RootKernels;

  static TILEWRIGHT_INLINE auto doubtful(V sum, double least) {
    return hn::Or(sum < splat(static_cast<T>(least)), sum == splat(kInfinity<T>));
  }

  static bool any_doubtful(Arrays arrays, int64_t count, double least) {
    return any_entry<T>(arrays, count,
                        [&](auto at) TILEWRIGHT_INLINE_LAMBDA { return doubtful(at.get(K::kSums), least); });
  }

  static bool any_to_scale(Arrays arrays, int64_t count, double least) {
    return any_entry<T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
      return hn::And(doubtful(at.get(K::kSums), least), is_regular(at.get(K::kExtremes)));
    });
  }

  static void choose(Arrays arrays, int64_t count, double least) {
    for_each_entry<T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
      const V sum = at.get(K::kSums);
      const V extreme = at.get(K::kExtremes);
      const V scaled = hn::IfThenElse(is_regular(extreme), at.get(K::kScaledSums), splat<T>(1));
      at.set(K::kSums, hn::IfThenElse(doubtful(sum, least), scaled, sum));
      at.set(K::kExtremes, hn::IfThenElse(doubtful(sum, least), extreme, splat<T>(1)));
    });
  }

  static void root(Arrays arrays, int64_t count, double p, bool scaled, double floor) {
    const auto each = [&](auto root_of) TILEWRIGHT_INLINE_LAMBDA {
      for_each_entry<T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
        const V norm = root_of(at.get(K::kSums));
        at.set(K::kSums, max_or_second(splat(static_cast<T>(floor)), scaled ? norm * at.get(K::kExtremes) : norm));
      });
    };
    if (p == 1) return each([](V sum) TILEWRIGHT_INLINE_LAMBDA { return sum; });
    if (p == 2) return each([](V sum) TILEWRIGHT_INLINE_LAMBDA { return hn::Sqrt(sum); });
    const Power<T> power(1.0L / p);
    each([&](V sum) TILEWRIGHT_INLINE_LAMBDA { return power(sum, splat<T>(1)); });
  }

  static void weigh(Arrays arrays, int64_t count, double p) {
    const Power<T> power(1.0L / p - 1);
    const V largest = splat(std::numeric_limits<T>::max());
    for_each_entry<T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
      const V grad = at.get(K::kSums);
      const V weighed = power(at.get(K::kScaledSums), splat<T>(1), grad);
      // An overflow would turn the gradient of a zero into NaN. It takes 0 < p < 1 and so a 16-bit result, in which
      // the largest number still rounds to infinity.
      const V finite = hn::IfThenElse(hn::Abs(weighed) > largest, hn::CopySignToAbs(largest, grad), weighed);
      at.set(K::kScaledSums,
             hn::IfThenElse(hn::And(is_regular(at.get(K::kExtremes)), is_finite(grad)), finite, grad));
    });
  }

  static TILEWRIGHT_INLINE auto is_finite(V x) { return hn::Abs(x) < splat(kInfinity<T>); }

  static bool any_not_finite(Arrays arrays, int64_t count) {
    return any_entry<T>(arrays, count,
                        [](auto at) TILEWRIGHT_INLINE_LAMBDA { return hn::Not(is_finite(at.get(K::kSums))); });
  }

  static void divide(Arrays arrays, int64_t count, int64_t divisor) {
    for_each_entry<T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
      at.set(K::kSums, at.get(K::kSums) / splat(static_cast<T>(divisor)));
    });
  }

  static void restore(Arrays arrays, int64_t count, int64_t divisor) {
    // The mean of finite numbers is finite, however its sum was rounded.
    const V most = splat(divisor > 1 ? std::numeric_limits<T>::max() : kInfinity<T>);
    for_each_entry<T>(arrays, count, [&](auto at) TILEWRIGHT_INLINE_LAMBDA {
      const V sum = at.get(K::kSums);
      const V scaled = at.get(K::kScaledSums);
      const V restored = scaled / splat(static_cast<T>(divisor)) * splat(1 / kShrink<T>);
      const auto too_large = hn::And(is_finite(scaled), hn::Abs(restored) > most);
      at.set(K::kSums, hn::IfThenElse(is_finite(sum), sum,
                                      hn::IfThenElse(too_large, hn::CopySignToAbs(most, scaled), restored)));
    });
  }

  static constexpr RootKernels kTable{any_doubtful, any_to_scale,   choose, root,
                                      weigh,        any_not_finite, divide, restore};
};

RootKernels find_roots(DType sums) { return sums == DType::f64 ? Roots<double>::kTable : Roots<float>::kTable; }

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ReduceKernels& ReduceKernels::compiled() {
  static constexpr ReduceKernels kTable{find_reducer, find_roots};
  return kTable;
}
template const ReduceKernels& ReduceKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
