#include "backends/cpu/conv/sliding/channel_kernels.h"

#include "backends/cpu/conv/sliding/registers.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

using Entry = SlidingChannelKernels::Entry;

TILEWRIGHT_INLINE void prefetch_for_writing(const std::byte* address) {
#if HWY_ARCH_X86
  // No level of x86-64 names this instruction, so the builtin would prefetch for reading.
  asm volatile("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Among the block's channels.
TILEWRIGHT_INLINE int64_t first_lane(const ChannelBlock& block, int64_t panel) {
  return least(panel * kLanes<float>, block.channels.count - kLanes<float>);
}

template <class Stored, bool has_silu, std::size_t count>
TILEWRIGHT_INLINE void finish_block(Floats<count>& acc, const ChannelBlock& block, int64_t lane, int64_t offset) {
  if (const std::byte* const biases = block.to.epilogue.column_bias) {
    const Vec<float> bias = load_once<float>(biases + lane * kSize<float>);
    map_each(acc, [&](Vec<float> x) TILEWRIGHT_INLINE_LAMBDA { return x + bias; });
  }
  if (has_silu && block.to.applies_silu)
    map_each(acc, [](Vec<float> x) TILEWRIGHT_INLINE_LAMBDA { return math::silu(x, splat(1.0F)); });
  offset += block.out_offset + lane * block.to.element_bytes;
  finish<Stored>(acc, block.to, offset, block.out_step, block.results,
                 []<class T>(T) TILEWRIGHT_INLINE_LAMBDA { return Unragged<T>(); });
}

// A feed's reader(channel) gives a function of a cell's address and an index below kDepth. That gives each lane
// the input channel + index of its group. The address moves on by kChannelBytes for each channel.

template <class Stored>
struct LoadFeed {
  static constexpr int64_t kChannelBytes = 0;
  TILEWRIGHT_INLINE auto reader(int64_t /*channel*/) const {
    return [](const std::byte* cell, int)
               TILEWRIGHT_INLINE_LAMBDA { return load(reinterpret_cast<const Stored*>(cell)); };
  }
};

template <class Stored>
struct PermuteFeed {
  static constexpr int64_t kChannelBytes = 0;
  TILEWRIGHT_INLINE auto reader(int64_t channel) const {
    const auto indices = hn::IndicesFromVec(Tag<float>(), group_starts + splat(static_cast<std::int32_t>(channel)));
    return [indices](const std::byte* cell, int) TILEWRIGHT_INLINE_LAMBDA {
      return hn::TableLookupLanes(load(reinterpret_cast<const Stored*>(cell)), indices);
    };
  }
  Vec<std::int32_t> group_starts;
};

struct OneGroupFeed {
  static constexpr int64_t kChannelBytes = sizeof(float);
  static TILEWRIGHT_INLINE auto reader(int64_t /*channel*/) {
    return [](const std::byte* cell, int index)
               TILEWRIGHT_INLINE_LAMBDA { return splat_from<float>(cell + index * kChannelBytes); };
  }
};

struct TwoGroupFeed {
  static constexpr int64_t kChannelBytes = sizeof(float);
  TILEWRIGHT_INLINE auto reader(int64_t /*channel*/) const {
    return [*this](const std::byte* cell, int index) TILEWRIGHT_INLINE_LAMBDA {
      return hn::IfThenElse(in_first, splat_from<float>(cell + index * kChannelBytes),
                            splat_from<float>(cell + group_bytes + index * kChannelBytes));
    };
  }
  hn::Mask<Tag<float>> in_first;
  int64_t group_bytes;
};

/// Keeps a row of results in registers. For each row of taps it reads every cell once, and adds it to all the
/// windows that hold it. With two `sets` the row is half as long, and the odd input channels have accumulators of
/// their own, so that a short row does not wait for its multiply-adds.
template <class Stored, LaneFeed kind, int taps, int stride, int sets = 1>
class RowKernel {
 public:
  static constexpr int kResults = kRowAccumulators / sets;
  static constexpr bool kHasSilu = false;

  static void run(const ChannelBlock& block) {
    for (int64_t panel = 0; panel * kLanes<float> < block.channels.count; ++panel) {
      forget_memory();
      Accumulators all;
      unrolled<sets>([&](auto set) TILEWRIGHT_INLINE_LAMBDA { clear(all[set]); });
      with_feed(block, block.channels.first + first_lane(block, panel),
                [&](int64_t in_channel, auto feed)
                    TILEWRIGHT_INLINE_LAMBDA { add_taps(all, block, panel, in_channel, feed); });
      forget_memory();
      Floats<kResults>& acc = all[0];
      if constexpr (sets > 1) unrolled<kResults>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] += all[1][i]; });
      float* const partial = block.partial_sums + panel * kRowAccumulators * kLanes<float>;
      if (block.resumes) [[unlikely]]
        unrolled<kResults>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] += load(partial + i * kLanes<float>); });
      if (block.suspends) [[unlikely]] {
        unrolled<kResults>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { store(acc[i], partial + i * kLanes<float>); });
      } else {
        finish_block<Stored, kHasSilu>(acc, block, first_lane(block, panel), 0);
      }
    }
  }

 private:
  /// The input channels that are taken together, to share the branches and the loop.
  static constexpr int kDepth = kind == LaneFeed::broadcast ? 2 : 1;
  using Accumulators = std::array<Floats<kResults>, sets>;

  /// Calls visit(the input channel at which its loads start, feed) for the vector from that output channel on.
  template <class Visit>
  static TILEWRIGHT_INLINE void with_feed(const ChannelBlock& block, int64_t channel, Visit visit) {
    if constexpr (kind == LaneFeed::load) {
      visit(channel, LoadFeed<Stored>{});
    } else {
      const int64_t start = channel / block.out_channels * block.in_channels;
      const int64_t in_group = channel % block.out_channels;
      if constexpr (kind == LaneFeed::permute) {
        const int64_t loaded = least(start, block.groups * block.in_channels - kLanes<float>);
        const auto group_starts = bits_as<std::int32_t>(load_bytes(block.group_starts + in_group));
        visit(loaded, PermuteFeed<Stored>{group_starts + splat(static_cast<std::int32_t>(start - loaded))});
      } else if (const int64_t in_first = block.out_channels - in_group; in_first < kLanes<float>) {
        visit(start, TwoGroupFeed{hn::FirstN(Tag<float>(), static_cast<std::size_t>(in_first)),
                                  block.in_channels * kSize<float>});
      } else {
        visit(start, OneGroupFeed{});
      }
    }
  }

  template <class Feed>
  static TILEWRIGHT_INLINE void add_taps(Accumulators& all, const ChannelBlock& block, int64_t panel,
                                         int64_t in_channel, Feed feed) {
    const std::byte* const x = unoptimised(block.x + in_channel * kSize<Stored>);
    const std::byte* const panel_weights = unoptimised(block.weights + panel * block.panel_bytes);
    for (const TapRow* row = block.tap_rows; row != block.tap_rows_end; ++row) {
      for (int64_t channel = 0; channel < (kind == LaneFeed::load ? 1 : block.in_channels); channel += kDepth) {
        forget_memory();
        std::array<Floats<taps>, kDepth> weights;
        const std::byte* weight = panel_weights + (row->weights + channel * block.channel_step);
        unrolled<taps>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
          unrolled<kDepth>([&](auto d) TILEWRIGHT_INLINE_LAMBDA {
            weights[d][tap] = load_once<float>(weight + d * block.channel_step);
          });
          weight = unoptimised(weight + block.tap_step);
        });
        const auto read = feed.reader(channel);
        for_each_cell<(kResults - 1) * stride + taps>(
            x + (row->x + channel * Feed::kChannelBytes), block.cell_step, row->mask,
            [&](auto i, const std::byte* cell) TILEWRIGHT_INLINE_LAMBDA {
              unrolled<kDepth>([&](auto d) TILEWRIGHT_INLINE_LAMBDA {
                add_to_windows<decltype(i)::value, stride>(all[d % sets], read(cell, d), weights[d]);
              });
            });
      }
    }
  }
};

/// Moves along a band of a few rows of a depthwise convolution, with the accumulators of all the open windows in
/// registers. So it reads each cell once, where a row kernel fetches it from the second cache for each row of taps.
/// Moving down narrow strips instead took twice as long on two Zen 5 cores, probably because the hardware
/// prefetches beyond a strip's end, into the other core's results.
template <class Stored, int taps, int stride>
class BandKernel {
  static constexpr int kOpenSteps = (taps + stride - 1) / stride;

 public:
  /// The registers hold the accumulators, one step's cells and a weight.
  static constexpr int kMostResults = (kRegisters - 1 - taps + stride) / (kOpenSteps + stride);
  /// Bands of 4 rows cover 7, 28 and 56 better than those of 5.
  static constexpr int kResults = kMostResults == 5 ? 4 : kMostResults;
  /// SiLU follows each depthwise layer of an EfficientNet, and takes longer than its sums unless the two overlap.
  static constexpr bool kHasSilu = std::is_same_v<Stored, float>;

  static void run(const ChannelBlock& block) {
    if (block.follows_other_core) claim_first_row(block, 0);
    for (int64_t panel = 0; panel * kLanes<float> < block.channels.count; ++panel) {
      if (block.follows_other_core) claim_first_row(block, panel + 1);
      run_panel(block, panel);
    }
  }

 private:
  static constexpr int kCells = (kResults - 1) * stride + taps;
  using Accumulators = std::array<Floats<kResults>, kOpenSteps>;  ///< By the steps since their windows opened.

  /// And not negative.
  static TILEWRIGHT_INLINE bool is_below(int64_t index, int64_t count) {
    return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(count);
  }

  /// A core's stride prefetcher runs on beyond the end of a row, and so takes the next row's first results from the
  /// core that writes them. That core asks for those lines back together and in good time, or each of its stores
  /// would wait. With two Zen 5 cores on different dies, 14 x 14 planes then take 8 microseconds, and not 13.
  static void claim_first_row(const ChannelBlock& block, int64_t panel) {
    constexpr int64_t kPrefetcherSteps = 16;
    const std::byte* const row =
        block.to.out + (block.out_offset + first_lane(block, panel) * block.to.element_bytes);
    for (int64_t step = 0; step < least(block.steps, kPrefetcherSteps); ++step)
      prefetch_for_writing(row + step * block.out_advance);
  }

  static TILEWRIGHT_INLINE void run_panel(const ChannelBlock& block, int64_t panel) {
    forget_memory();
    const int64_t lane = first_lane(block, panel);
    const std::byte* x = block.x + (block.channels.first + lane) * kSize<Stored>;
    const std::byte* const weights = unoptimised(block.weights + panel * block.panel_bytes);
    Accumulators acc;
    unrolled<kOpenSteps>([&](auto age) TILEWRIGHT_INLINE_LAMBDA { clear(acc[age]); });
    for (int64_t step = 0; step < block.steps + kOpenSteps - 1; ++step) {
      unrolled<stride>([&](auto parity) TILEWRIGHT_INLINE_LAMBDA {
        forget_memory();
        if (is_below(step * stride + parity - block.cells_inside.first, block.cells_inside.count)) [[likely]] {
          // Only a 3-D filter has more than one.
          const TapRow* row = block.tap_rows;
          do {
            add_cells<parity>(acc, block, step, load_cells(x + row->x, block.cell_step, row->mask),
                              weights + row->weights);
          } while (__builtin_expect(++row != block.tap_rows_end, 0));
        }
        x += block.x_advance;
      });
      if (step >= kOpenSteps - 1)
        finish_block<Stored, kHasSilu>(acc.back(), block, lane, (step - (kOpenSteps - 1)) * block.out_advance);
      unrolled<(kOpenSteps - 1) * kResults>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        constexpr int kAge = kOpenSteps - 1 - i / kResults;
        acc[kAge][i % kResults] = acc[kAge - 1][i % kResults];
      });
      clear(acc[0]);
    }
  }

  static TILEWRIGHT_INLINE Floats<kCells> load_cells(const std::byte* cell, int64_t step, std::uint64_t mask) {
    Floats<kCells> cells;
    const auto load_if = [&](auto is_inside) TILEWRIGHT_INLINE_LAMBDA {
      unrolled<kCells>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        cells[i] = splat(0.0F);
        if (is_inside(i)) [[likely]]
          cells[i] = pinned(load(reinterpret_cast<const Stored*>(cell)));
        cell = unoptimised(cell + step);
      });
    };
    if (mask == (std::uint64_t{1} << kCells) - 1) {
      load_if([](int) TILEWRIGHT_INLINE_LAMBDA { return true; });
    } else {
      load_if([&](int i) TILEWRIGHT_INLINE_LAMBDA { return (mask >> i & 1) != 0; });
    }
    return cells;
  }

  template <int parity>
  static TILEWRIGHT_INLINE void add_cells(Accumulators& acc, const ChannelBlock& block, int64_t step,
                                          const Floats<kCells>& cells, const std::byte* weights) {
    unrolled<kOpenSteps>([&](auto index) TILEWRIGHT_INLINE_LAMBDA {
      // The oldest windows come first, as they are stored next.
      constexpr int kAge = kOpenSteps - 1 - index;
      constexpr int kTapColumn = kAge * stride + parity;
      if constexpr (kTapColumn < taps) {
        if (!is_below(step - kAge, block.steps)) [[unlikely]]
          return;
        unrolled<taps>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
          const Vec<float> weight = pinned(load_once<float>(weights + (tap * taps + kTapColumn) * kVectorBytes));
          unrolled<kResults>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
            acc[kAge][i] = pinned(hn::MulAdd(weight, cells[i * stride + decltype(tap)::value], acc[kAge][i]));
          });
        });
      }
    });
  }
};

template <class Kernel>
constexpr Entry kEntry{Kernel::run, Kernel::kResults, Kernel::kHasSilu};

template <class Stored, LaneFeed feed>
Entry row_kernel_of(int64_t taps, int64_t stride, [[maybe_unused]] int64_t useful_results) {
  if constexpr (feed == LaneFeed::broadcast && kRegisters == 32) {
    if (taps == 3 && useful_results < kRowAccumulators) {
      if (stride == 1) return kEntry<RowKernel<Stored, feed, 3, 1, 2>>;
      if (stride == 2) return kEntry<RowKernel<Stored, feed, 3, 2, 2>>;
    }
  }
  if (taps == 1 && stride == 1) return kEntry<RowKernel<Stored, feed, 1, 1>>;
  if (taps == 2 && stride == 1) return kEntry<RowKernel<Stored, feed, 2, 1>>;
  if (taps == 3 && stride == 1) return kEntry<RowKernel<Stored, feed, 3, 1>>;
  if (taps == 3 && stride == 2) return kEntry<RowKernel<Stored, feed, 3, 2>>;
  if constexpr (feed == LaneFeed::load) {
    if (taps == 5 && stride == 1) return kEntry<RowKernel<Stored, feed, 5, 1>>;
    if (taps == 5 && stride == 2) return kEntry<RowKernel<Stored, feed, 5, 2>>;
    if (taps == 7 && stride == 1) return kEntry<RowKernel<Stored, feed, 7, 1>>;
  }
  return {};
}

Entry find_row_kernel(DType dtype, LaneFeed feed, int64_t taps, int64_t stride, int64_t useful_results) {
  if (feed == LaneFeed::broadcast) return row_kernel_of<float, LaneFeed::broadcast>(taps, stride, useful_results);
  return with_float_type(dtype, [&]<class Stored>(Stored) -> Entry {
    if constexpr (std::is_same_v<Stored, double>) {
      return {};
    } else {
      return feed == LaneFeed::load ? row_kernel_of<Stored, LaneFeed::load>(taps, stride, useful_results)
                                    : row_kernel_of<Stored, LaneFeed::permute>(taps, stride, useful_results);
    }
  });
}

/// With 16 registers a band has 3 rows, and on Zen 5 is no faster than a row kernel.
Entry find_band_kernel(DType dtype, [[maybe_unused]] int64_t taps, [[maybe_unused]] int64_t stride) {
  return with_float_type(dtype, [&]<class Stored>(Stored) -> Entry {
    if constexpr (kRegisters == 32 && !std::is_same_v<Stored, double>) {
      if (taps == 3 && stride == 1) return kEntry<BandKernel<Stored, 3, 1>>;
      if (taps == 3 && stride == 2) return kEntry<BandKernel<Stored, 3, 2>>;
      if (taps == 5 && stride == 1) return kEntry<BandKernel<Stored, 5, 1>>;
      if (taps == 5 && stride == 2) return kEntry<BandKernel<Stored, 5, 2>>;
    }
    return {};
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const SlidingChannelKernels& SlidingChannelKernels::compiled() {
  static constexpr SlidingChannelKernels kTable{find_row_kernel, find_band_kernel};
  return kTable;
}
template const SlidingChannelKernels& SlidingChannelKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
