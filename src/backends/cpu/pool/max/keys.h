// The rule by which one cell beats another, on vectors. Cells must meet it in row-major order.
#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/pool/max/kernels.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class Stored>
using WideKey = std::conditional_t<std::is_integral_v<Stored>,
                                   std::conditional_t<(sizeof(Stored) < 4), std::int32_t, Stored>, Wide<Stored>>;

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

/// The winners so far. Unless it `minds_nan`, it is right only for numbers, and up to three times as fast.
template <class KeyType, bool indexed, bool minds_nan>
struct Best {
  using Key = KeyType;
  using Index = hwy::MakeSigned<Key>;
  static constexpr bool kIndexed = indexed;
  static constexpr bool kMindsNan = minds_nan;
  static constexpr bool kNeedsWatch = std::is_floating_point_v<Key> && !minds_nan;

  Vec<Key> key;
  Vec<Index> index;

  TILEWRIGHT_INLINE void meet(Vec<Key> rival, Vec<Index> rival_index) {
    auto wins = rival > key;
    if constexpr (minds_nan) {
      wins = hn::Or(wins, hn::IsNaN(rival));
      key = hn::IfThenElse(wins, rival, key);
    } else {
      key = max_or_second(rival, key);
    }
    if constexpr (indexed)
      index = bits_as<Index>(hn::IfThenElse(wins, bits_as<Key>(rival_index), bits_as<Key>(index)));
  }

  static TILEWRIGHT_INLINE Best read(Winners from, int64_t at) {
    return {load_keys<Key>(reinterpret_cast<const Key*>(from.keys) + at),
            indexed ? load_keys<Index>(reinterpret_cast<const Index*>(from.indices) + at) : splat<Index>(0)};
  }

  TILEWRIGHT_INLINE void write(Winners to, int64_t at) const {
    store_bytes(key, to.keys + at * kSize<Key>);
    if constexpr (indexed) store_bytes(index, to.indices + at * kSize<Key>);
  }

  static TILEWRIGHT_INLINE Winners advanced(Winners winners, int64_t count) {
    return {winners.keys + count * kSize<Key>, winners.indices + (indexed ? count * kSize<Key> : 0)};
  }
};

/// Notices a NaN among the keys, if the rule needs that.
template <class Rule>
class NanWatch {
 public:
  using Key = typename Rule::Key;

  TILEWRIGHT_INLINE void see(Vec<Key> a, Vec<Key> b) {
    if constexpr (Rule::kNeedsWatch) seen_ = hn::Or(seen_, either_is_nan(a, b));
  }
  TILEWRIGHT_INLINE void see(Vec<Key> keys) {
    // A true lane is itself a NaN.
    if constexpr (Rule::kNeedsWatch && kIsa == InstructionSet::avx2) {
      seen_ = either_is_nan(hn::VecFromMask(Tag<Key>(), seen_), keys);
    } else {
      see(keys, keys);
    }
  }
  TILEWRIGHT_INLINE bool saw_nan() const { return Rule::kNeedsWatch && !hn::AllFalse(Tag<Key>(), seen_); }

 private:
  hn::Mask<Tag<Key>> seen_ = hn::FirstN(Tag<Key>(), 0);
};

template <class Index>
TILEWRIGHT_INLINE Vec<Index> multiples_of(int64_t step) {
  std::array<Index, kLanes<Index>> lanes;
  for (int64_t lane = 0; lane < kLanes<Index>; ++lane) lanes[lane] = static_cast<Index>(lane * step);
  return load_keys<Index>(lanes.data());
}

/// Several vectors are pooled together, to share a loop's overhead and to hide its latency.
inline constexpr int kBundle = 4;

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
