#include "backends/cpu/gemm/micro_kernels.h"

#include <array>

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/dot.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

constexpr bool kHas32Registers = MicroKernels::has_32_registers(kIsa);
constexpr int kMaxNrVectors = MicroKernels::max_nr_vectors(kIsa);
constexpr int kMaxPlanes = MicroKernels::max_planes(kIsa);

template <GemmType type>
using Accumulator = std::conditional_t<
    type == GemmType::f64, double,
    std::conditional_t<type >= GemmType::i32 && type <= GemmType::i8_quads, std::int32_t, float>>;

template <GemmType type, class V>
TILEWRIGHT_INLINE V add_product(V acc, V a, V b) {
  if constexpr (type == GemmType::i32) {
    return acc + a * b;
  } else if constexpr (type == GemmType::i16_pairs) {
    return dot_i16_pairs(acc, a, b);
  } else if constexpr (type == GemmType::i8_quads) {
    return dot_i8_quads(acc, a, b);
  } else if constexpr (type == GemmType::bf16_pairs) {
    return dot_bf16_pairs(acc, a, b);
  } else if constexpr (type == GemmType::bf16_pairs_widened) {
    return dot_widened_bf16_pairs(acc, a, b);
  } else {
    return hn::MulAdd(a, b, acc);
  }
}

/// Holds the compiler to the order of the source. Otherwise it puts off some multiply-adds until it has no
/// registers left for the accumulators.
template <class V>
TILEWRIGHT_INLINE V pinned(V vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#endif
  return vector;
}

/// Keeps a PrefetchList's position in a register for the length of one loop over k.
class ListPrefetcher {
 public:
  TILEWRIGHT_INLINE explicit ListPrefetcher(const PrefetchList& prefetches) : next_(prefetches.next) {}
  TILEWRIGHT_INLINE void step() { prefetch(nullptr, static_cast<int64_t>(*next_++)); }
  TILEWRIGHT_INLINE void stop(PrefetchList& prefetches) const {
    prefetches.next = next_ < prefetches.end ? next_ : prefetches.end;
  }

 private:
  const std::uintptr_t* next_;
};

/// Walks down the rows of C, a micro-tile at a time. Its accumulators stay in registers for all the segments.
template <GemmType type, int nr_vectors, bool lane_wise>
class BroadcastKernel {
 public:
  static void multiply(const MicroGemm& gemm) {
    // The first few micro-tiles each prefetch one cache line from every row of the next panel.
    int64_t line = 0;
    for (int64_t row = 0; row < gemm.m; line += kLineBytes) {
      const int64_t left = gemm.m - row;
      const int64_t b_prefetch = line < kUnroll * kRowBytes ? gemm.b_prefetch + line : 0;
      // Two rows alone would wait for their own accumulators, so the last rows are shared out more evenly.
      if (left > kMr + 2 || left == kMr || left == kMr - 1) {
        row += micro_tile<kMr>(gemm, row, b_prefetch);
      } else if (left > 4) {
        row += micro_tile<kMr - 2>(gemm, row, b_prefetch);
      } else {
        row += left > 2 ? micro_tile<4>(gemm, row, b_prefetch) : micro_tile<2>(gemm, row, b_prefetch);
      }
    }
  }

 private:
  using T = Accumulator<type>;
  static constexpr int kMr = nr_vectors == kMaxNrVectors ? 6 : 8;
  static constexpr int64_t kRowBytes = nr_vectors * kVectorBytes;
  /// With few accumulators, the loop's own instructions would compete with the multiply-adds.
  static constexpr int kUnroll = lane_wise || (kHas32Registers && nr_vectors > 2) ? 1 : kHas32Registers ? 2 : 4;

  /// If only mr - 1 rows are left, the last row is computed twice.
  template <int mr>
  [[gnu::noinline]] static int64_t micro_tile(const MicroGemm& gemm, int64_t first, int64_t b_prefetch) {
    const IndirectRow* const offsets = gemm.rows + first;
    const bool all = first + mr <= gemm.m;
    std::array<const std::byte*, mr> a;
    std::array<std::array<Vec<T>, nr_vectors>, mr> acc;
    unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
      a[r] = unoptimised(gemm.a + offsets[r < mr - 1 || all ? r : r - 1].a);
      unrolled<nr_vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { acc[r][v] = splat(T{0}); });
    });
    const int64_t a_step = lane_wise ? gemm.a_step : kSize<T>;
    const int64_t b_step = lane_wise ? gemm.b_step : kRowBytes;

    const auto add_term = [&](int64_t at, const std::byte* b) TILEWRIGHT_INLINE_LAMBDA {
      std::array<Vec<T>, nr_vectors> b_row;
      unrolled<nr_vectors>([&](auto v)
                               TILEWRIGHT_INLINE_LAMBDA { b_row[v] = pinned(load_once<T>(b + v * kVectorBytes)); });
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<T> a_value = lane_wise ? bits_as<T>(load_bytes(a[r] + at)) : splat_from<T>(a[r] + at);
        unrolled<nr_vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
          acc[r][v] = pinned(add_product<type>(acc[r][v], a_value, b_row[v]));
        });
      });
    };
    ListPrefetcher prefetcher(*gemm.prefetches);
    for (const KSegment* segment = gemm.segments; segment != gemm.segments + gemm.segment_count; ++segment) {
      const std::byte* b = gemm.b + segment->b_row * b_step;
      int64_t at = segment->a;
      const int64_t end = at + segment->count * a_step;
      for (; at + (kUnroll - 1) * a_step < end; at += kUnroll * a_step, b += kUnroll * b_step) {
        asm("" : "+r"(at));  // One index for all the rows.
        if constexpr (!lane_wise) prefetch(b, b_prefetch);
        prefetcher.step();
        unrolled<kUnroll>([&](auto k) TILEWRIGHT_INLINE_LAMBDA { add_term(at + k * a_step, b + k * b_step); });
      }
      if constexpr (kUnroll > 1) {
        for (; at < end; at += a_step, b += b_step) {
          asm("" : "+r"(at));
          add_term(at, b);
        }
      }
    }

    prefetcher.stop(*gemm.prefetches);

    std::byte* const c = gemm.c;
    const std::byte* const c_init = gemm.c_init;
    const int64_t c_prefetch = gemm.c_prefetch;
    unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
      if (r == mr - 1 && !all) return;
      std::byte* const out = c + offsets[r].c;
      const std::byte* const before = c_init != nullptr ? c_init : out;
      if (nr_vectors == kMaxNrVectors && c_prefetch != 0) {
        for (int64_t line = 0; line < kRowBytes; line += kLineBytes) prefetch(out, c_prefetch + line);
      }
      unrolled<nr_vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        store_bytes(acc[r][v] + bits_as<T>(load_bytes(before + v * kVectorBytes)), out + v * kVectorBytes);
      });
    });
    return mr;
  }
};

template <GemmType type, int mr>
class PlaneKernel {
 public:
  static void multiply(const PlaneGemm& gemm) { from_vector<kWidest>(gemm, 0); }

 private:
  using T = Accumulator<type>;
  static constexpr int kWidest = kHas32Registers ? (mr < 4 ? 8 : 6) : (mr == 1 ? 8 : 12 / mr);

  template <int nr_vectors>
  static TILEWRIGHT_INLINE void from_vector(const PlaneGemm& gemm, int64_t vector) {
    for (; vector + nr_vectors <= gemm.n_vectors; vector += nr_vectors)
      micro_tile<nr_vectors>(gemm, vector * kVectorBytes);
    if constexpr (nr_vectors > 1) from_vector<(nr_vectors + 1) / 2>(gemm, vector);
  }

  template <int nr_vectors>
  static TILEWRIGHT_INLINE void micro_tile(const PlaneGemm& gemm, int64_t offset) {
    std::array<std::array<Vec<T>, nr_vectors>, mr> acc;
    unrolled<mr * nr_vectors>([&](auto i)
                                  TILEWRIGHT_INLINE_LAMBDA { acc[i / nr_vectors][i % nr_vectors] = splat(T{0}); });
    ListPrefetcher prefetcher(*gemm.prefetches);
    for (const PlaneTerm* term = gemm.terms; term != gemm.terms + gemm.k; ++term) {
      const std::byte* const b = unoptimised(gemm.b + offset + term->b);
      // With one row, memory is the limit, so it prefetches twice as fast.
      unrolled<mr == 1 ? 2 : 1>([&](auto) TILEWRIGHT_INLINE_LAMBDA { prefetcher.step(); });
      std::array<Vec<T>, mr> a;
      unrolled<mr>([&](auto p) TILEWRIGHT_INLINE_LAMBDA {
        a[p] = splat_from<T>(gemm.a + (term->a_column * mr + p) * kSize<T>);
      });
      unrolled<nr_vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<T> b_vector = pinned(load_once<T>(b + v * kVectorBytes));
        unrolled<mr>([&](auto p) TILEWRIGHT_INLINE_LAMBDA {
          acc[p][v] = pinned(add_product<type>(acc[p][v], a[p], b_vector));
        });
      });
    }
    prefetcher.stop(*gemm.prefetches);
    const bool overwrites = gemm.overwrites;
    unrolled<mr>([&](auto p) TILEWRIGHT_INLINE_LAMBDA {
      std::byte* const out = gemm.c + p * gemm.c_stride + offset;
      unrolled<nr_vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        std::byte* const at = out + v * kVectorBytes;
        store_bytes(overwrites ? acc[p][v] : acc[p][v] + bits_as<T>(load_bytes(at)), at);
      });
    });
  }
};

void pack_overlapping(const std::byte* from, int64_t pitch, int64_t rows, int64_t bytes, std::byte* panels) {
  constexpr int64_t kBytes = kMaxNrVectors * kVectorBytes;
  // The rows are too short and too many for the hardware's prefetchers.
  constexpr int64_t kRowsAhead = 4;
  for (int64_t row = 0; row < rows; ++row, from += pitch) {
    std::byte* to = panels + row * kBytes;
    for (int64_t next = 0; next < bytes; next += kBytes, to += rows * kBytes + kLineBytes) {
      const std::byte* const piece = from + (next < bytes - kBytes ? next : bytes - kBytes);
      for (int64_t line = 0; line < kBytes; line += kLineBytes) prefetch(piece, kRowsAhead * pitch + line);
      for (int64_t at = 0; at < kBytes; at += kVectorBytes) store_bytes(load_bytes(piece + at), to + at);
    }
  }
}

template <class T, bool keeps_error>
void combine(std::byte* totals, std::byte* terms, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kVectorBytes) {
    const auto total = bits_as<T>(load_bytes(totals + i));
    const auto term = bits_as<T>(load_bytes(terms + i));
    if constexpr (keeps_error) {
      CompensatedSum<T> acc{total};
      acc.add(term);
      store_bytes(acc.rounded, totals + i);
      store_bytes(hn::IfThenZeroElse(hn::IsNaN(acc.error), acc.error), terms + i);
    } else {
      store_bytes(total + term, totals + i);
    }
  }
}

template <bool keeps_error>
MicroKernels::Combine find_combine(DType accumulator) {
  return accumulator == DType::f64 ? combine<double, keeps_error> : combine<float, keeps_error>;
}

template <GemmType type>
using TypeTag = std::integral_constant<GemmType, type>;

template <class Visit>
TILEWRIGHT_INLINE auto with_plain_type(GemmType type, Visit visit) {
  if (type == GemmType::f32) return visit(TypeTag<GemmType::f32>());
  return type == GemmType::f64 ? visit(TypeTag<GemmType::f64>()) : visit(TypeTag<GemmType::i32>());
}

template <GemmType type, int nr_vectors = kMaxNrVectors>
MicroKernels::Gemm of_width(int64_t vectors) {
  if constexpr (nr_vectors > 1) {
    if (vectors < nr_vectors) return of_width<type, nr_vectors - 1>(vectors);
  }
  return BroadcastKernel<type, nr_vectors, false>::multiply;
}

MicroKernels::Gemm find_gemm(GemmType type, int64_t vectors) {
  if constexpr (kIsa == InstructionSet::avx512) {
    if (type == GemmType::bf16_pairs) return of_width<GemmType::bf16_pairs>(vectors);
    if (type == GemmType::bf16_pairs_widened) return of_width<GemmType::bf16_pairs_widened>(vectors);
  }
  if constexpr (kIsa != InstructionSet::sse4) {
    if (type == GemmType::i8_quads) return of_width<GemmType::i8_quads>(vectors);
  }
  if (type == GemmType::i16_pairs) return of_width<GemmType::i16_pairs>(vectors);
  return type == GemmType::f64 ? of_width<GemmType::f64>(vectors) : of_width<GemmType::f32>(vectors);
}

MicroKernels::Gemm find_lane_wise(GemmType type) {
  return with_plain_type(type, [](auto tag) { return &BroadcastKernel<tag, 1, true>::multiply; });
}

template <int most = kMaxPlanes>
MicroKernels::GemmOfPlanes find_planes(GemmType type, int64_t planes) {
  if constexpr (most > 1) {
    if (planes < most) return find_planes<most - 1>(type, planes);
  }
  return with_plain_type(type, [](auto tag) { return &PlaneKernel<tag, most>::multiply; });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const MicroKernels& MicroKernels::compiled() {
  static constexpr MicroKernels kTable{find_gemm,           find_lane_wise,    find_planes<>, cpu::pack_overlapping,
                                       find_combine<false>, find_combine<true>};
  return kTable;
}
template const MicroKernels& MicroKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
