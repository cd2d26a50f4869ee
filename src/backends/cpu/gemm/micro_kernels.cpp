#include "backends/cpu/gemm/micro_kernels.h"

#include <array>
#include <utility>

#include "backends/cpu/gemm/vectors.h"
#include "backends/cpu/simd/activations.h"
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

/// The result is pinned, so that the products stay in the order in which they are written.
template <GemmType type, class V>
TILEWRIGHT_INLINE V add_product(V acc, V a, V b) {
  if constexpr (type == GemmType::i32) {
    return pinned(acc + a * b);
  } else if constexpr (type == GemmType::i16_pairs) {
    return pinned(dot_i16_pairs(acc, a, b));
  } else if constexpr (type == GemmType::i8_quads) {
    return pinned(dot_i8_quads(acc, a, b));
  } else if constexpr (type == GemmType::bf16_pairs) {
    return pinned(dot_bf16_pairs(acc, a, b));
  } else if constexpr (type == GemmType::bf16_pairs_widened) {
    return pinned(dot_widened_bf16_pairs(acc, a, b));
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // The accumulator stays in its register. GCC would move it to an operand's, and copy it back.
    if constexpr (type == GemmType::f64) {
      asm volatile("vfmadd231pd %2, %1, %0" : "+v"(acc.raw) : "v"(a.raw), "v"(b.raw));
    } else {
      asm volatile("vfmadd231ps %2, %1, %0" : "+v"(acc.raw) : "v"(a.raw), "v"(b.raw));
    }
    return acc;
#else
    return pinned(hn::MulAdd(a, b, acc));
#endif
  }
}

/// Keeps a PrefetchList's position in a register for the length of one loop over k.
class ListPrefetcher {
 public:
  TILEWRIGHT_INLINE explicit ListPrefetcher(const PrefetchList* list)
      : next_(list != nullptr ? list->next : PrefetchList::kNothing.data()) {}

  TILEWRIGHT_INLINE void step() {
    prefetch(next_, static_cast<int64_t>(*next_));
    ++next_;
  }
  TILEWRIGHT_INLINE void stop(PrefetchList* list) const {
    if (list != nullptr) list->next = next_ < list->end ? next_ : list->end;
  }

 private:
  const std::uintptr_t* next_;
};

/// The accumulators of mr rows, and their way out to C.
template <class T, int mr, int nr_vectors>
class MicroTile {
 public:
  std::array<std::array<Vec<T>, nr_vectors>, mr> acc;

  /// Calls body(accumulator, row, vector) for each.
  template <class Body>
  TILEWRIGHT_INLINE void each(Body body) {
#pragma GCC unroll 8
    for (int r = 0; r < mr; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < nr_vectors; ++v) body(acc[r][v], r, v);
    }
  }

  /// row_of(r) is a row's number in the whole call, and offsets[r] its offset in C.
  template <bool has_epilogue>
  TILEWRIGHT_INLINE void finish(const MicroGemm& gemm, auto row_of, const std::array<int64_t, mr>& offsets) {
    const Last last(gemm.n == 0 ? kLanes<T> : gemm.n - (nr_vectors - 1) * kLanes<T>);
    std::byte* const c = gemm.c;
    const int64_t c_prefetch = gemm.c_prefetch;
    if (const std::byte* const c_init = gemm.c_init) {
      add_to_all_rows(c_init, Unragged<Lane>());
    } else {
      each_in_c(c, offsets,
                [&](Vec<T>& x, const std::byte* row, int v) TILEWRIGHT_INLINE_LAMBDA { x += load(row, v, last); });
    }
    if constexpr (has_epilogue) {
      if (gemm.epilogue != nullptr)
        apply(*gemm.epilogue, row_of, gemm.rows != nullptr, offsets, c_prefetch != 0, last);
    }
    if (c_prefetch != 0)
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { prefetch_row(c, offsets[r] + c_prefetch); });
    each_in_c(c, offsets, [&](Vec<T>& x, std::byte* row, int v) TILEWRIGHT_INLINE_LAMBDA {
      std::byte* const to = row + v * kVectorBytes;
      v + 1 < nr_vectors ? store_bytes(x, to) : last.store(bits_as<Lane>(x), to);
    });
  }

 private:
  /// Integers are moved as floats.
  using Lane = Wide<T>;
  using Last = Ragged<Lane>;

  /// Calls body(accumulator, its row of C, vector). Each row's address is worked out anew and hidden from the
  /// compiler, which would otherwise keep the address of every vector from its load to its store, on the stack.
  template <class Body>
  TILEWRIGHT_INLINE void each_in_c(std::byte* c, const std::array<int64_t, mr>& offsets, Body body) {
    asm volatile("" : "+r"(c));
    unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
      std::byte* const row = unoptimised(c + offsets[r]);
      unrolled<nr_vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { body(acc[r][v], row, v); });
    });
  }

  static TILEWRIGHT_INLINE Vec<T> load(const std::byte* row, int v, const auto& last) {
    const std::byte* const from = row + v * kVectorBytes;
    return v + 1 < nr_vectors ? bits_as<T>(load_bytes(from)) : bits_as<T>(last.load(from));
  }

  static TILEWRIGHT_INLINE void prefetch_row(const std::byte* base, int64_t offset) {
    for (int64_t line = 0; line < nr_vectors * kVectorBytes; line += kLineBytes) prefetch(base, offset + line);
  }

  TILEWRIGHT_INLINE void add_to_all_rows(const std::byte* row, const auto& last) {
    each([&](Vec<T>& x, int, int v) TILEWRIGHT_INLINE_LAMBDA { x += load(row, v, last); });
  }

  template <class Function>
  TILEWRIGHT_INLINE void map(Function function) {
    each([&](Vec<T>& x, int, int) TILEWRIGHT_INLINE_LAMBDA { x = pinned(function(x)); });
  }

  TILEWRIGHT_INLINE void apply(const MicroEpilogue& epilogue, auto row_of, bool is_indirect,
                               const std::array<int64_t, mr>& offsets, bool prefetches, const Last& last) {
    if (epilogue.column_bias != nullptr) add_to_all_rows(epilogue.column_bias, last);
    if (const std::byte* const bias = epilogue.row_bias) {
      each([&](Vec<T>& x, int r, int)
               TILEWRIGHT_INLINE_LAMBDA { x += splat_from<T>(bias + row_of(r) * kSize<T>); });
    }
    if (epilogue.residual != nullptr) {
      each([&](Vec<T>& x, int r, int v) TILEWRIGHT_INLINE_LAMBDA {
        const std::byte* const row =
            epilogue.residual + (is_indirect ? offsets[r] : row_of(r) * epilogue.residual_stride);
        if (v == 0 && prefetches) prefetch_row(row, mr * epilogue.residual_stride);
        x += load(row, v, last);
      });
    }
    const SimpleEpilogue& activation = epilogue.activation;
    if (activation.function == SimpleEpilogue::Function::relu) {
      map([](Vec<T> x) TILEWRIGHT_INLINE_LAMBDA { return math::relu(x); });
    } else if (activation.function == SimpleEpilogue::Function::leaky_relu) {
      const Vec<T> slope = splat(static_cast<T>(activation.slope));
      map([&](Vec<T> x) TILEWRIGHT_INLINE_LAMBDA { return math::leaky_relu(x, slope); });
    } else if (activation.function == SimpleEpilogue::Function::clamp) {
      const Vec<T> low = splat(static_cast<T>(activation.low));
      const Vec<T> high = splat(static_cast<T>(activation.high));
      map([&](Vec<T> x) TILEWRIGHT_INLINE_LAMBDA { return math::clamp(x, low, high); });
    }
  }
};

/// Walks down the rows of C, a micro-tile at a time. Its accumulators stay in registers for all the segments.
template <GemmType type, int nr_vectors, bool lane_wise>
class BroadcastKernel {
 public:
  static void multiply(const MicroGemm& gemm) {
    Ahead ahead = Ahead::of(gemm);
    if (gemm.b_copy == nullptr) return from_row(0, gemm, ahead);
    const int64_t row = micro_tiles<kMr>(gemm, 0, 1, ahead);
    MicroGemm rest = gemm;
    rest.b = std::exchange(rest.b_copy, nullptr);
    rest.b_step = MicroGemm::kDense;
    from_row(row, rest, ahead);
  }

 private:
  using T = Accumulator<type>;
  static constexpr int kMr = MicroKernels::mr(kIsa, nr_vectors);
  static constexpr int64_t kRowBytes = nr_vectors * kVectorBytes;
  /// With few accumulators, the loop's own instructions would compete with the multiply-adds. With 16 registers,
  /// though, GCC spills accumulators in an unrolled loop: AVX2 fell from 96% of the peak to 71% or 87% on Zen 5.
  static constexpr int kUnroll = !lane_wise && kHas32Registers && nr_vectors <= 2 ? 2 : 1;
  static constexpr bool kHasEpilogue = !lane_wise && std::is_floating_point_v<T>;
  /// To save code, the other types have micro-tiles of even heights only, and may compute a last row twice.
  static constexpr bool kHasEveryHeight = !lane_wise && type == GemmType::f32;

  /// Prefetches the next panel of B, at `offset` from the row that is being read.
  struct Ahead {
    /// If k is one segment, each micro-tile takes an equal share of the panel. A burst in the first few exceeds
    /// what memory delivers, which cost up to 9% on Zen 5. Otherwise the first few each take one line from every
    /// row.
    static Ahead of(const MicroGemm& gemm) {
      if (gemm.b_prefetch == 0) return {};
      constexpr int64_t kPassBytes = kUnroll * kRowBytes;
      constexpr int64_t kLines = (kPassBytes + kLineBytes - 1) / kLineBytes;
      const int64_t tiles = gemm.m / kMr;
      const bool is_one_segment = gemm.segments == nullptr || gemm.segment_count == 1;
      if (!is_one_segment || tiles <= kLines) return {gemm.b_prefetch, 0, kLineBytes, kLines};
      const int64_t k = gemm.segments != nullptr ? gemm.segments->count : gemm.k;
      const int64_t step = (kPassBytes + tiles - 1) / tiles;
      return {gemm.b_prefetch, step - kPassBytes, step * (k / kUnroll), tiles};
    }

    void next_tile() {
      offset += tile_step;
      if (--tiles <= 0) *this = {};
    }

    int64_t offset = 0;
    int64_t drift = 0;  ///< What each pass of the loop over k adds to the offset.
    int64_t tile_step = 0;
    int64_t tiles = 0;  ///< Those that have yet to prefetch.
  };

  static void from_row(int64_t row, const MicroGemm& gemm, Ahead& ahead) {
    if constexpr (kMr == 6 && kHasEveryHeight && kHas32Registers) {
      // Three micro-tiles would prefetch only three of the four lines in each row of the next panel. Where B comes
      // from memory, four shorter ones were 9% faster on Zen 5.
      if (row == 0 && gemm.b_prefetch != 0 && gemm.m >= 16 && gemm.m <= 18) row = micro_tiles<4>(gemm, 0, 3, ahead);
    }
    while (row < gemm.m) {
      const int64_t left = gemm.m - row;
      // Two rows alone would wait for their own accumulators, so the last rows are shared out more evenly.
      row += left > kMr + 2 ? micro_tiles<kMr>(gemm, row, (left - 3) / kMr, ahead)
                            : up_to<kMr>(left > kMr ? kMr - 2 : left, gemm, row, ahead);
    }
  }

  template <int mr>
  static TILEWRIGHT_INLINE int64_t up_to(int64_t rows, const MicroGemm& gemm, int64_t first, Ahead& ahead) {
    constexpr int kFewer = mr - (kHasEveryHeight ? 1 : 2);
    if constexpr (kFewer > 0) {
      if (rows <= kFewer) return up_to<kFewer>(rows, gemm, first, ahead);
    }
    return micro_tiles<mr>(gemm, first, 1, ahead);
  }

  /// Returns the number of rows. With 16 or 27 terms, a call for each micro-tile cost up to 9% on Zen 5.
  template <int mr>
  [[gnu::noinline]] static int64_t micro_tiles(const MicroGemm& gemm, int64_t first, int64_t count, Ahead& ahead) {
    for (int64_t row = first; row < first + count * mr; row += mr, ahead.next_tile())
      micro_tile<mr>(gemm, row, ahead);
    return count * mr;
  }

  template <int mr>
  static TILEWRIGHT_INLINE void micro_tile(const MicroGemm& gemm, int64_t first, Ahead ahead) {
    const auto row_of = [&](int r) TILEWRIGHT_INLINE_LAMBDA {
      return first + (kHasEveryHeight || r < mr - 1 || first + mr <= gemm.m ? r : r - 1);
    };
    std::array<const std::byte*, mr> a;
    if (gemm.rows != nullptr) {
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { a[r] = gemm.a + gemm.rows[row_of(r)].a; });
    } else {
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { a[r] = gemm.a + row_of(r) * gemm.a_stride; });
    }
    unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { a[r] = unoptimised(a[r]); });
    MicroTile<T, mr, nr_vectors> tile;
    tile.each([](Vec<T>& x, int, int) TILEWRIGHT_INLINE_LAMBDA { x = splat(T{0}); });

    const auto add_term = [&](int64_t at, const std::byte* b) TILEWRIGHT_INLINE_LAMBDA {
      std::array<Vec<T>, nr_vectors> b_row;
#pragma GCC unroll 4
      for (int v = 0; v < nr_vectors; ++v) b_row[v] = pinned(load_once<T>(b + v * kVectorBytes));
#pragma GCC unroll 8
      for (int r = 0; r < mr; ++r) {
        const Vec<T> a_value = lane_wise ? bits_as<T>(load_bytes(a[r] + at)) : splat_from<T>(a[r] + at);
#pragma GCC unroll 4
        for (int v = 0; v < nr_vectors; ++v) tile.acc[r][v] = add_product<type>(tile.acc[r][v], a_value, b_row[v]);
      }
      return b_row;
    };
    const KSegment whole{0, 0, gemm.k};
    const KSegment* segment = gemm.segments != nullptr ? gemm.segments : &whole;
    const KSegment* const end = segment + (gemm.segments != nullptr ? gemm.segment_count : 1);
    ListPrefetcher prefetcher(gemm.prefetches);
    if (!lane_wise && gemm.a_step == MicroGemm::kDense && gemm.b_step == MicroGemm::kDense) {
      for (; segment != end; ++segment) {
        const std::byte* b = gemm.b + segment->b_row * kRowBytes;
        int64_t at = segment->a;
        const int64_t last = at + (segment->count - kUnroll) * kSize<T>;
        int64_t next_b = reinterpret_cast<std::intptr_t>(b) + ahead.offset;
        const int64_t next_b_step = kUnroll * kRowBytes + ahead.drift;
        for (; at <= last; at += kUnroll * kSize<T>, b += kUnroll * kRowBytes) {
          asm("" : "+r"(at));  // One index for all the rows.
          prefetch(nullptr, next_b);
          next_b += next_b_step;
          prefetcher.step();
          unrolled<kUnroll>([&](auto k)
                                TILEWRIGHT_INLINE_LAMBDA { add_term(at + k * kSize<T>, b + k * kRowBytes); });
        }
        if constexpr (kUnroll > 1) {
          for (; at < last + kUnroll * kSize<T>; at += kSize<T>, b += kRowBytes) {
            asm("" : "+r"(at));
            add_term(at, b);
          }
        }
      }
    } else if (kHasEpilogue && mr == kMr && gemm.b_copy != nullptr) {
      const int64_t b_step = gemm.b_step;
      const int64_t last = gemm.k * kSize<T>;
      const std::byte* b = gemm.b;
      std::byte* copy = gemm.b_copy;
      for (int64_t at = 0; at < last; at += kSize<T>, b += b_step, copy += kRowBytes) {
        asm("" : "+r"(at));
        const auto b_row = add_term(at, b);
        unrolled<nr_vectors>([&](auto v)
                                 TILEWRIGHT_INLINE_LAMBDA { store_bytes(b_row[v], copy + v * kVectorBytes); });
      }
    } else {
      const int64_t a_step = gemm.a_step == MicroGemm::kDense ? kSize<T> : gemm.a_step;
      const int64_t b_step = gemm.b_step == MicroGemm::kDense ? kRowBytes : gemm.b_step;
      for (; segment != end; ++segment) {
        const std::byte* b = gemm.b + segment->b_row * b_step;
        for (int64_t at = segment->a, left = segment->count; left > 0; --left, at += a_step, b += b_step) {
          asm("" : "+r"(at));
          prefetcher.step();
          add_term(at, b);
        }
      }
    }
    prefetcher.stop(gemm.prefetches);

    // Every row is loaded before any is stored, so a row that was computed twice is stored twice, alike.
    std::array<int64_t, mr> offsets;
    if (gemm.rows != nullptr) {
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { offsets[r] = gemm.rows[row_of(r)].c; });
    } else {
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { offsets[r] = row_of(r) * gemm.c_stride; });
    }
    tile.template finish<kHasEpilogue>(gemm, row_of, offsets);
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
    ListPrefetcher prefetcher(gemm.prefetches);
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
        unrolled<mr>([&](auto p)
                         TILEWRIGHT_INLINE_LAMBDA { acc[p][v] = add_product<type>(acc[p][v], a[p], b_vector); });
      });
    }
    prefetcher.stop(gemm.prefetches);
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
  static constexpr MicroKernels kTable{find_gemm, find_lane_wise, find_planes<>, find_combine<false>,
                                       find_combine<true>};
  return kTable;
}
template const MicroKernels& MicroKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
