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

/// Stops at the ends of the memory that may be read and written.
struct NearEnds {
  const std::byte* in_end;
  const std::byte* out_end;

  template <int64_t bytes>
  TILEWRIGHT_INLINE Bytes<bytes> load(const std::byte* from) const {
    if (in_end - from >= bytes) return load_bytes<bytes>(from);
    std::array<std::byte, bytes> padded{};
    copy_few<bytes / 2>(from, padded.data(), in_end - from);
    return load_bytes<bytes>(padded.data());
  }
  template <int64_t bytes>
  TILEWRIGHT_INLINE void store(Bytes<bytes> vector, std::byte* to) const {
    if (out_end - to >= bytes) return store_bytes(vector, to);
    std::array<std::byte, bytes> whole;
    store_bytes(vector, whole.data());
    copy_few<bytes / 2>(whole.data(), to, out_end - to);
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

/// Calls body(patch, its vectors, from, to, access) for each patch of each line, where `access` is FarFromEnds or
/// NearEnds.
template <PatchSizes sizes, class Body>
TILEWRIGHT_INLINE void for_each_patch(const ResampledLines& given, Body body) {
  const ResampledLines lines = given;
  const PatchTable table = *reinterpret_cast<const PatchTable*>(lines.table);
  const auto* const patches = reinterpret_cast<const Patch*>(lines.table + table.patches_offset);
  const int64_t line_bytes = lines.results * lines.result_step;
  const int64_t last_bytes = lines.last_results * lines.result_step;
  const int64_t load_reach = sizes.sources * sizes.lanes * sizes.in_element - lines.cell_step;
  for (int64_t line = 0; line < lines.count; ++line) {
    const std::byte* const in = lines.in + line * lines.in_step;
    std::byte* const out = lines.out + line * lines.out_step;
    const int64_t later_lines = lines.count - 1 - line;
    const int64_t wanted = later_lines > 0 ? line_bytes : last_bytes;
    const int64_t writable = lines.out_step == line_bytes ? later_lines * line_bytes + last_bytes : wanted;
    const int64_t last_whole_load = lines.in_end - in - load_reach;
    const std::byte* vectors = lines.table + kPatchVectorsOffset;
    for (int64_t index = 0; index < table.patches; ++index, vectors += sizes.vectors) {
      const Patch patch = patches[index];
      const int64_t from = patch.in * sizes.in_element;
      const int64_t to = patch.out * sizes.out_element;
      if (to >= wanted) break;
      if (to + sizes.lanes * sizes.out_element <= writable &&
          from + patch.most_taps * lines.cell_step <= last_whole_load) [[likely]] {
        body(patch, vectors, in + from, out + to, FarFromEnds());
      } else {
        body(patch, vectors, in + from, out + to, NearEnds{lines.in_end, out + writable});
      }
    }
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
  /// The lanes that have a tap with this number.
  TILEWRIGHT_INLINE auto have_tap(int64_t tap) const {
    return bits_as<T>(load_bytes(vectors + 2 * kVectorBytes)) > splat(static_cast<T>(tap));
  }
};

template <class In, class Out, std::size_t sources>
bool interpolate_patches(const ResampledLines& lines) {
  using T = Wide<In>;
  const int64_t cell_step = lines.cell_step;
  for_each_patch<kBlendedSizes<In, Out, sources>>(
      lines, [&](Patch patch, const std::byte* vectors, const std::byte* from, std::byte* to,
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

template <class In, class Out, std::size_t sources>
bool average_patches(const ResampledLines& lines) {
  using T = Wide<In>;
  const int64_t cell_step = lines.cell_step;
  FiniteWatch<T> watch;
  for_each_patch<kBlendedSizes<In, Out, sources>>(
      lines, [&](Patch patch, const std::byte* vectors, const std::byte* from, std::byte* to,
                 auto access) TILEWRIGHT_INLINE_LAMBDA {
        const PatchLanes<T> lanes{vectors};
        const auto picks = lanes.picks();
        const auto plain_sums = [&](int64_t tap, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
          // The taps that every lane has are added up first, and permuted once.
          std::array<Vec<T>, sources> shared;
          unrolled<sources>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { shared[i] = splat<T>(0); });
          for (const int64_t stop = end < patch.fewest_taps ? end : patch.fewest_taps; tap < stop; ++tap) {
            const auto terms = load_sources<In, sources>(from + tap * cell_step, access);
            unrolled<sources>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { shared[i] = shared[i] + terms[i]; });
          }
          Vec<T> sum = pick_words(shared, picks);
          for (; tap < end; ++tap) {
            const Vec<T> terms = pick_words(load_sources<In, sources>(from + tap * cell_step, access), picks);
            sum = hn::IfThenElse(lanes.have_tap(tap), sum + terms, sum);
          }
          return std::array{sum};
        };
        const auto [sum] = patch.most_taps <= kPlainTerms ? plain_sums(0, patch.most_taps)
                                                          : compensated_sums<T, 1>(patch.most_taps, plain_sums);
        access.template store<kStoredBytes<Out>>(narrow<Out>(watch.seen(sum * lanes.weights())), to);
      });
  return watch.has_seen_others();
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
