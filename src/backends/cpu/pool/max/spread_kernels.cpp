// Gradients that need no sums in memory: each vector of the result is put together in registers, and stored once.
#include "backends/cpu/pool/max/keys.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

constexpr int64_t kStep = kLanes<float>;

/// All ones in the lanes whose index is `wanted`, which for 64-bit indices takes two vectors.
template <class Index>
TILEWRIGHT_INLINE Vec<float> matches(const Index* indices, const Vec<Index>* wanted) {
  const auto equal = [&](int i) TILEWRIGHT_INLINE_LAMBDA {
    return bits_as<float>(
        hn::VecFromMask(Tag<Index>(), load_keys<Index>(indices + i * kLanes<Index>) == wanted[i]));
  };
  if constexpr (kSize<Index> == 4) {
    return equal(0);
  } else {
    return in_order_after_split(split_pairs(equal(0), equal(1)).even);
  }
}

template <class Stored, std::size_t n>
TILEWRIGHT_INLINE void store_sums(const std::array<Vec<float>, n>& sums, Stored* to, bool stream) {
  const auto store_with = [&](bool streaming) TILEWRIGHT_INLINE_LAMBDA {
    if constexpr (std::is_same_v<Stored, BF16> && n % 2 == 0) {
      unrolled<n / 2>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        const auto [even, odd] = split_pairs(sums[2 * i], sums[2 * i + 1]);
        const auto rounded = in_order_after_split(round_pairs(even, odd));
        streaming ? stream_bytes(rounded, to + 2 * i * kStep) : store_bytes(rounded, to + 2 * i * kStep);
      });
    } else {
      unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { store(sums[i], to + i * kStep, Whole{}, streaming); });
    }
  };
  stream ? store_with(true) : store_with(false);
}

/// The windows over each cell in turn, counted from the first of some.
class WindowsOver {
 public:
  TILEWRIGHT_INLINE WindowsOver(const WindowAxis& axis, Range some)
      : stride_(axis.stride),
        count_(some.count),
        next_start_(axis.start(some.first)),
        first_end_(next_start_ + axis.span()) {}

  TILEWRIGHT_INLINE void move_to(int64_t cell) {
    for (; end < count_ && next_start_ <= cell; next_start_ += stride_) ++end;
    for (; first < end && first_end_ <= cell; first_end_ += stride_) ++first;
  }

  int64_t first = 0;
  int64_t end = 0;

 private:
  int64_t stride_;
  int64_t count_;
  int64_t next_start_;
  int64_t first_end_;
};

/// A row of windows that reaches over the row of cells at hand.
struct WindowRow {
  const std::byte* grad;
  const std::byte* indices;
};

template <class Index>
TILEWRIGHT_INLINE Vec<Index> index_of(int64_t value) {
  return splat(static_cast<Index>(value));
}

template <class Stored, class Index>
[[gnu::noinline]] void gather_pixels(const Gather& given, std::span<const WindowRow> rows, int64_t first_index,
                                     std::byte* dx) {
  constexpr int kParts = kSize<Index> / 4;
  const Range cells = given.cells[kWidth];
  const int64_t channels = given.cells[kChannel].count;
  const int64_t grad_step = given.grad.strides[kWidth];
  const int64_t index_step = given.indices.strides[kWidth];
  const int64_t dx_step = given.dx_strides[kWidth];
  const IndexSteps steps = given.steps;
  const bool stream = given.stream;
  const Vec<Index> lanes = multiples_of<Index>(steps.channel);
  WindowsOver over(given.axes[kWidth], given.windows[kWidth]);
  for (int64_t cell = cells.first; cell < cells.end(); ++cell, dx += dx_step, first_index += steps.cell) {
    over.move_to(cell);
    const auto sum = [&]<int n>(int64_t channel) TILEWRIGHT_INLINE_LAMBDA {
      std::array<Vec<Index>, n * kParts> wanted;
      wanted[0] = lanes + index_of<Index>(first_index + channel * steps.channel);
      unrolled<n * kParts - 1>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
        wanted[i + 1] = wanted[i] + index_of<Index>(kLanes<Index> * steps.channel);
      });
      std::array<Vec<float>, n> sums;
      unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA { sums[i] = splat(0.0F); });
      for (const WindowRow& row : rows) {
        for (int64_t window = over.first; window < over.end; ++window) {
          const auto* const grad = reinterpret_cast<const Stored*>(row.grad + window * grad_step) + channel;
          const auto* const indices = reinterpret_cast<const Index*>(row.indices + window * index_step) + channel;
          unrolled<n>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
            sums[i] = sums[i] + (matches(indices + i * kStep, &wanted[i * kParts]) & load(grad + i * kStep));
          });
        }
      }
      store_sums(sums, reinterpret_cast<Stored*>(dx) + channel, stream);
    };
    int64_t channel = 0;
    for (; channel + kBundle * kStep <= channels; channel += kBundle * kStep)
      sum.template operator()<kBundle>(channel);
    // The last vector steps back.
    for (; channel < channels; channel += kStep)
      sum.template operator()<1>(channel + kStep < channels ? channel : channels - kStep);
  }
}

template <class Stored, class Index>
void gather(const Gather& task) {
  const Box& cells = task.cells;
  const int64_t first_index = cells[kImage].first * task.steps.image + cells[kChannel].first * task.steps.channel;
  WindowsOver slices(task.axes[kDepth], task.windows[kDepth]);
  for (int64_t slice = 0; slice < cells[kDepth].count; ++slice) {
    slices.move_to(cells[kDepth].first + slice);
    WindowsOver over(task.axes[kHeight], task.windows[kHeight]);
    for (int64_t row = 0; row < cells[kHeight].count; ++row) {
      over.move_to(cells[kHeight].first + row);
      std::array<WindowRow, Gather::kMostWindows> rows;
      std::size_t count = 0;
      for (int64_t d = slices.first; d < slices.end; ++d) {
        for (int64_t h = over.first; h < over.end; ++h) {
          rows[count++] = {task.grad.corner + dot({0, 0, d, h}, task.grad.strides),
                           task.indices.corner + dot({0, 0, d, h}, task.indices.strides)};
        }
      }
      const int64_t first_cell =
          ((cells[kDepth].first + slice) * task.axes[kHeight].length + cells[kHeight].first + row) *
              task.axes[kWidth].length +
          cells[kWidth].first;
      gather_pixels<Stored, Index>(task, {rows.data(), count}, first_index + first_cell * task.steps.cell,
                                   task.dx + dot({0, 0, slice, row}, task.dx_strides));
    }
  }
}

/// One vector of windows, each two cells of `rows` rows.
template <class Stored, int rows>
TILEWRIGHT_INLINE void route_pairs(const std::array<const Stored*, rows>& x, const Stored* grad,
                                   const std::array<Stored*, rows>& dx, int64_t window, bool stream) {
  // A knockout, in which node i goes to the winner of nodes 2i and 2i + 1. The cells are the last nodes.
  std::array<Vec<float>, 4 * rows> best;
  std::array<Vec<float>, 2 * rows> later_wins;
  unrolled<rows>([&](int row) TILEWRIGHT_INLINE_LAMBDA {
    const auto [even, odd] = split_pairs(load(x[row] + 2 * window), load(x[row] + 2 * window + kStep));
    best[2 * rows + 2 * row] = even;
    best[2 * rows + 2 * row + 1] = odd;
  });
  unrolled<2 * rows - 1>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
    const int node = 2 * rows - 1 - i;
    const auto wins = hn::Or(best[2 * node + 1] > best[2 * node], hn::IsNaN(best[2 * node + 1]));
    later_wins[node] = hn::VecFromMask(Tag<float>(), wins);
    best[node] = hn::IfThenElse(wins, best[2 * node + 1], best[2 * node]);
  });
  // Adding zero turns -0 into +0, as a sum would.
  std::array<Vec<float>, 4 * rows> shares;
  shares[1] = in_order_after_split(load(grad + window)) + splat(0.0F);
  unrolled<2 * rows - 1>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
    const int node = i + 1;
    shares[2 * node] = hn::AndNot(later_wins[node], shares[node]);
    shares[2 * node + 1] = later_wins[node] & shares[node];
  });
  unrolled<rows>([&](int row) TILEWRIGHT_INLINE_LAMBDA {
    store_sums(join_pairs(shares[2 * rows + 2 * row], shares[2 * rows + 2 * row + 1]), dx[row] + 2 * window,
               stream);
  });
}

template <class Stored, int rows>
void route_rows(const PairRows& given) {
  const PairRows task = given;
  const int64_t windows = task.windows;
  for (int64_t line = 0; line < task.lines; ++line) {
    std::array<const Stored*, rows> x;
    std::array<Stored*, rows> dx;
    unrolled<rows>([&](int row) TILEWRIGHT_INLINE_LAMBDA {
      x[row] = reinterpret_cast<const Stored*>(task.x[row] + line * task.x_step);
      dx[row] = reinterpret_cast<Stored*>(task.dx[row] + line * task.dx_step);
    });
    const auto* const grad = reinterpret_cast<const Stored*>(task.grad + line * task.grad_step);
    const auto route_with = [&](bool stream) TILEWRIGHT_INLINE_LAMBDA {
      for (int64_t next = 0; next < windows; next += kStep) {
        // The last vector steps back.
        const int64_t window = next + kStep < windows ? next : windows - kStep;
        // Two rows in a row are fetched as the one stream that they are.
        unrolled<rows>([&](int row) TILEWRIGHT_INLINE_LAMBDA {
          if (stream)
            prefetch(x[row / 2 * 2],
                     kPrefetchBytes + (rows > 1 ? 2 * next + row % 2 * kStep : next) * 2 * kSize<Stored>);
        });
        route_pairs<Stored, rows>(x, grad, dx, window, stream);
      }
    };
    task.stream ? route_with(true) : route_with(false);
  }
}

SpreadKernels find(DType dtype, int64_t index_bytes) {
  return with_float_type(dtype, [&]<class Stored>(Stored) -> SpreadKernels {
    if constexpr (std::is_same_v<Stored, double>) {
      return {};
    } else {
      return {index_bytes == 4 ? gather<Stored, std::int32_t> : gather<Stored, int64_t>,
              {route_rows<Stored, 1>, route_rows<Stored, 2>, route_rows<Stored, 4>}};
    }
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const SpreadKernelTable& SpreadKernelTable::compiled() {
  static constexpr SpreadKernelTable kTable{cpu::find};
  return kTable;
}
template const SpreadKernelTable& SpreadKernelTable::compiled<kIsa>();

}  // namespace tilewright::cpu
