// Resampling with adjacent results in the lanes, for cells that are shorter than a vector. A patch stores a whole
// vector though only its first lanes may be results; the next patch overwrites the rest.
#pragma once

#include "backends/cpu/resample/sums.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Loads and stores whole vectors.
struct FarFromEnds {
  template <int64_t bytes>
  TILEWRIGHT_INLINE Bytes<bytes> load(const std::byte* from) const {
    return load_bytes<bytes>(from);
  }
  template <int64_t bytes>
  TILEWRIGHT_INLINE void store(Bytes<bytes> vector, std::byte* to) const {
    store_bytes(vector, to);
  }
};

/// That many bytes, which may be fewer than none, and then zeros.
template <int64_t bytes>
[[gnu::noinline]] Bytes<bytes> load_last_bytes(const std::byte* from, int64_t count) {
  std::array<std::byte, bytes> padded{};
  copy_few<bytes / 2>(from, padded.data(), count);
  return load_bytes<bytes>(padded.data());
}

/// Stops at the ends of the memory that may be read and written.
struct NearEnds {
  const std::byte* in_end;
  const std::byte* out_end;

  template <int64_t bytes>
  TILEWRIGHT_INLINE Bytes<bytes> load(const std::byte* from) const {
    return in_end - from >= bytes ? load_bytes<bytes>(from) : load_last_bytes<bytes>(from, in_end - from);
  }
  template <int64_t bytes>
  TILEWRIGHT_INLINE void store(Bytes<bytes> vector, std::byte* to) const {
    if (out_end - to >= bytes) return store_bytes(vector, to);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    // A line that is followed by a gap ends in such a store, and AVX-512 masks stores at no cost.
    const Tag<std::uint8_t, bytes> tag;
    hn::BlendedStore(vector, hn::FirstN(tag, out_end - to), tag, reinterpret_cast<std::uint8_t*>(to));
#else
    std::array<std::byte, bytes> whole;
    store_bytes(vector, whole.data());
    copy_few<bytes / 2>(whole.data(), to, out_end - to);
#endif
  }
};

/// The sizes in bytes of what a kernel's patches are made of.
struct PatchSizes {
  int64_t in_element;
  int64_t out_element;
  int64_t lanes;
  int64_t sources;
  int64_t vectors;  ///< All that one patch has in the table.
};

/// Calls body(patch, its vectors, from, to, access) for each patch of each line. `access` is FarFromEnds if the
/// patch may load as many taps as any in its table has, and store a whole vector; and NearEnds otherwise.
template <PatchSizes sizes, class Body>
TILEWRIGHT_INLINE void for_each_patch(const ResampledLines& given, Body body) {
  const ResampledLines lines = given;
  const PatchTable table = *reinterpret_cast<const PatchTable*>(lines.table);
  const auto* const patches = reinterpret_cast<const Patch*>(lines.table + table.patches_offset);
  const std::byte* const first_line = lines.in + lines.rows->offsets[0];
  const int64_t line_bytes = lines.results * lines.result_step;
  const int64_t last_bytes = lines.last_results * lines.result_step;
  const int64_t load_bytes =
      sizes.sources * sizes.lanes * sizes.in_element + (table.most_taps - 1) * lines.cell_step;
  constexpr int64_t kStoreBytes = sizes.lanes * sizes.out_element;
  const auto from = [&](int64_t index) TILEWRIGHT_INLINE_LAMBDA { return patches[index].in * sizes.in_element; };
  const auto to = [&](int64_t index) TILEWRIGHT_INLINE_LAMBDA { return patches[index].out * sizes.out_element; };
  const auto run = [&](const std::byte* in, std::byte* out, int64_t index, auto access) TILEWRIGHT_INLINE_LAMBDA {
    body(patches[index], lines.table + kPatchVectorsOffset + index * sizes.vectors, in + from(index),
         out + to(index), access);
  };
  const auto start_of = [&](int64_t line) TILEWRIGHT_INLINE_LAMBDA {
    return first_line + (lines.line_taps != nullptr ? lines.line_taps[line].first : line) * lines.in_step;
  };
  const int64_t line_reach = table.last_in * sizes.in_element + load_bytes;

  // A line may overrun into the next if nothing lies between them.
  const bool is_dense = lines.out_step == line_bytes;
  const int64_t last_to = to(table.patches - 1);
  const int64_t overrun = last_to + kStoreBytes - line_bytes;
  int64_t whole_lines = last_to >= line_bytes || (overrun > 0 && !is_dense) ? 0 : lines.count;
  while (whole_lines > 0 && (lines.count - whole_lines) * line_bytes + last_bytes < last_to + kStoreBytes)
    --whole_lines;

  for (int64_t line = 0; line < lines.count; ++line) {
    const std::byte* const in = start_of(line);
    std::byte* const out = lines.out + line * lines.out_step;
    const auto wanted = [&]() TILEWRIGHT_INLINE_LAMBDA { return line + 1 < lines.count ? line_bytes : last_bytes; };
    const auto writable = [&]() TILEWRIGHT_INLINE_LAMBDA {
      return is_dense ? (lines.count - 1 - line) * line_bytes + last_bytes : wanted();
    };
    int64_t far = table.patches;
    int64_t end = table.patches;
    if (line >= whole_lines) [[unlikely]] {
      while (to(end - 1) >= wanted()) --end;
      for (far = end; far > 0 && to(far - 1) + kStoreBytes > writable();) --far;
    }
    if (lines.in_end - in < line_reach) [[unlikely]] {
      const int64_t storable = far;
      for (far = 0; far < storable && from(far) + load_bytes <= lines.in_end - in;) ++far;
    }
    for (int64_t index = 0; index < far; ++index) run(in, out, index, FarFromEnds());
    for (int64_t index = far; index < end; ++index) run(in, out, index, NearEnds{lines.in_end, out + writable()});
  }
}

/// The 32-bit words that `picks` names, out of one vector or out of two in a row.
template <class V, std::size_t sources>
TILEWRIGHT_INLINE V pick_words(const std::array<V, sources>& from, Vec<std::int32_t> picks) {
  const Tag<std::int32_t> words;
  const auto low = bits_as<std::int32_t>(from.front());
  if constexpr (sources == 1) {
    return hn::BitCast(hn::DFromV<V>(), hn::TableLookupLanes(low, hn::IndicesFromVec(words, picks)));
  } else {
    const auto high = bits_as<std::int32_t>(from.back());
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::BitCast(hn::DFromV<V>(), Vec<std::int32_t>{_mm512_permutex2var_epi32(low.raw, picks.raw, high.raw)});
#else
    const auto last = splat<std::int32_t>(kLanes<std::int32_t> - 1);
    const auto lanes = hn::IndicesFromVec(words, picks & last);
    return hn::BitCast(hn::DFromV<V>(), hn::IfThenElse(picks > last, hn::TableLookupLanes(high, lanes),
                                                       hn::TableLookupLanes(low, lanes)));
#endif
  }
}

template <class In, std::size_t sources, class Access>
TILEWRIGHT_INLINE std::array<Vec<Wide<In>>, sources> load_sources(const std::byte* from, Access access) {
  std::array<Vec<Wide<In>>, sources> vectors;
  unrolled<sources>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    vectors[i] = widen<In>(access.template load<kStoredBytes<In>>(from + i * kStoredBytes<In>));
  });
  return vectors;
}

inline bool copy_byte_patches(const ResampledLines& lines) {
  static_assert(kBytePatchLanes == kBlockBytes);
  for_each_patch<PatchSizes{1, 1, kBlockBytes, 1, kBlockBytes}>(
      lines, [](Patch, const std::byte* picks, const std::byte* from, std::byte* to,
                auto access) TILEWRIGHT_INLINE_LAMBDA {
        access.template store<kBlockBytes>(
            hn::TableLookupBytes(access.template load<kBlockBytes>(from), load_bytes<kBlockBytes>(picks)), to);
      });
  return false;
}

template <std::size_t sources>
bool copy_patches(const ResampledLines& lines) {
  for_each_patch<PatchSizes{4, 4, kLanes<float>, sources, kVectorBytes}>(
      lines, [](Patch, const std::byte* picks, const std::byte* from, std::byte* to,
                auto access) TILEWRIGHT_INLINE_LAMBDA {
        const auto words =
            pick_words(load_sources<float, sources>(from, access), bits_as<std::int32_t>(load_bytes(picks)));
        access.template store<kVectorBytes>(bits_as<std::uint8_t>(words), to);
      });
  return false;
}

template <class In, class Out, std::size_t sources>
inline constexpr PatchSizes kBlendedSizes{kSize<In>, kSize<Out>, kLanes<Wide<In>>, sources, 3 * kVectorBytes};

/// A patch's vectors in the table, for a blend that has weights.
template <class T>
struct PatchLanes {
  const std::byte* vectors;

  TILEWRIGHT_INLINE Vec<std::int32_t> picks() const { return bits_as<std::int32_t>(load_bytes(vectors)); }
  TILEWRIGHT_INLINE Vec<T> weights() const { return bits_as<T>(load_bytes(vectors + kVectorBytes)); }
  TILEWRIGHT_INLINE Vec<T> counts() const { return bits_as<T>(load_bytes(vectors + 2 * kVectorBytes)); }
  /// The lanes that have a tap with this number.
  TILEWRIGHT_INLINE auto have_tap(int64_t tap) const { return counts() > splat(static_cast<T>(tap)); }
};

template <class In, class Out, std::size_t sources>
bool interpolate_patches(const ResampledLines& lines) {
  using T = Wide<In>;
  const int64_t cell_step = lines.cell_step;
  for_each_patch<kBlendedSizes<In, Out, sources>>(
      lines, [&](const Patch& patch, const std::byte* vectors, const std::byte* from, std::byte* to,
                 auto access) TILEWRIGHT_INLINE_LAMBDA {
        const PatchLanes<T> lanes{vectors};
        const auto picks = lanes.picks();
        const Vec<T> weights = lanes.weights();
        const Vec<T> first = pick_words(load_sources<In, sources>(from, access), picks);
        const Vec<T> next =
            pick_words(load_sources<In, sources>(from + (patch.most_taps - 1) * cell_step, access), picks);
        const Vec<T> second = hn::IfThenElse(lanes.have_tap(1), next, first);
        access.template store<kStoredBytes<Out>>(
            narrow<Out>(hn::MulAdd(second, weights, first * (splat<T>(1) - weights))), to);
      });
  return false;
}

/// The sums of a patch's taps from `tap` up to `end`.
template <class In, std::size_t sources, class Access>
TILEWRIGHT_INLINE Vec<Wide<In>> plain_patch_sums(Patch patch, PatchLanes<Wide<In>> lanes, const std::byte* from,
                                                 int64_t cell_step, int64_t tap, int64_t end, Access access) {
  using T = Wide<In>;
  // The taps that every lane has are added up first, and permuted once.
  std::array<Vec<T>, sources> shared;
  unrolled<sources>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { shared[i] = splat<T>(0); });
  const int64_t stop = end < patch.fewest_taps ? end : patch.fewest_taps;
#pragma GCC unroll 1
  for (; tap < stop; ++tap) {
    const auto terms = load_sources<In, sources>(from + tap * cell_step, access);
    unrolled<sources>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { shared[i] = shared[i] + terms[i]; });
  }
  const auto picks = lanes.picks();
  Vec<T> sum = pick_words(shared, picks);
#pragma GCC unroll 1
  for (Vec<T> left = lanes.counts() - splat(static_cast<T>(tap)); tap < end; ++tap, left = left - splat<T>(1)) {
    const Vec<T> terms = pick_words(load_sources<In, sources>(from + tap * cell_step, access), picks);
    sum = hn::IfThenElse(left > splat<T>(0), sum + terms, sum);
  }
  return sum;
}

/// The sums of any patch.
template <class In, std::size_t sources, class Access>
TILEWRIGHT_INLINE Vec<Wide<In>> patch_sums(Patch patch, PatchLanes<Wide<In>> lanes, const std::byte* from,
                                           int64_t cell_step, Access access) {
  const auto plain_sums = [&](int64_t tap, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
    return std::array{plain_patch_sums<In, sources>(patch, lanes, from, cell_step, tap, end, access)};
  };
  if (patch.most_taps <= kPlainTerms) return plain_sums(0, patch.most_taps)[0];
  return compensated_sums<Wide<In>, 1>(patch.most_taps, plain_sums)[0];
}

template <class In, std::size_t sources>
[[gnu::noinline]] Vec<Wide<In>> patch_sums_near_end(Patch patch, PatchLanes<Wide<In>> lanes, const std::byte* from,
                                                    int64_t cell_step, NearEnds access) {
  return patch_sums<In, sources>(patch, lanes, from, cell_step, access);
}

/// The same without loops, for a patch of at most that many taps.
template <class In, std::size_t sources, std::size_t taps>
TILEWRIGHT_INLINE Vec<Wide<In>> short_patch_sums(Patch patch, PatchLanes<Wide<In>> lanes, const std::byte* from,
                                                 int64_t cell_step) {
  using T = Wide<In>;
  const auto terms_of = [&](int64_t tap) TILEWRIGHT_INLINE_LAMBDA {
    return load_sources<In, sources>(from + tap * cell_step, FarFromEnds());
  };
  const auto picks = lanes.picks();
  auto shared = terms_of(0);
  if (patch.fewest_taps == taps) {
    unrolled<taps - 1>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
      const auto terms = terms_of(tap + 1);
      unrolled<sources>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { shared[i] = shared[i] + terms[i]; });
    });
    return pick_words(shared, picks);
  }
  Vec<T> sum = hn::IfThenElseZero(lanes.have_tap(0), pick_words(shared, picks));
  unrolled<taps - 1>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
    sum = sum + hn::IfThenElseZero(lanes.have_tap(tap + 1), pick_words(terms_of(tap + 1), picks));
  });
  return sum;
}

/// `taps` is the most that a patch of the table has, or 0 for any number.
template <class In, class Out, std::size_t sources, std::size_t taps>
bool average_patches_of(const ResampledLines& lines) {
  using T = Wide<In>;
  const int64_t cell_step = lines.cell_step;
  FiniteWatch<T> watch;
  for_each_patch<kBlendedSizes<In, Out, sources>>(
      lines, [&]<class Access>(const Patch& patch, const std::byte* vectors, const std::byte* from, std::byte* to,
                               Access access) TILEWRIGHT_INLINE_LAMBDA {
        const PatchLanes<T> lanes{vectors};
        Vec<T> sums;
        if constexpr (std::is_same_v<Access, NearEnds>) {
          sums = patch_sums_near_end<In, sources>(patch, lanes, from, cell_step, access);
        } else if constexpr (taps == 0) {
          sums = patch_sums<In, sources>(patch, lanes, from, cell_step, access);
        } else {
          sums = short_patch_sums<In, sources, taps>(patch, lanes, from, cell_step);
        }
        access.template store<kStoredBytes<Out>>(narrow<Out>(watch.means(sums, lanes.weights())), to);
      });
  return watch.has_seen_others();
}

template <class In, class Out, std::size_t sources>
bool average_patches(const ResampledLines& lines) {
  switch (reinterpret_cast<const PatchTable*>(lines.table)->most_taps) {
    case 2: return average_patches_of<In, Out, sources, 2>(lines);
    case 3: return average_patches_of<In, Out, sources, 3>(lines);
    default: return average_patches_of<In, Out, sources, 0>(lines);
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
