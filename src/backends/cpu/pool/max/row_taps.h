// A kind of windows loads the taps of `n` vectors of them. It calls visit(tap, is_first, keys) for each tap in
// turn, where keys(i) gives vector i's, and shows the watch every cell.
#pragma once

#include "backends/cpu/pool/max/keys.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Stride 1.
template <class Source>
struct AdjacentWindows {
  using Key = WideKey<Source>;
  static constexpr int kVectors = kBundle;
  static constexpr int64_t stride = 1;
  int64_t kernel;
  int64_t dilation;

  template <int n>
  TILEWRIGHT_INLINE void each(const Source* start, auto& watch, auto visit) const {
    const auto keys_at = [](const Source* from) TILEWRIGHT_INLINE_LAMBDA {
      return [from](int i) TILEWRIGHT_INLINE_LAMBDA { return load_keys<Key>(from + i * kLanes<Key>); };
    };
    visit(0, std::true_type(), keys_at(start));
    for (int64_t tap = 1; tap < kernel; ++tap) visit(tap, std::false_type(), keys_at(start + tap * dilation));
    if (dilation > kLanes<Key>) {
      for (int64_t tap = 0; tap < kernel; ++tap) {
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { watch.see(keys_at(start + tap * dilation)(i)); });
      }
      return;
    }
    // Close taps share their cells, so each is watched once.
    const int64_t last = (kernel - 1) * dilation + (n - 1) * kLanes<Key>;
    unrolled<n / 2>([&](int i)
                        TILEWRIGHT_INLINE_LAMBDA { watch.see(keys_at(start)(2 * i), keys_at(start)(2 * i + 1)); });
    int64_t at = n / 2 * 2 * kLanes<Key>;
    do {
      watch.see(keys_at(start + (at < last ? at : last))(0), keys_at(start + last)(0));
    } while ((at += kLanes<Key>) < last);
  }
};

/// For one vector's keys.
template <class V>
TILEWRIGHT_INLINE auto only(V keys) {
  return [keys](int /*i*/) TILEWRIGHT_INLINE_LAMBDA { return keys; };
}

/// The two bf16 in each word.
TILEWRIGHT_INLINE EvenAndOdd<Vec<float>> split_words(Vec<std::uint32_t> words) {
  return {bits_as<float>(hn::ShiftLeft<16>(words)), bits_as<float>(words & splat(0xFFFF0000U))};
}

/// Stride 2, and two or three adjacent taps.
template <class Source, int kernel>
struct AlternateWindows {
  using Key = WideKey<Source>;
  static constexpr int kVectors = 1;
  static constexpr int64_t stride = 2;
  static constexpr int64_t dilation = 1;

  static TILEWRIGHT_INLINE EvenAndOdd<Vec<Key>> pairs_at(const Source* from) {
    if constexpr (kSize<Source> == 2) {
      return split_words(bits_as<std::uint32_t>(load_bytes(from)));
    } else if constexpr (kIsa == InstructionSet::avx2) {
      // Loading the halves crosswise leaves the lanes in order.
      constexpr int64_t kHalf = kLanes<Key> / 2;
      return split_pairs(bits_as<Key>(gather_blocks(from, 2 * kHalf)),
                         bits_as<Key>(gather_blocks(from + kHalf, 2 * kHalf)));
    } else {
      return split_pairs(load_keys<Key>(from), load_keys<Key>(from + kLanes<Key>));
    }
  }

  template <int n>
  TILEWRIGHT_INLINE void each(const Source* start, auto& watch, auto visit) const {
    const auto [first, second] = pairs_at(start);
    watch.see(first, second);
    visit(0, std::true_type(), only(first));
    visit(1, std::false_type(), only(second));
    if constexpr (kernel == 3) {
      const Vec<Key> third = pairs_at(start + 1).odd;
      watch.see(third);
      visit(2, std::false_type(), only(third));
    }
  }
};

/// Any stride: 16 bytes of each window are loaded, and transposed into the taps that they hold. The last such
/// square has `last_taps` of them, or if that is 0 any number.
template <class Source, int last_taps>
struct SpacedWindows {
  using Key = WideKey<Source>;
  static constexpr int kVectors = 1;
  static constexpr int kSquareTaps = kBlockBytes / kSize<Source>;
  int64_t stride;
  int64_t kernel;
  int64_t dilation;  ///< 1, unless last_taps is 0.

  template <int n>
  TILEWRIGHT_INLINE void each(const Source* start, auto& watch, auto visit) const {
    constexpr int kSide = kBlockBytes / kSize<Key>;
    const auto visit_square = [&](int64_t tap, int64_t taps, auto is_first) TILEWRIGHT_INLINE_LAMBDA {
      const Source* const from = unoptimised(start + tap * dilation);
      std::array<Vec<Key>, kSide> words;
      unrolled<kSide>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        words[i] = bits_as<Key>(gather_blocks(from + i * stride, kSide * stride));
      });
      transpose_squares(words);
      const auto keys = [&](int i) TILEWRIGHT_INLINE_LAMBDA {
        if constexpr (kSquareTaps == kSide) {
          return words[i];
        } else {
          const auto [even, odd] = split_words(bits_as<std::uint32_t>(words[i / 2]));
          return i % 2 == 0 ? even : odd;
        }
      };
      unrolled<kSquareTaps>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        if (i > 0 && i >= taps) return;
        i == 0 ? visit(tap, is_first, only(keys(0))) : visit(tap + i, std::false_type(), only(keys(i)));
        if (i % 2 == 1) watch.see(keys(i - i % 2), keys(i));
        if (i % 2 == 0 && i + 1 >= taps) watch.see(keys(i));
      });
    };
    if constexpr (last_taps == 0) {
      const int64_t most = dilation == 1 ? kSquareTaps : 1;
      visit_square(0, kernel < most ? kernel : most, std::true_type());
      for (int64_t tap = most; tap < kernel; tap += most)
        visit_square(tap, kernel - tap < most ? kernel - tap : most, std::false_type());
    } else if (kernel == last_taps) {
      visit_square(0, last_taps, std::true_type());
    } else {
      visit_square(0, kSquareTaps, std::true_type());
      for (int64_t tap = kSquareTaps; tap < kernel - last_taps; tap += kSquareTaps)
        visit_square(tap, kSquareTaps, std::false_type());
      visit_square(kernel - last_taps, last_taps, std::false_type());
    }
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
