// The rule by which one cell beats another, on vectors. Cells must meet it in row-major order.
#pragma once

#include <limits>
#include <type_traits>

#include "backends/cpu/max_pool/kernels.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class Stored>
using WideKey = std::conditional_t<std::is_integral_v<Stored>,
                                   std::conditional_t<(sizeof(Stored) < 4), std::int32_t, Stored>, Wide<Stored>>;

template <class Key>
using IndexOf = hwy::MakeSigned<Key>;

/// What padding holds. It never beats a cell, and the first cell inside gets the index if nothing does.
template <class Key>
inline constexpr Key kNoKey = std::is_floating_point_v<Key> ? -kInfinity<Key> : kLowest<Key>;

template <class Key, class Stored>
TILEWRIGHT_INLINE Vec<Key> load_keys(const Stored* from) {
  if constexpr (std::is_same_v<Key, Stored>) {
    return hn::LoadU(Tag<Key>(), from);
  } else if constexpr (std::is_integral_v<Stored>) {
    return hn::PromoteTo(Tag<Key>(), hn::LoadU(hn::Rebind<Stored, Tag<Key>>(), from));
  } else {
    return load(from);
  }
}

template <class Key, class Stored>
TILEWRIGHT_INLINE Key load_key(const Stored* from) {
  if constexpr (std::is_arithmetic_v<Stored>) {
    return *from;  // NOLINT(bugprone-signed-char-misuse): an int8 is a number here.
  } else {
    return hn::GetLane(load(from, Part{1}));
  }
}

template <class Key>
TILEWRIGHT_INLINE void store_keys(Vec<Key> keys, Key* to) {
  hn::StoreU(keys, Tag<Key>(), to);
}

template <class V>
TILEWRIGHT_INLINE V winner_of(V holder, V rival) {
  if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
    return hn::IfThenElse(hn::IsNaN(rival), rival, max_or_second(rival, holder));
  } else {
    return hn::Max(rival, holder);
  }
}

/// The winners so far.
template <class Key, bool indexed>
struct Best {
  using Index = IndexOf<Key>;

  Vec<Key> key;
  Vec<Index> index;

  TILEWRIGHT_INLINE void meet(Vec<Key> rival, Vec<Index> rival_index) {
    if constexpr (indexed) {
      auto wins = rival > key;
      if constexpr (std::is_floating_point_v<Key>) wins = hn::Or(wins, hn::IsNaN(rival));
      key = hn::IfThenElse(wins, rival, key);
      index = bits_as<Index>(hn::IfThenElse(wins, bits_as<Key>(rival_index), bits_as<Key>(index)));
    } else {
      key = winner_of(key, rival);
    }
  }

  static TILEWRIGHT_INLINE Best read(Winners from, int64_t at) {
    return {load_keys<Key>(reinterpret_cast<const Key*>(from.keys) + at),
            indexed ? load_keys<Index>(reinterpret_cast<const Index*>(from.indices) + at) : splat<Index>(0)};
  }

  TILEWRIGHT_INLINE void write(Winners to, int64_t at) const {
    store_keys(key, reinterpret_cast<Key*>(to.keys) + at);
    if constexpr (indexed) store_keys(index, reinterpret_cast<Index*>(to.indices) + at);
  }
};

/// Covers [0, count) with calls of body<vectors>(first). The last vector steps back, or overruns if it is the only
/// one.
template <class Key, class Body>
TILEWRIGHT_INLINE void for_each_bundle(int64_t count, Body body) {
  constexpr int64_t kStep = kLanes<Key>;
  int64_t first = 0;
  for (; first + 4 * kStep <= count; first += 4 * kStep) body.template operator()<4>(first);
  for (; first < count; first += kStep) {
    body.template operator()<1>(first + kStep <= count || first == 0 ? first : count - kStep);
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
