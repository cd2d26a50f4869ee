#include "backends/cpu/gemm/few_rows_kernels.h"

#include <array>

#include "backends/cpu/gemm/vectors.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

constexpr bool kHas32Registers = MicroKernels::has_32_registers(kIsa);

/// As `prefetch`, but into the first cache.
TILEWRIGHT_INLINE void prefetch_near(const void* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset));
}

/// Calls body(mr, first_row) for groups of up to four rows, where mr is a constant.
template <class Body>
TILEWRIGHT_INLINE void for_each_row_group(int64_t m, Body body) {
  for (int64_t row = 0; row < m;) {
    const auto take = [&]<int mr>() TILEWRIGHT_INLINE_LAMBDA {
      body(std::integral_constant<int, mr>(), row);
      row += mr;
    };
    switch (m - row) {
      case 1: take.template operator()<1>(); break;
      case 2: take.template operator()<2>(); break;
      case 3:
      case 5:
      case 6: take.template operator()<3>(); break;
      default: take.template operator()<4>();
    }
  }
}

/// Memory delivers long runs fastest. So a wide B is read a few whole rows at a time, and the accumulators wait for
/// the next few rows in a buffer in the first cache.
template <class Stored>
class Axpy {
 public:
  static void multiply(const FewRowsGemm& gemm) {
    alignas(kVectorBytes) std::array<std::byte, kBufferBytes> buffer;
    const bool is_narrow = gemm.n <= 2 * kNr;
    const int64_t width = is_narrow ? gemm.n : kBufferBytes / (gemm.m * kNr * kSize<T>)*kNr;
    const int64_t depth = is_narrow ? gemm.k : kDepth;
    for (int64_t column = 0; column < gemm.n; column += width) {
      for (int64_t term = 0; term < gemm.k; term += depth) {
        const Pass pass{{column, gemm.n - column < width ? gemm.n - column : width},
                        {term, gemm.k - term < depth ? gemm.k - term : depth}};
        for_each_row_group(gemm.m, [&](auto mr, int64_t row) TILEWRIGHT_INLINE_LAMBDA {
          sweep<mr>(gemm, pass, row, buffer.data() + row * width * kSize<T>);
        });
      }
    }
  }

 private:
  using T = Wide<Stored>;
  static constexpr int kNrVectors = MicroKernels::max_nr_vectors(kIsa);
  static constexpr int64_t kNr = kNrVectors * kLanes<T>;
  static constexpr int64_t kBufferBytes = 16 << 10;
  /// The rows of B that are read side by side. More would exceed the ways of the first cache, if they lie a power
  /// of two apart.
  static constexpr int64_t kDepth = 8;

  struct Pass {
    Range columns;
    Range terms;
  };

  template <int mr>
  [[gnu::noinline]] static void sweep(const FewRowsGemm& given, const Pass& given_pass, int64_t row,
                                      std::byte* waiting) {
    const FewRowsGemm gemm = given;  // What is stored could alias the originals.
    const Pass pass = given_pass;
    const int64_t end = pass.columns.first + pass.columns.count;
    int64_t column = pass.columns.first;
    for (; column + kNr <= end; column += kNr, waiting += mr * kNr * kSize<T>)
      tile<mr, kNrVectors>(gemm, pass.terms, row, column, waiting, Unragged<Stored>(), Unragged<T>());
    for (; column < end; column += kLanes<T>, waiting += mr * kVectorBytes) {
      const int64_t lanes = end - column < kLanes<T> ? end - column : kLanes<T>;
      tile<mr, 1>(gemm, pass.terms, row, column, waiting, Ragged<Stored>(lanes), Ragged<T>(lanes));
    }
  }

  template <int mr, int vectors>
  static TILEWRIGHT_INLINE void tile(const FewRowsGemm& gemm, Range terms, int64_t row, int64_t column,
                                     std::byte* waiting, auto b_vector, auto c_vector) {
    std::array<Vec<T>, mr * vectors> acc;
    const auto each = [](auto body) TILEWRIGHT_INLINE_LAMBDA { unrolled<mr * vectors>(body); };
    if (terms.first == 0) {
      each([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] = splat(T{0}); });
    } else {
      each([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] = bits_as<T>(load_bytes(waiting + i * kVectorBytes)); });
    }
    const std::byte* const a = gemm.a + row * gemm.a_stride + terms.first * kSize<T>;
    const std::byte* const first_b = gemm.b + terms.first * gemm.b_stride + column * kSize<Stored>;
    // One row of A waits for little but a narrow B, which on Zen 5 came a tenth faster by way of the first cache.
    // Rows that lie whole pages apart would evict each other there.
    const bool into_first_cache = mr == 1 && terms.count > kDepth && gemm.b_stride % 4096 != 0;
    for (int64_t term = 0; term < terms.count; ++term) {
      const std::byte* const b = first_b + term * gemm.b_stride;
      std::array<Vec<T>, vectors> b_row;
      unrolled<vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        if constexpr (v * kStoredBytes<Stored> % kLineBytes == 0) {
          into_first_cache ? prefetch_near(b, 2 * kDepth * gemm.b_stride + v * kStoredBytes<Stored>)
                           : prefetch(b, kDepth * gemm.b_stride + v * kStoredBytes<Stored>);
        }
        b_row[v] = pinned(b_vector.load(b + v * kStoredBytes<Stored>));
      });
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<T> a_value = splat_from<T>(a + r * gemm.a_stride + term * kSize<T>);
        unrolled<vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
          acc[r * vectors + v] = pinned(hn::MulAdd(a_value, b_row[v], acc[r * vectors + v]));
        });
      });
    }
    if (terms.first + terms.count < gemm.k)
      return each([&](auto i) TILEWRIGHT_INLINE_LAMBDA { store_bytes(acc[i], waiting + i * kVectorBytes); });
    each([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      std::byte* const c =
          gemm.c + (row + i / vectors) * gemm.c_stride + column * kSize<T> + i % vectors * kVectorBytes;
      c_vector.store(acc[i] + (gemm.accumulates ? c_vector.load(c) : splat(T{0})), c);
    });
  }
};

/// Adds each vector's lanes, in the same order for all, and stores the sums side by side with room to spare. Each
/// round adds adjacent lanes, and so joins two vectors into one. `lanes` is what each sum has left.
template <class T, int64_t lanes, std::size_t count>
TILEWRIGHT_INLINE void store_lane_sums(const std::array<Vec<T>, count>& vectors, T* sums) {
  if constexpr (lanes == 1) {
    unrolled<count>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { store_bytes(vectors[i], sums + i * kLanes<T>); });
  } else {
    std::array<Vec<T>, (count + 1) / 2> joined;
    unrolled<(count + 1) / 2>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      const Vec<T> low = vectors[2 * i];
      const Vec<T> high = vectors[2 * i + 1 < count ? 2 * i + 1 : 2 * i];
      joined[i] = hn::ConcatEven(Tag<T>(), high, low) + hn::ConcatOdd(Tag<T>(), high, low);
    });
    store_lane_sums<T, lanes / 2>(joined, sums);
  }
}

/// Each element of C has an accumulator of its own, whose lanes are added at the end.
template <class Stored>
class Dot {
 public:
  static void multiply(const FewRowsGemm& gemm) {
    // The columns of a group stay in the first cache while all the rows pass.
    for (int64_t column = 0; column < gemm.n; column += kGroup) {
      for_each_row_group(gemm.m, [&](auto mr, int64_t row) TILEWRIGHT_INLINE_LAMBDA {
        constexpr int kNr = mr * kGroup <= (kHas32Registers ? 16 : 8) ? kGroup
                            : kHas32Registers || mr == 2              ? kGroup / 2
                                                                      : kGroup / 4;
        for (int64_t first = column; first < column + kGroup && first < gemm.n; first += kNr)
          tile<mr, kNr>(gemm, row, first);
      });
    }
  }

 private:
  using T = Wide<Stored>;
  static constexpr int kGroup = 8;

  /// Columns beyond the last repeat it, and are not stored.
  template <int mr, int nr>
  [[gnu::noinline]] static void tile(const FewRowsGemm& gemm, int64_t row, int64_t column) {
    const int64_t columns = gemm.n - column < nr ? gemm.n - column : nr;
    std::array<const std::byte*, mr> a;
    std::array<const std::byte*, nr> b;
    std::array<Vec<T>, mr * nr> acc;
    unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA { a[r] = unoptimised(gemm.a + (row + r) * gemm.a_stride); });
    unrolled<nr>([&](auto j) TILEWRIGHT_INLINE_LAMBDA {
      b[j] = unoptimised(gemm.b + (column + (j < columns ? j : columns - 1)) * gemm.b_stride);
    });
    unrolled<mr * nr>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] = splat(T{0}); });

    const auto add_terms = [&](int64_t term, auto a_vector, auto b_vector) TILEWRIGHT_INLINE_LAMBDA {
      std::array<Vec<T>, mr> a_values;
      unrolled<mr>([&](auto r)
                       TILEWRIGHT_INLINE_LAMBDA { a_values[r] = pinned(a_vector.load(a[r] + term * kSize<T>)); });
      unrolled<nr>([&](auto j) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<T> b_values = pinned(b_vector.load(b[j] + term * kSize<Stored>));
        unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
          acc[r * nr + j] = pinned(hn::MulAdd(a_values[r], b_values, acc[r * nr + j]));
        });
      });
    };
    const int64_t k = gemm.k;
    int64_t term = 0;
    for (; term + kLanes<T> <= k; term += kLanes<T>) {
      asm("" : "+r"(term));  // One index for all the rows and columns.
      add_terms(term, Unragged<T>(), Unragged<Stored>());
    }
    if (term < k) add_terms(term, Ragged<T>(k - term), Ragged<Stored>(k - term));

    std::array<T, mr * nr + kLanes<T>> sums;
    store_lane_sums<T, kLanes<T>>(acc, sums.data());
    const bool accumulates = gemm.accumulates;
    const int64_t c_stride = gemm.c_stride;
    std::byte* const c = gemm.c + row * c_stride + column * kSize<T>;
    const auto store_columns = [&](auto count) TILEWRIGHT_INLINE_LAMBDA {
      unrolled<mr>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
        T* const out = reinterpret_cast<T*>(c + r * c_stride);
        if (accumulates) {
          for (int j = 0; j < count; ++j) out[j] += sums[r * nr + j];
        } else {
          for (int j = 0; j < nr; ++j) {
            if (j < count) out[j] = sums[r * nr + j];
          }
        }
      });
    };
    columns == nr ? store_columns(std::integral_constant<int, nr>()) : store_columns(columns);
  }
};

FewRowsKernels::Gemm find_axpy(DType b) {
  return with_float_type(b, []<class Stored>(Stored) { return &Axpy<Stored>::multiply; });
}

FewRowsKernels::Gemm find_dot(DType b) {
  return with_float_type(b, []<class Stored>(Stored) { return &Dot<Stored>::multiply; });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const FewRowsKernels& FewRowsKernels::compiled() {
  static constexpr FewRowsKernels kTable{find_axpy, find_dot};
  return kTable;
}
template const FewRowsKernels& FewRowsKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
