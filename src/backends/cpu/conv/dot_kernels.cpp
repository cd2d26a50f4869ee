#include "backends/cpu/conv/dot_kernels.h"

#include <array>

#include "backends/cpu/simd/across_lanes.h"
#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

// A block's sums, with a vector for each filter and one of cells, fit 16 registers.
constexpr int kRows = 4;
constexpr int kMostFilters = 3;

/// Rows beyond the last repeat it, and are not stored.
template <class Stored, int filters>
TILEWRIGHT_INLINE void multiply_block(const DotProducts& product, int64_t first_row, int64_t first_filter) {
  using T = Wide<Stored>;
  const int64_t rows_left = product.row_count - first_row;
  const IndirectRow* const rows = product.rows + first_row;
  const std::byte* const weights = product.filters + first_filter * product.filter_pitch;
  std::array<const std::byte*, kRows> cells;
  std::array<std::array<Vec<T>, filters>, kRows> sums;
  unrolled<kRows>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
    cells[r] = product.cells + rows[r < rows_left ? r : rows_left - 1].a;
    unrolled<filters>([&](auto f) TILEWRIGHT_INLINE_LAMBDA { sums[r][f] = splat(T{0}); });
  });

  for (const KSegment* run = product.runs; run != product.runs + product.run_count; ++run) {
    const auto add_terms = [&](int64_t term, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      std::array<Vec<T>, filters> taps;
      unrolled<filters>([&](auto f) TILEWRIGHT_INLINE_LAMBDA {
        taps[f] =
            load(reinterpret_cast<const Stored*>(weights + f * product.filter_pitch) + run->b_row + term, extent);
      });
      unrolled<kRows>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<T> values = load(reinterpret_cast<const Stored*>(cells[r] + run->a) + term, extent);
        if (product.ahead != 0) prefetch(cells[r] + run->a, term * kSize<Stored> + product.ahead);
        unrolled<filters>([&](auto f)
                              TILEWRIGHT_INLINE_LAMBDA { sums[r][f] = hn::MulAdd(values, taps[f], sums[r][f]); });
      });
    };
    int64_t term = 0;
    for (; term + kLanes<T> <= run->count; term += kLanes<T>) add_terms(term, Whole{});
    if (term < run->count) add_terms(term, Part{run->count - term});
  }

  constexpr int kSide = kBlockBytes / kSize<T>;
  std::array<std::array<T, kRows>, filters> totals;
  unrolled<filters * kRows / kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kFilter = i % filters;
    constexpr int kFirst = i / filters * kSide;
    store_bytes(across_lanes<T>([&](int r) TILEWRIGHT_INLINE_LAMBDA { return sums[kFirst + r][kFilter]; },
                                [](auto a, auto b) TILEWRIGHT_INLINE_LAMBDA { return a + b; }),
                &totals[kFilter][kFirst]);
  });
  // The totals are read back from memory, which is quicker than extracting each lane.
  const auto& stored = *unoptimised(&totals);
  unrolled<kRows>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
    if (r >= rows_left) return;
    T* const out = reinterpret_cast<T*>(product.sums + rows[r].c) + first_filter;
    unrolled<filters>([&](auto f) TILEWRIGHT_INLINE_LAMBDA { out[f] += stored[f][r]; });
  });
}

template <class Stored>
void multiply(const DotProducts& product) {
  for (int64_t row = 0; row < product.row_count; row += kRows) {
    int64_t filter = 0;
    for (; filter + kMostFilters <= product.filter_count; filter += kMostFilters)
      multiply_block<Stored, kMostFilters>(product, row, filter);
    if (product.filter_count - filter == 2) multiply_block<Stored, 2>(product, row, filter);
    if (product.filter_count - filter == 1) multiply_block<Stored, 1>(product, row, filter);
  }
}

DotKernels::Multiply find_multiply(DType stored) {
  return with_float_type(stored, []<class Stored>(Stored) { return &multiply<Stored>; });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const DotKernels& DotKernels::compiled() {
  static constexpr DotKernels kTable{find_multiply};
  return kTable;
}
template const DotKernels& DotKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
