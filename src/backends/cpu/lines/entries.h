// Loops over Arrays, a whole vector of entries at a time. The last vector's spare lanes hold anything.
#pragma once

#include "backends/cpu/lines/tile.h"
#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class T>
struct Entries {
  Arrays arrays;
  int64_t index;

  TILEWRIGHT_INLINE Vec<T> get(std::size_t array) const {
    return load(reinterpret_cast<const T*>(arrays[array]) + index);
  }
  TILEWRIGHT_INLINE void set(std::size_t array, Vec<T> value) const {
    store(value, reinterpret_cast<T*>(arrays[array]) + index);
  }
};

template <class T, class Body>
TILEWRIGHT_INLINE void for_each_entry(Arrays arrays, int64_t count, Body body) {
  for (int64_t index = 0; index < count; index += kLanes<T>) body(Entries<T>{arrays, index});
}

/// Whether test(entries), a mask, is true for any. It is called for them all.
template <class T, class Test>
TILEWRIGHT_INLINE bool any_entry(Arrays arrays, int64_t count, Test test) {
  auto any = hn::FirstN(Tag<T>(), 0);
  for_each_entry<T>(arrays, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
    auto mask = test(at);
    if (count - at.index < kLanes<T>)
      mask = hn::And(mask, hn::FirstN(Tag<T>(), static_cast<std::size_t>(count - at.index)));
    any = hn::Or(any, mask);
  });
  return !hn::AllFalse(Tag<T>(), any);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
