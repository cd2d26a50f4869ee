// Pooling along rows, with a window per lane. A few rows at a time are widened and padded in the first cache, so
// that the loop over taps knows no borders.
#pragma once

#include "backends/cpu/max_pool/keys.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Each kind of Taps gives visit(keys, offset) the taps of a vector's windows in turn, from the first window's
/// start.

struct AdjacentWindows {
  int64_t kernel;
  int64_t dilation;

  template <class Key, class Visit>
  TILEWRIGHT_INLINE void each(const Key* start, Visit visit) const {
    visit(load_keys<Key>(start), std::true_type());
    for (int64_t tap = 1; tap < kernel; ++tap) visit(load_keys<Key>(start + tap * dilation), std::false_type());
  }
};

/// Stride 2, and adjacent taps.
template <int kernel>
struct AlternateWindows {
  static constexpr int64_t dilation = 1;

  template <class Key, class Visit>
  TILEWRIGHT_INLINE void each(const Key* start, Visit visit) const {
    const Tag<Key> tag;
    const auto low = load_keys<Key>(start);
    const auto high = load_keys<Key>(start + kLanes<Key>);
    visit(hn::ConcatEven(tag, high, low), std::true_type());
    visit(hn::ConcatOdd(tag, high, low), std::false_type());
    if constexpr (kernel == 3) {
      visit(hn::ConcatEven(tag, load_keys<Key>(start + kLanes<Key> + 2), load_keys<Key>(start + 2)),
            std::false_type());
    }
  }
};

/// Any stride: 16 bytes of each window are loaded, and transposed into as many taps as they hold.
struct SpacedWindows {
  int64_t kernel;
  int64_t dilation;
  int64_t stride;

  template <class Key, class Visit>
  TILEWRIGHT_INLINE void each(const Key* start, Visit visit) const {
    constexpr int64_t kSide = kBlockBytes / kSize<Key>;
    const auto taps_at = [&](int64_t tap) TILEWRIGHT_INLINE_LAMBDA {
      std::array<Vec<Key>, kSide> square;
#pragma GCC unroll 4
      for (int64_t i = 0; i < kSide; ++i)
        square[i] = gather_blocks(start + tap * dilation + i * stride, kSide * stride);
      transpose_squares(square);
      return square;
    };
    if (dilation > 1) {
      visit(taps_at(0)[0], std::true_type());
      for (int64_t tap = 1; tap < kernel; ++tap) visit(taps_at(tap)[0], std::false_type());
      return;
    }
    const auto visit_square = [&](int64_t tap, auto is_first) TILEWRIGHT_INLINE_LAMBDA {
      const auto square = taps_at(tap);
      visit(square[0], is_first);
#pragma GCC unroll 4
      for (int64_t i = 1; i < kSide; ++i) {
        if (tap + i < kernel) visit(square[i], std::false_type());
      }
    };
    visit_square(0, std::true_type());
    for (int64_t tap = kSide; tap < kernel; tap += kSide) visit_square(tap, std::false_type());
  }
};

template <class Key, bool indexed>
struct StagedRows {
  using Index = IndexOf<Key>;

  /// `row_indices` has the index of each row's cell 0.
  template <class Taps>
  static TILEWRIGHT_INLINE void pool_with(const FirstPass& pass, const Index* row_indices, int64_t rows,
                                          Winners out, Taps taps) {
    const WindowAxis axis = pass.axes[kWidth];
    const Range windows = pass.windows[kWidth];
    const int64_t pitch = pass.pitch;
    const auto step = splat(static_cast<Index>(taps.dilation));
    // From the right, so that what the last vector of a row writes past it is overwritten.
    for (int64_t first = round_down(windows.count - 1, kLanes<Key>); first >= 0; first -= kLanes<Key>) {
      std::array<Index, kLanes<Key>> starts{};
      std::array<Index, kLanes<Key>> first_inside{};
      if constexpr (indexed) {
        const int64_t start = axis.start(windows.first + first);
        for (int64_t lane = 0; lane < kLanes<Key>; ++lane)
          starts[lane] = static_cast<Index>(start + lane * axis.stride);
        for (int64_t lane = 0; axis.dilation > 1 && lane < kLanes<Key> && starts[lane] < 0; ++lane) {
          first_inside[lane] = static_cast<Index>(axis.taps(windows.first + first + lane).first);
        }
      }
      const auto start_columns = load_keys<Index>(starts.data());
      const auto least_columns = load_keys<Index>(first_inside.data());
      const Key* row = reinterpret_cast<const Key*>(pass.staging) + first * axis.stride;
      for (int64_t r = 0; r < rows; ++r, row += pitch) {
        Best<Key, indexed> best{splat<Key>(0), start_columns};
        auto columns = start_columns;
        taps.each(row, [&](Vec<Key> keys, auto is_first) TILEWRIGHT_INLINE_LAMBDA {
          if constexpr (is_first) {
            best.key = keys;
          } else {
            columns = columns + step;
            best.meet(keys, columns);
          }
        });
        best.index = hn::Max(best.index, least_columns) + splat(row_indices[r]);
        best.write(out, r * windows.count + first);
      }
    }
  }

  [[gnu::noinline]] static void pool(const FirstPass& pass, const Index* row_indices, int64_t rows, Winners out) {
    const auto with = [&](auto taps) TILEWRIGHT_INLINE_LAMBDA { pool_with(pass, row_indices, rows, out, taps); };
    const WindowAxis& axis = pass.axes[kWidth];
    if (axis.stride == 1)
      return axis.kernel == 3 ? with(AdjacentWindows{3, axis.dilation})
                              : with(AdjacentWindows{axis.kernel, axis.dilation});
    if (axis.stride == 2 && axis.dilation == 1 && axis.kernel == 2) return with(AlternateWindows<2>{});
    if (axis.stride == 2 && axis.dilation == 1 && axis.kernel == 3) return with(AlternateWindows<3>{});
    with(SpacedWindows{axis.kernel, axis.dilation, axis.stride});
  }
};

template <class Stored, bool indexed>
void pool_rows(const FirstPass& pass, Winners out) {
  using Key = WideKey<Stored>;
  constexpr int64_t kStep = kLanes<Key>;
  const Box cells = pass.cells;
  const BoxView x = pass.x;
  const Range windows = pass.windows[kWidth];
  const int64_t count = cells[kWidth].count;
  const int64_t left = cells[kWidth].first - pass.axes[kWidth].start(windows.first);
  const int64_t reach = pass.axes[kWidth].reach(windows.count);
  const int64_t ahead = pass.prefetch_bytes;

  std::array<IndexOf<Key>, FirstPass::kMostStagedRows> row_indices;
  int64_t staged = 0;
  const auto pool_staged = [&]() TILEWRIGHT_INLINE_LAMBDA {
    StagedRows<Key, indexed>::pool(pass, row_indices.data(), staged, out);
    out.keys += staged * windows.count * kSize<Key>;
    if constexpr (indexed) out.indices += staged * windows.count * kSize<Key>;
    staged = 0;
  };
  for (int64_t channel = 0; channel < cells[kChannel].count; ++channel) {
    for (int64_t slice = 0; slice < cells[kDepth].count; ++slice) {
      const int64_t first_row = (cells[kDepth].first + slice) * pass.axes[kHeight].length + cells[kHeight].first;
      for (int64_t row = 0; row < cells[kHeight].count; ++row) {
        const auto* const from = reinterpret_cast<const Stored*>(
            x.corner + channel * x.strides[kChannel] + slice * x.strides[kDepth] + row * x.strides[kHeight]);
        Key* const padded = reinterpret_cast<Key*>(pass.staging) + staged * pass.pitch;
        Key* const to = padded + left;
        for (int64_t i = 0; i < left; i += kStep) store_keys(splat(kNoKey<Key>), padded + i);
        for (int64_t i = left + count; i < reach; i += kStep) store_keys(splat(kNoKey<Key>), padded + i);
        if (count >= kStep) {
          int64_t i = 0;
          for (; i + 2 * kStep <= count; i += 2 * kStep) {
            prefetch(from + i, ahead);
            if constexpr (kVectorBytes == kLineBytes) prefetch(from + i + kStep, ahead);
            store_keys(load_keys<Key>(from + i), to + i);
            store_keys(load_keys<Key>(from + i + kStep), to + i + kStep);
          }
          prefetch(from + count - 1, ahead);
          if (i + kStep < count) store_keys(load_keys<Key>(from + i), to + i);
          if (i < count) store_keys(load_keys<Key>(from + count - kStep), to + count - kStep);
        } else if constexpr (std::is_same_v<Key, Stored>) {
          copy_few<kVectorBytes / 2>(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to),
                                     count * kSize<Key>);
        } else {
          for (int64_t i = 0; i < count; ++i) to[i] = load_key<Key>(from + i);
        }
        row_indices[staged] = static_cast<IndexOf<Key>>((first_row + row) * pass.axes[kWidth].length);
        if (++staged == pass.staged_rows) pool_staged();
      }
    }
  }
  if (staged > 0) pool_staged();
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
