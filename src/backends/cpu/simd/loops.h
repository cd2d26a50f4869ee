// A loop's body is written once, as a generic lambda that takes an extent and hands it to load and store. These
// functions unroll it and give it the tail.
#pragma once

#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Whether a loop keeps elements in their lanes' order, or takes bf16 as EvenLanes and OddLanes.
enum class LaneOrder : bool { natural, even_odd };

// A group is the one or two vectors of a loop's step. each(body) calls body(slot, index, extent) for them, where
// slot is 0 or 1, and selects an accumulator.

template <class T, LaneOrder order>
struct TwoVectors {
  int64_t index;

  template <class Body>
  TILEWRIGHT_INLINE void each(Body body) const {
    if constexpr (order == LaneOrder::even_odd) {
      Vec<float> pending = splat(0.0F);
      body(0, index, EvenLanes{{}, &pending});
      body(1, index + kLanes<T>, OddLanes{{}, &pending});
    } else {
      body(0, index, Whole{});
      body(1, index + kLanes<T>, Whole{});
    }
  }
};

template <class Extent>
struct OneVector {
  int64_t index;
  Extent extent;

  template <class Body>
  TILEWRIGHT_INLINE void each(Body body) const {
    body(0, index, extent);
  }
};

/// Calls body(group) on what is left of [index, count) after its pairs of vectors.
template <class T, class Body>
TILEWRIGHT_INLINE void for_each_leftover(int64_t index, int64_t count, Body body) {
  if (index + kLanes<T> <= count) {
    body(OneVector<Whole>{index, {}});
    index += kLanes<T>;
  }
  if (index < count) body(OneVector<Part>{index, {count - index}});
}

/// Calls body(group) until [0, count) is covered with vectors of T.
template <class T, LaneOrder order = LaneOrder::natural, class Body>
TILEWRIGHT_INLINE void for_each_group(int64_t count, Body body) {
  int64_t index = 0;
  for (; index + 2 * kLanes<T> <= count; index += 2 * kLanes<T>) body(TwoVectors<T, order>{index});
  for_each_leftover<T>(index, count, body);
}

/// Calls body(index, extent) for each vector of T in [0, count).
template <class T, LaneOrder order = LaneOrder::natural, class Body>
TILEWRIGHT_INLINE void for_each_vector(int64_t count, Body body) {
  for_each_group<T, order>(count, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
    group.each([&](int /*slot*/, int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA { body(index, extent); });
  });
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
