// Pooling across lanes that have nothing to do with each other: channels, or the winners of an earlier pass.
#pragma once

#include "backends/cpu/pool/max/keys.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Covers [0, count) with calls of body<n>(at), where at(i) is the place of a bundle's vector i. The last vector
/// steps back, or overruns if it is the only one.
template <class Key, bool any_size, class Body>
TILEWRIGHT_INLINE void for_each_bundle(int64_t count, Body body) {
  constexpr int64_t kStep = kLanes<Key>;
  const int64_t last = count > kStep ? count - kStep : 0;
  const auto call = [&]<int n>(int64_t first) TILEWRIGHT_INLINE_LAMBDA {
    const int64_t final = first + (n - 1) * kStep < last ? first + (n - 1) * kStep : last;
    body.template operator()<n>([=](int i)
                                    TILEWRIGHT_INLINE_LAMBDA { return i == n - 1 ? final : first + i * kStep; });
  };
  int64_t first = 0;
  for (; first + (kBundle - 1) * kStep < count; first += kBundle * kStep) call.template operator()<kBundle>(first);
  if constexpr (any_size) {
    if (first + 2 * kStep < count) return call.template operator()<3>(first);
  }
  for (; first + kStep < count; first += 2 * kStep) call.template operator()<2>(first);
  if (first < count) call.template operator()<1>(first);
}

/// Writes a bundle, whose vector i belongs at `first + at(i)`.
template <bool may_be_output, class Rule, std::size_t n>
TILEWRIGHT_INLINE void write_bundle(const std::array<Rule, n>& best, Sink sink, int64_t first, auto at) {
  constexpr int64_t kKeyBytes = kSize<typename Rule::Key>;
  const auto write_with = [&](auto put) TILEWRIGHT_INLINE_LAMBDA {
    unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { put(best[i].key, sink.keys + (first + at(i)) * kKeyBytes); });
    if constexpr (Rule::kIndexed && kKeyBytes == 4 && may_be_output) {
      if (sink.widens_indices) {
        return unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
          const Tag<std::int32_t, kVectorBytes / 2> half;
          std::byte* const to = sink.indices + (first + at(i)) * kSize<int64_t>;
          put(hn::PromoteTo(Tag<int64_t>(), hn::LowerHalf(half, best[i].index)), to);
          put(hn::PromoteTo(Tag<int64_t>(), hn::UpperHalf(half, best[i].index)), to + kVectorBytes);
        });
      }
    }
    if constexpr (Rule::kIndexed) {
      unrolled<n>([&](int i)
                      TILEWRIGHT_INLINE_LAMBDA { put(best[i].index, sink.indices + (first + at(i)) * kKeyBytes); });
    }
  };
  if (may_be_output && sink.streams)
    return write_with([](auto vector, std::byte* to) TILEWRIGHT_INLINE_LAMBDA { stream_bytes(vector, to); });
  write_with([](auto vector, std::byte* to) TILEWRIGHT_INLINE_LAMBDA { store_bytes(vector, to); });
}

template <class Stored, class Rule>
bool pool_taps(const TapList& taps, const TapRun& given, const Sink& sink) {
  const Sink out = sink;
  using Key = typename Rule::Key;
  using Index = typename Rule::Index;
  TapRun run = given;
  // Without indices, the channels of adjacent windows are one long row.
  if (!Rule::kIndexed && run.step == run.channels * kSize<Stored>) run.channels *= std::exchange(run.windows, 1);
  const int64_t count = taps.count;
  const int64_t fresh_count = run.ahead > 0 ? taps.fresh_count : 0;
  const bool afresh = run.carried.keys == nullptr;
  NanWatch<Rule> watch;
  for (int64_t window = 0; window < run.windows; ++window) {
    const std::byte* const first_tap = run.first_tap + window * run.step;
    for_each_bundle<Key, false>(run.channels, [&]<int n>(auto at) TILEWRIGHT_INLINE_LAMBDA {
      const auto load_tap = [&](int64_t tap) TILEWRIGHT_INLINE_LAMBDA {
        const auto* const cell = reinterpret_cast<const Stored*>(first_tap + taps.offsets[tap]);
        std::array<Vec<Key>, n> keys;
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
          keys[i] = load_keys<Key>(cell + at(i));
          if (i % 2 == 1 || i == n - 1) watch.see(keys[i / 2 * 2], keys[i]);
        });
        return keys;
      };
      for (int64_t tap = 0; n == kBundle && tap < fresh_count; ++tap) {
        for (int64_t line = 0; line < n * kLanes<Key> * kSize<Stored>; line += kLineBytes)
          prefetch(first_tap + at(0) * kSize<Stored>, taps.fresh[tap] + run.ahead + line);
      }
      std::array<Rule, n> best;
      if (afresh) {
        const auto keys = load_tap(0);
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i] = {keys[i], splat<Index>(0)}; });
      } else {
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i] = Rule::read(run.carried, at(i)); });
      }
      for (int64_t tap = afresh ? 1 : 0; tap < count; ++tap) {
        const auto keys = load_tap(tap);
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
          best[i].meet(keys[i], splat(static_cast<Index>(taps.indices[tap])));
        });
      }
      unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        best[i].index = best[i].index + splat(static_cast<Index>(run.first_index + window * run.index_step));
      });
      write_bundle<std::is_same_v<Stored, Key>>(best, out, run.first_out + window * run.channels, at);
    });
  }
  return watch.saw_nan();
}

template <class Rule>
void pool_winners(const LaterPass& given, Winners in, Sink out) {
  using Key = typename Rule::Key;
  const LaterPass pass = given;
  const int64_t inner = pass.inner;
  const int64_t tap_step = pass.axis.dilation * inner;
  const int64_t whole_end = pass.axis.stride == 1 ? pass.axis.end_of_whole(pass.windows) : 0;
  int64_t written = 0;
  for (int64_t outer = 0; outer < pass.outer; ++outer, in = Rule::advanced(in, pass.cells.count * inner)) {
    for (int64_t window = pass.windows.first; window < pass.windows.end();) {
      const Range taps = pass.axis.taps(window);
      // With stride 1, the whole windows are one long row.
      const int64_t together = taps.count == pass.axis.kernel && window < whole_end ? whole_end - window : 1;
      const Winners first_tap = Rule::advanced(in, (taps.first - pass.cells.first) * inner);
      for_each_bundle<Key, true>(together * inner, [&]<int n>(auto at) TILEWRIGHT_INLINE_LAMBDA {
        std::array<Rule, n> best;
        Winners tap = first_tap;
        unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { best[i] = Rule::read(tap, at(i)); });
        for (int64_t left = taps.count; left > 1; --left) {
          tap = Rule::advanced(tap, tap_step);
          unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
            const Rule rival = Rule::read(tap, at(i));
            best[i].meet(rival.key, rival.index);
          });
        }
        write_bundle<true>(best, out, written, at);
      });
      written += together * inner;
      window += together;
    }
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
