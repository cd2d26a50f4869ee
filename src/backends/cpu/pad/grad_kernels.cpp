#include "backends/cpu/lines/combine.h"
#include "backends/cpu/pad/run_writer.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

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
    const auto term_at = [&](int64_t term) TILEWRIGHT_INLINE_LAMBDA {
      const auto picked = hn::TableLookupLanes(bits_as<std::int32_t>(load_at(block + starts[term], Whole{})),
                                               hn::SetTableIndices(words, lanes + term * 2 * kWords));
      return bits_as<T>(picked & hn::LoadU(words, lanes + (2 * term + 1) * kWords));
    };
    if (terms < 2) return terms == 0 ? splat<T>(0) : term_at(0);
    prefetch(block, starts[0] + kAhead);
    Vec<T> sum = term_at(0) + term_at(1);
    for (int64_t term = 2; term < terms; ++term) sum = sum + term_at(term);
    return sum;
  }

  /// sum_over(f) adds up f(block) over the sources.
  static TILEWRIGHT_INLINE void write_patches(const FoldPattern& pattern, std::byte* to, auto sum_over) {
    const int64_t* starts = pattern.term_starts.data();
    const std::int32_t* lanes = pattern.term_lanes.data();
    for (const FoldPattern::Patch patch : std::span(pattern.patches)) {
      prefetch(to, patch.out + kAhead);
      store(sum_over([&](const std::byte* from)
                         TILEWRIGHT_INLINE_LAMBDA { return sum_patch(from, starts, lanes, patch.terms); }),
            reinterpret_cast<Stored*>(to + patch.out));
      starts += patch.terms;
      lanes += patch.terms * 2 * kWords;
    }
  }

  static void fold_blocks(const FoldPattern& pattern, std::span<const FoldSource> sources, std::byte* out,
                          int64_t out_step, int64_t count, Unwritten* streaming) {
    const std::span runs(pattern.runs);
    if (sources.size() == 1) {
      const FoldSource source = sources[0];
      const auto patch = [&](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
        write_patches(pattern, to, [&](auto term) TILEWRIGHT_INLINE_LAMBDA { return term(from); });
      };
      if (streams_rows(runs, streaming) && count > 0)
        return stream_rows({source.block, source.step, out, out_step, count}, runs[0], *streaming, patch);
      RunWriter writer(streaming);
      for (int64_t block = 0; block < count; ++block) {
        const std::byte* const from = source.block + block * source.step;
        std::byte* const to = out + block * out_step;
        patch(from, to);
        for (const PlainRun run : runs) writer.write(from + run.in, to + run.out, run.bytes);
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
          store(sum_over([&](const std::byte* from) TILEWRIGHT_INLINE_LAMBDA {
                  prefetch(from, run.in + at + kAhead);
                  return load_at(from + run.in + at, Whole{});
                }),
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
    sum.settle();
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
    const auto add = [&](auto& totals, int /*slot*/, int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      totals[0] = totals[0] + load_at(terms + index * kSize<Stored>, extent);
    };
    add_to(sums, 0, sums_along<T, LaneOrder::natural, 1>(count, add)[0]);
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
const PadGradKernels& PadGradKernels::compiled() {
  static constexpr PadGradKernels kTable{cpu::fold};
  return kTable;
}
template const PadGradKernels& PadGradKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
