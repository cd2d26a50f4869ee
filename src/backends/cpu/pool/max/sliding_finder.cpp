#include "backends/cpu/pool/max/sliding_finder.h"

#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include "backends/cpu/pool/max/box_sizes.h"
#include "core/dtype_kinds.h"

namespace tilewright::cpu {
namespace {

// A rank has a cell's key in its upper half, and what breaks ties in its lower half. 0 stands for no cell.
using ShortRank = std::uint64_t;
__extension__ using LongRank = unsigned __int128;

template <class Rank>
using Half = std::conditional_t<std::is_same_v<Rank, ShortRank>, std::uint32_t, std::uint64_t>;

bool has_short_ranks(const Pooling& pooling) {
  return size_of(pooling.dtype) <= 4 && pooling.plane_cells() <= std::numeric_limits<std::int32_t>::max();
}

int64_t rank_bytes(const Pooling& pooling) {
  return has_short_ranks(pooling) ? sizeof(ShortRank) : sizeof(LongRank);
}

/// Windows that are `period` apart have their taps on one lattice, where each starts `step` taps after the last. So
/// `group` of them in a row share a tap.
struct Lattice {
  explicit Lattice(const WindowAxis& axis)
      : period(axis.dilation / std::gcd(axis.stride, axis.dilation)),
        step(axis.stride / (axis.dilation / period)),
        group(ceil_div(axis.kernel, step)) {}

  int64_t period;
  int64_t step;
  int64_t group;
};

/// Finds the winners of some windows along an axis, with a running maximum that can clear(), take(cell), and
/// store(i) or merge(i) itself into the result of the i-th window.
template <class Running>
void slide(const WindowAxis& axis, const Lattice& lattice, Range windows, Running running) {
  const auto [period, step, group] = lattice;
  const int64_t dilation = axis.dilation;
  const int64_t kernel = axis.kernel;
  for (int64_t phase = 0; phase < std::min(period, windows.count); ++phase) {
    // Taps are counted from the first one of this phase's first window.
    const int64_t origin = axis.start(windows.first + phase);
    const int64_t first_inside = ceil_div(std::max<int64_t>(-origin, 0), dilation);
    const int64_t end_inside = ceil_div(std::max<int64_t>(axis.length - origin, 0), dilation);
    const int64_t count = ceil_div(windows.count - phase, period);
    for (int64_t first = 0; first < count; first += group) {
      const int64_t last = std::min(first + group, count) - 1;
      running.clear();
      for (int64_t i = last, tap = std::min(last * step, end_inside); i >= first; --i) {
        for (const int64_t stop = std::max(i * step, first_inside); tap > stop;)
          running.take(origin + --tap * dilation);
        running.store(phase + i * period);
      }
      running.clear();
      for (int64_t i = first, tap = std::max(last * step, first_inside); i <= last; ++i) {
        for (const int64_t stop = std::min(i * step + kernel, end_inside); tap < stop; ++tap)
          running.take(origin + tap * dilation);
        running.merge(phase + i * period);
      }
    }
  }
}

template <class Rank>
struct Row {
  DType dtype;
  const std::byte* cells;
  int64_t stride;
  int64_t first_index;
  Rank* results;
};

/// The running maximum of a row's cells, which are read as unsigned Bits.
template <class Rank, class Bits, bool is_floating>
class RunningCell {
 public:
  explicit RunningCell(const Row<Rank>& row)
      : row_(row),
        special_(!is_floating ? (is_signed_integer(row.dtype) ? kSign : 0)
                              : kSign - (Key{1} << fraction_bits(row.dtype))) {}

  void clear() { best_ = 0; }
  void take(int64_t cell) { best_ = std::max(best_, rank_of(cell)); }
  void store(int64_t i) const { row_.results[i] = best_; }
  void merge(int64_t i) const { row_.results[i] = std::max(row_.results[i], best_); }

 private:
  using Key = Half<Rank>;
  static constexpr Key kSign = Key{1} << (8 * sizeof(Bits) - 1);

  static int fraction_bits(DType dtype) {
    return dtype == DType::bf16 ? 7 : dtype == DType::f16 ? 10 : dtype == DType::f32 ? 23 : 52;
  }

  /// Of equal cells the first ranks highest, but of NaNs the last. So an index is complemented, except a NaN's.
  Rank rank_of(int64_t cell) const {
    Bits bits = 0;
    std::memcpy(&bits, row_.cells + cell * row_.stride, sizeof bits);
    const auto index = static_cast<Key>(row_.first_index + cell);
    const auto rank = [](Key key, Key tie) { return Rank{key} << 8 * sizeof(Key) | tie; };
    if constexpr (is_floating) {
      const Key magnitude = bits & (kSign - 1);
      if (magnitude > special_) [[unlikely]]
        return rank(~Key{0}, index);
      // The magnitude is negated without a branch, since signs cannot be predicted. Both zeros get one key.
      const Key if_negative = Key{0} - (Key{bits} / kSign);
      return rank(kSign + ((magnitude ^ if_negative) - if_negative), ~index);
    } else {
      return rank(bits ^ special_, ~index);
    }
  }

  Row<Rank> row_;
  Key special_;  ///< A float's infinity, or the bit to flip in an integer.
  Rank best_ = 0;
};

template <class Rank>
using SlideRow = void (*)(const WindowAxis&, const Lattice&, Range, const Row<Rank>&);

template <class Rank, class Bits>
SlideRow<Rank> row_slider_of(DType dtype) {
  if (sizeof(Bits) > 1 && is_float(dtype)) {
    return [](const WindowAxis& axis, const Lattice& lattice, Range windows, const Row<Rank>& row) {
      slide(axis, lattice, windows, RunningCell<Rank, Bits, (sizeof(Bits) > 1)>(row));
    };
  }
  return [](const WindowAxis& axis, const Lattice& lattice, Range windows, const Row<Rank>& row) {
    slide(axis, lattice, windows, RunningCell<Rank, Bits, false>(row));
  };
}

template <class Rank>
SlideRow<Rank> row_slider(DType dtype) {
  if (size_of(dtype) == 1) return row_slider_of<Rank, std::uint8_t>(dtype);
  if (size_of(dtype) == 2) return row_slider_of<Rank, std::uint16_t>(dtype);
  return size_of(dtype) == 4 ? row_slider_of<Rank, std::uint32_t>(dtype) : row_slider_of<Rank, Half<Rank>>(dtype);
}

/// The running maximum of items of `size` ranks, which make(cell, to) finds along the inner axes. It takes room for
/// two items, at `best`.
template <class Rank, class Make>
struct RunningItem {
  int64_t size;
  Rank* best;
  Rank* results;
  Make make;

  void clear() const { std::fill_n(best, size, 0); }
  void take(int64_t cell) const {
    make(cell, best + size);
    raise(best, best + size, size);
  }
  void store(int64_t i) const { std::copy_n(best, size, results + i * size); }
  void merge(int64_t i) const { raise(results + i * size, best, size); }

  static void raise(Rank* ranks, const Rank* rivals, int64_t count) {
    for (int64_t i = 0; i < count; ++i) ranks[i] = std::max(ranks[i], rivals[i]);
  }
};

/// An axis on which every window is one cell of the input needs no running maximum, and no room for one.
bool is_trivial(const WindowAxis& axis) { return axis.kernel == 1 && !axis.may_miss(); }

template <class Rank, class Make>
void slide_items(const WindowAxis& axis, Range windows, int64_t size, Rank* room, Rank* results, Make make) {
  if (!is_trivial(axis))
    return slide(axis, Lattice(axis), windows, RunningItem<Rank, Make>{size, room, results, make});
  for (int64_t i = 0; i < windows.count; ++i) make(axis.start(windows.first + i), results + i * size);
}

/// Where the scratch memory's parts end, in ranks: a box's results, and the room for planes and for rows.
std::array<int64_t, 3> scratch_ends(const Pooling& pooling, const PoolIndex& box) {
  const int64_t results = cells_in(box);
  const int64_t planes = results + (is_trivial(pooling.axes[kDepth]) ? 0 : 2 * box[kHeight] * box[kWidth]);
  return {results, planes, planes + (is_trivial(pooling.axes[kHeight]) ? 0 : 2 * box[kWidth])};
}

template <class Rank>
void find_winners(const Pooling& pooling, const BoxView& plane, const Box& windows, std::byte* scratch) {
  const auto& axes = pooling.axes;
  const PoolIndex extent = extent_of(windows);
  const std::array ends = scratch_ends(pooling, extent);
  auto* const ranks = reinterpret_cast<Rank*>(scratch);
  const SlideRow<Rank> slide_row = row_slider<Rank>(pooling.dtype);
  const Lattice columns(axes[kWidth]);
  slide_items(axes[kDepth], windows[kDepth], extent[kHeight] * extent[kWidth], ranks + ends[0], ranks,
              [&](int64_t d, Rank* rows) {
                slide_items(
                    axes[kHeight], windows[kHeight], extent[kWidth], ranks + ends[1], rows,
                    [&](int64_t h, Rank* row) {
                      slide_row(axes[kWidth], columns, windows[kWidth],
                                {pooling.dtype, plane.corner + dot({0, 0, d, h, 0}, plane.strides),
                                 plane.strides[kWidth], (d * axes[kHeight].length + h) * axes[kWidth].length, row});
                    });
              });
  for (int64_t i = 0; i < ends[0]; ++i) {
    // An index has no top bit, so that bit says whether it was complemented.
    const auto tie = static_cast<std::make_signed_t<Half<Rank>>>(ranks[i]);
    const int64_t index = ranks[i] == 0 ? -1 : tie < 0 ? ~tie : tie;
    std::memcpy(scratch + i * SlidingFinder::kIndexBytes, &index, sizeof index);
  }
}

/// How many items are taken for that many windows in a row.
double items_taken(const WindowAxis& axis, int64_t windows) {
  const auto [period, step, group] = Lattice(axis);
  const int64_t phases = std::min(period, windows);
  const int64_t count = ceil_div(windows, phases);
  const int64_t taps =
      std::min((std::min(count, group) - 1) * step + axis.kernel, ceil_div(axis.length, axis.dilation));
  return static_cast<double>(phases * ceil_div(count, group)) * static_cast<double>(taps);
}

}  // namespace

PoolIndex SlidingFinder::fitting(const Pooling& pooling, const PoolIndex& windows, int64_t bytes) {
  const int64_t ranks = bytes / rank_bytes(pooling);
  // The running maxima take at most four times as much as the results.
  for (int64_t results = ranks;; results -= ceil_div(results, 8)) {
    const PoolIndex box = leading_box({1, 1, windows[kDepth], windows[kHeight], windows[kWidth]}, results);
    if (results <= 1 || scratch_ends(pooling, box).back() <= ranks) return box;
  }
}

double SlidingFinder::cost(const Pooling& pooling, const PoolIndex& windows, const PoolIndex& box) {
  // To rank a cell, to handle one rank of an item or a result, and to start on a row.
  constexpr double kCellCycles = 4;
  constexpr double kRankCycles = 2;
  constexpr double kRowCycles = 40;
  double cycles = kCellCycles;
  double item = 1;
  double boxes = 1;
  for (const PoolAxis axis : {kWidth, kHeight, kDepth}) {
    const auto results = static_cast<double>(box[axis]);
    cycles = items_taken(pooling.axes[axis], box[axis]) * cycles + 3 * kRankCycles * results * item + kRowCycles;
    item *= results;
    boxes *= static_cast<double>(ceil_div(windows[axis], box[axis]));
  }
  return boxes * cycles;
}

SlidingFinder::SlidingFinder(const Pooling& pooling, const PoolIndex& x, const PoolIndex& most_windows)
    : pooling_(pooling),
      x_(x),
      scratch_bytes_(padded_buffer(scratch_ends(pooling, most_windows).back() * rank_bytes(pooling))) {}

BoxView SlidingFinder::find(const std::byte* x, const Box& windows, std::byte* scratch) const {
  const BoxView plane{x + dot({windows[kImage].first, windows[kChannel].first}, x_), x_};
  (has_short_ranks(pooling_) ? find_winners<ShortRank> : find_winners<LongRank>)(pooling_, plane, windows, scratch);
  return {scratch, dense_strides(extent_of(windows), Order::planar, kIndexBytes)};
}

}  // namespace tilewright::cpu
