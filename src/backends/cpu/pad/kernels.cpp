#include "backends/cpu/pad/kernels.h"

#include "backends/cpu/simd/math.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <bool has_constant>
void pad_blocks_with(const PadPattern& pattern, const std::byte* in, int64_t in_step, std::byte* out,
                     int64_t out_step, int64_t count) {
  const std::span patches(pattern.patches);
  const std::span runs(pattern.runs);
  for (int64_t block = 0; block < count; ++block) {
    const std::byte* const from = in + block * in_step;
    std::byte* const to = out + block * out_step;
#pragma GCC unroll 2
    for (const PadPattern::Patch& patch : patches) {
      auto vector = hn::TableLookupBytesOr0(load_bytes<kBlockBytes>(from + patch.in),
                                            load_bytes<kBlockBytes>(patch.picks.data()));
      if constexpr (has_constant) vector = vector | load_bytes<kBlockBytes>(patch.constant.data());
      store_bytes(vector, to + patch.out);
    }
    for (const PlainRun run : runs) copy_bytes(from + run.in, to + run.out, run.bytes);
  }
}

void pad_blocks(const PadPattern& pattern, const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step,
                int64_t count) {
  (pattern.has_constant ? pad_blocks_with<true> : pad_blocks_with<false>)(pattern, in, in_step, out, out_step,
                                                                          count);
}

/// The compiler vectorises the loops whose steps it knows.
template <int64_t size>
void move_words(const std::byte* __restrict in, int64_t in_step, std::byte* __restrict out, int64_t out_step,
                int64_t count) {
  const auto move = [&](int64_t from_step, int64_t to_step) TILEWRIGHT_INLINE_LAMBDA {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * to_step, in + i * from_step, size);
  };
  if (out_step == size && in_step == -size) return move(-size, size);
  if (out_step == size && in_step == 0) return move(0, size);
  move(in_step, out_step);
}

void move_cells(const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step, int64_t count,
                int64_t cell_bytes) {
  if (in_step == cell_bytes && out_step == cell_bytes) return copy_bytes(in, out, count * cell_bytes);
  switch (cell_bytes) {
    case 1: return move_words<1>(in, in_step, out, out_step, count);
    case 2: return move_words<2>(in, in_step, out, out_step, count);
    case 4: return move_words<4>(in, in_step, out, out_step, count);
    case 8: return move_words<8>(in, in_step, out, out_step, count);
    default:
      for (int64_t i = 0; i < count; ++i) copy_bytes(in + i * in_step, out + i * out_step, cell_bytes);
  }
}

template <class Stored>
struct Fold {
  using T = Wide<Stored>;
  static constexpr int64_t kWords = kLanes<std::int32_t>;

  static TILEWRIGHT_INLINE Vec<T> load_at(const std::byte* from, auto extent) {
    return load(reinterpret_cast<const Stored*>(from), extent);
  }

  static TILEWRIGHT_INLINE Vec<T> sum_patch(const std::byte* block, const int64_t* starts,
                                            const std::int32_t* lanes, int64_t terms) {
    const Tag<std::int32_t> words;
    Vec<T> sum = splat<T>(0);
    for (int64_t term = 0; term < terms; ++term, lanes += 2 * kWords) {
      const auto picked = hn::TableLookupLanes(bits_as<std::int32_t>(load_at(block + starts[term], Whole{})),
                                               hn::SetTableIndices(words, lanes));
      sum = sum + bits_as<T>(picked & hn::LoadU(words, lanes + kWords));
    }
    return sum;
  }

  /// sum_over(f) adds up f(block) over the sources.
  static TILEWRIGHT_INLINE void write_patches(const FoldPattern& pattern, std::byte* to, auto sum_over) {
    const int64_t* starts = pattern.term_starts.data();
    const std::int32_t* lanes = pattern.term_lanes.data();
    for (const FoldPattern::Patch patch : std::span(pattern.patches)) {
      store(sum_over([&](const std::byte* from)
                         TILEWRIGHT_INLINE_LAMBDA { return sum_patch(from, starts, lanes, patch.terms); }),
            reinterpret_cast<Stored*>(to + patch.out));
      starts += patch.terms;
      lanes += patch.terms * 2 * kWords;
    }
  }

  static void fold_blocks(const FoldPattern& pattern, std::span<const FoldSource> sources, std::byte* out,
                          int64_t out_step, int64_t count) {
    const std::span runs(pattern.runs);
    if (sources.size() == 1) {
      const FoldSource source = sources[0];
      for (int64_t block = 0; block < count; ++block) {
        const std::byte* const from = source.block + block * source.step;
        std::byte* const to = out + block * out_step;
        for (const PlainRun run : runs) copy_bytes(from + run.in, to + run.out, run.bytes);
        write_patches(pattern, to, [&](auto term) TILEWRIGHT_INLINE_LAMBDA { return term(from); });
      }
      return;
    }
    for (int64_t block = 0; block < count; ++block) {
      std::byte* const to = out + block * out_step;
      const auto sum_over = [&](auto term) TILEWRIGHT_INLINE_LAMBDA {
        Vec<T> sum = splat<T>(0);
        for (const FoldSource& source : sources) sum = sum + term(source.block + block * source.step);
        return sum;
      };
      for (const PlainRun run : runs) {
        const int64_t last = run.bytes - kStoredBytes<Stored>;
        for (int64_t next = 0; next < run.bytes; next += kStoredBytes<Stored>) {
          const int64_t at = next < last ? next : last;
          store(sum_over([&](const std::byte* from)
                             TILEWRIGHT_INLINE_LAMBDA { return load_at(from + run.in + at, Whole{}); }),
                reinterpret_cast<Stored*>(to + run.out + at));
        }
      }
      write_patches(pattern, to, sum_over);
    }
  }

  static TILEWRIGHT_INLINE CompensatedSum<T> load_sum(const std::byte* sums, int64_t index) {
    const T* const at = reinterpret_cast<const T*>(sums) + 2 * index;
    return {load(at), load(at + kLanes<T>)};
  }

  static TILEWRIGHT_INLINE void add_to(std::byte* sums, int64_t index, Vec<T> term) {
    CompensatedSum<T> sum = load_sum(sums, index);
    sum.add(term);
    T* const at = reinterpret_cast<T*>(sums) + 2 * index;
    store(sum.rounded, at);
    store(sum.error, at + kLanes<T>);
  }

  static void add_each(const std::byte* terms, std::byte* sums, int64_t count) {
    for_each_vector<T>(count, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      add_to(sums, index, load_at(terms + index * kSize<Stored>, extent));
    });
  }

  static void add_all(const std::byte* terms, std::byte* sums, int64_t count) {
    add_to(sums, 0,
           sum_of_vectors<T, LaneOrder::natural>(
               count, [&](int /*slot*/, int64_t index, auto extent)
                          TILEWRIGHT_INLINE_LAMBDA { return load_at(terms + index * kSize<Stored>, extent); }));
  }

  static void finish(const std::byte* sums, std::byte* out, int64_t count) {
    for_each_vector<T>(count, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      store(load_sum(sums, index).total(), reinterpret_cast<Stored*>(out) + index, extent);
    });
  }
};

FoldKernels fold(DType dtype) {
  return with_float_type(dtype, []<class Stored>(Stored) {
    using F = Fold<Stored>;
    return FoldKernels{F::fold_blocks, F::add_each, F::add_all, F::finish};
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const PadKernels& PadKernels::compiled() {
  static constexpr PadKernels kTable{cpu::pad_blocks, cpu::move_cells, cpu::fold};
  return kTable;
}
template const PadKernels& PadKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
