// What a formula sees of a tile. A formula is a class that derives from LineFormula, and has either
//
//   void add(Totals& totals, const auto& cells) const;   for reduce_loops.h, or
//   V map(const auto& cells) const;                      for map_loops.h.
//
// A formula that has both can also be fused: see fused.h.
#pragma once

#include <utility>

#include "backends/cpu/lines/tile.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// The defaults, which a formula hides as needed.
template <class Element, class Result = Element>
struct LineFormula {
  using Stored = Element;
  using Out = Result;
  using T = Wide<Stored>;
  using V = Vec<T>;

  static constexpr std::size_t kInputs = 1;
  static constexpr std::size_t kFactors = 0;  ///< Per line.
  static constexpr bool kPerCell = false;  ///< Whether it uses Factors::per_cell. Columns have those only if fused.
  static constexpr std::size_t kTotals = 1;
  static constexpr Combine kCombine = Combine::add;
  /// A few instructions, so that loops must be unrolled to keep up with memory.
  static constexpr bool kLight = true;

  LineFormula() = default;
  explicit LineFormula(const LineTile& /*tile*/) {}
};

/// A whole vector that ends a run, of which only the `fresh` lanes have not been seen yet.
template <class T>
struct LastLanes : Whole {
  hn::Mask<Tag<T>> fresh;
};

template <class T, class V>
TILEWRIGHT_INLINE V within(LastLanes<T> extent, V value, V otherwise) {
  return hn::IfThenElse(extent.fresh, value, otherwise);
}

/// Where the last vector of a run starts.
template <class T>
TILEWRIGHT_INLINE int64_t last_vector(int64_t count) {
  return count > kLanes<T> ? count - kLanes<T> : 0;
}

/// For a run that is not made of whole vectors.
template <class T>
TILEWRIGHT_INLINE LastLanes<T> last_lanes(int64_t count) {
  const auto first = [](int64_t lanes) { return hn::FirstN(Tag<T>(), static_cast<std::size_t>(lanes)); };
  return {{}, count < kLanes<T> ? first(count) : hn::Not(first(kLanes<T> - count % kLanes<T>))};
}

/// Where the per-cell factors of a tile's lines start, one line after another.
class CellOffsets {
 public:
  TILEWRIGHT_INLINE explicit CellOffsets(const LineTile& tile)
      : next_(tile.first_line % tile.factors.period * tile.line_cells + tile.first_cell),
        step_(tile.line_cells),
        period_(tile.factors.period * step_) {}

  TILEWRIGHT_INLINE int64_t next() {
    const int64_t offset = next_;
    next_ += next_ + step_ < period_ ? step_ : step_ - period_;
    return offset;
  }

 private:
  int64_t next_;
  int64_t step_;
  int64_t period_;
};

/// Where a loop has its lines' factors: in Factors::per_line, or in registers, from which it hands them to at().
enum class FactorsIn : bool { arrays, registers };

/// Adjacent elements of a tile: a row is one line, and a row of columns has one cell of each.
template <class F, LinesAs as, FactorsIn source = FactorsIn::arrays>
class Run {
 public:
  using T = typename F::T;
  using V = typename F::V;
  using Stored = typename F::Stored;

  TILEWRIGHT_INLINE Run(const LineTile& tile, int64_t run, [[maybe_unused]] int64_t cell = 0)
      : per_line_(tile.factors.per_line) {
    unrolled<F::kInputs>([&](auto input) TILEWRIGHT_INLINE_LAMBDA {
      inputs_[input] = reinterpret_cast<const Stored*>(tile.data[kIn + input] + run * tile.pitch[kIn + input]);
      ahead_[input] = tile.ahead[kIn + input];
    });
    if constexpr (kSplats) {
      unrolled<F::kFactors>([&](auto factor) TILEWRIGHT_INLINE_LAMBDA {
        factors_[factor] = splat(reinterpret_cast<const T*>(per_line_[factor])[run]);
      });
    }
    if constexpr (F::kPerCell) {
      unrolled<2>([&](auto which) TILEWRIGHT_INLINE_LAMBDA {
        per_cell_[which] = reinterpret_cast<const T*>(tile.factors.per_cell[which]) + cell;
      });
      if (tile.factors.cell_sums.data != nullptr) cell_sums_ = tile.factors.cell_sums.from_byte(cell * kSize<T>);
    }
  }

  using Held = std::array<V, F::kFactors>;

  /// One vector of it.
  template <class Extent>
  struct Cells {
    const Run& run;
    int64_t index;
    Extent extent;
    Held factors;  ///< The compiler drops those that the formula does not use.

    TILEWRIGHT_INLINE V x() const { return load(run.inputs_[0] + index, extent); }
    TILEWRIGHT_INLINE V grad() const { return load(run.inputs_[1] + index, extent); }
    TILEWRIGHT_INLINE V factor(std::size_t which) const { return factors[which]; }
    TILEWRIGHT_INLINE V cell_factor(std::size_t which) const {
      if constexpr (as == LinesAs::rows) {
        return load(run.per_cell_[which] + index, extent);
      } else {
        return splat(*run.per_cell_[which]);
      }
    }
    TILEWRIGHT_INLINE void add_to_cell_sum(std::size_t which, V term) const {
      T* const sums = reinterpret_cast<T*>(run.cell_sums_[which]) + index;
      store(load(sums) + within(extent, term, splat<T>(0)), sums);
    }
  };

  TILEWRIGHT_INLINE Held factors_at(int64_t index) const {
    Held held;
    unrolled<F::kFactors>([&](auto factor) TILEWRIGHT_INLINE_LAMBDA {
      if constexpr (as == LinesAs::rows) {
        held[factor] = factors_[factor];
      } else {
        held[factor] = load(reinterpret_cast<const T*>(per_line_[factor]) + index);
      }
    });
    return held;
  }

  template <class Extent>
  TILEWRIGHT_INLINE Cells<Extent> at(int64_t index, Extent extent, const Held& factors) const {
    return {*this, index, extent, factors};
  }
  template <class Extent = Whole>
  TILEWRIGHT_INLINE Cells<Extent> at(int64_t index, Extent extent = {}) const {
    // If the factors pass through a reference, GCC keeps them on the stack and stores them again for each vector.
    return {*this, index, extent, factors_at(index)};
  }

  /// One of several vectors in a row, of which there is an even number. A row does not care about its lanes' order.
  template <std::size_t place>
  TILEWRIGHT_INLINE auto of_several(int64_t first) const {
    const int64_t index = first + static_cast<int64_t>(place) * kLanes<T>;
    if constexpr (!kEvenOdd) {
      return at(index);
    } else if constexpr (place % 2 == 0) {
      return at(index, EvenLanes{{}, nullptr});
    } else {
      return at(index, OddLanes{{}, nullptr});
    }
  }

  template <int64_t vectors>
  TILEWRIGHT_INLINE void prefetch_for(int64_t index) const {
    unrolled<F::kInputs>([&](auto input) TILEWRIGHT_INLINE_LAMBDA {
      for (int64_t byte = 0; byte < vectors * kStoredBytes<Stored>; byte += kLineBytes) {
        prefetch(inputs_[input] + index, ahead_[input] + byte);
      }
    });
  }

  /// Prefetches the cache line that lies `bytes` beyond an element, in each input.
  TILEWRIGHT_INLINE void prefetch_beyond(int64_t index, int64_t bytes) const {
    unrolled<F::kInputs>([&](auto input) TILEWRIGHT_INLINE_LAMBDA { prefetch(inputs_[input] + index, bytes); });
  }

  TILEWRIGHT_INLINE void advance(const Offsets& pitch) {
    unrolled<F::kInputs>([&](auto input) TILEWRIGHT_INLINE_LAMBDA {
      inputs_[input] =
          reinterpret_cast<const Stored*>(reinterpret_cast<const std::byte*>(inputs_[input]) + pitch[kIn + input]);
    });
  }

  static constexpr bool kEvenOdd = std::is_same_v<typename F::Out, BF16> && as == LinesAs::rows && !F::kPerCell;

 private:
  static constexpr bool kSplats = as == LinesAs::rows && source == FactorsIn::arrays;

  std::array<const Stored*, F::kInputs> inputs_;
  std::array<int64_t, F::kInputs> ahead_;
  std::array<V, kSplats ? F::kFactors : 0> factors_;
  Arrays per_line_;
  std::array<const T*, 2> per_cell_{};
  Arrays cell_sums_;
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
