#include "backends/cpu/conv/sliding/plane_kernels.h"

#include "backends/cpu/conv/sliding/registers.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored>
constexpr bool kHasMaskedLoads = SlidingPlaneKernels::has_masked_loads(kIsa, kSize<Stored>);

/// Loads a vector of a row from some column on, with zeros for the padding.
template <class Stored>
class PaddedLoad {
 public:
  TILEWRIGHT_INLINE PaddedLoad(int64_t column, int64_t width)
      : first_(clamped(-column)),
        end_(clamped(width - column)),
        inside_(hn::AndNot(hn::FirstN(BitsTag(), first_), hn::FirstN(BitsTag(), end_))) {}

  TILEWRIGHT_INLINE Vec<float> operator()(const std::byte* cells) const {
    if constexpr (kHasMaskedLoads<Stored>) {
      const auto bits = hn::MaskedLoad(inside_, BitsTag(), reinterpret_cast<const Bits*>(cells));
      return widen<Stored>(bits_as<std::uint8_t>(bits));
    } else {
      const auto* const from = reinterpret_cast<const Stored*>(cells);
      return end_ == first_ + kLanes<float> ? load(from) : load_some(from, first_, end_);
    }
  }

 private:
  using Bits = hwy::UnsignedFromSize<sizeof(Stored)>;
  using BitsTag = Tag<Bits, kStoredBytes<Stored>>;

  static TILEWRIGHT_INLINE std::size_t clamped(int64_t lane) {
    return static_cast<std::size_t>(least(lane > 0 ? lane : 0, kLanes<float>));
  }

  [[gnu::noinline]] static Vec<float> load_some(const Stored* from, std::size_t first, std::size_t end) {
    std::array<Stored, kLanes<float>> lanes{};
    for (std::size_t lane = first; lane < end; ++lane) lanes[lane] = from[lane];
    return load(lanes.data());
  }

  std::size_t first_;
  std::size_t end_;
  hn::Mask<BitsTag> inside_;
};

/// Keeps a vector of each of the block's rows in registers. For each column of taps it reads every row once, and
/// adds it to all the windows that hold it.
template <class Stored, int taps, int row_stride, int column_stride>
class PlaneKernel {
 public:
  static void run(const PlaneBlock& block) {
    for (int64_t group = 0, plane = 0; group < block.groups; ++group) {
      for (const int64_t end = plane + block.out_channels; plane < end; ++plane) {
        for (int64_t done = 0; done < block.columns.count; done += block.column_step)
          run_vector(block, group, plane, done);
      }
    }
  }

 private:
  static TILEWRIGHT_INLINE int64_t offset_of(const PlaneBlock& block, int64_t plane, int64_t done) {
    return block.out_offset + plane * block.out_plane_step + done * block.to.element_bytes;
  }

  static TILEWRIGHT_INLINE void run_vector(const PlaneBlock& block, int64_t group, int64_t plane, int64_t done) {
    forget_memory();
    const int64_t first_column = (block.columns.first + done) * column_stride;
    const std::byte* const x = unoptimised(block.x + (group * block.group_step + first_column * kSize<Stored>));
    const std::byte* const filter = unoptimised(block.weights + plane * block.filter_bytes);
    if (block.prefetches) {
      int64_t ahead = block.x_ahead;
      for (int64_t row = 0; row < block.rows * row_stride; ++row, ahead += block.row_step)
        unrolled<column_stride>([&](auto i)
                                    TILEWRIGHT_INLINE_LAMBDA { prefetch(x, ahead + i * kStoredBytes<Stored>); });
      ahead = block.out_ahead + offset_of(block, plane, done);
      for (int64_t row = 0; row < block.rows; ++row, ahead += block.out_row_step) prefetch(block.to.out, ahead);
    }
    Floats<kRowAccumulators> acc;
    clear(acc);
    for (const TapColumn* at = block.tap_columns; at != block.tap_columns_end; ++at) {
      forget_memory();
      add_taps(acc, block, *at, x, filter, first_column + at->column);
    }
    forget_memory();
    if constexpr (column_stride == 2)
      map_each(acc, [](Vec<float> sum) TILEWRIGHT_INLINE_LAMBDA { return in_order_after_split(sum); });
    if (const std::byte* const biases = block.to.epilogue.column_bias) {
      const Vec<float> bias = splat_from<float>(biases + plane * kSize<float>);
      map_each(acc, [&](Vec<float> sum) TILEWRIGHT_INLINE_LAMBDA { return sum + bias; });
    }
    const int64_t lanes = least(block.columns.count - done, kLanes<float>);
    finish<Stored>(acc, block.to, offset_of(block, plane, done), block.out_row_step, block.rows,
                   [lanes]<class T>(T) TILEWRIGHT_INLINE_LAMBDA { return Ragged<T>(lanes); });
  }

  static TILEWRIGHT_INLINE void add_taps(Floats<kRowAccumulators>& acc, const PlaneBlock& block,
                                         const TapColumn& at, const std::byte* x, const std::byte* filter,
                                         int64_t column) {
    Floats<taps> weights;
    const std::byte* weight = filter + at.weights;
    unrolled<taps>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
      weights[tap] = pinned(splat_from<float>(weight));
      weight = unoptimised(weight + block.tap_step);
    });
    const PaddedLoad<Stored> low(column, block.width);
    const PaddedLoad<Stored> high(column + kLanes<float>, block.width);
    for_each_cell<(kRowAccumulators - 1) * row_stride + taps>(
        x + at.x, block.row_step, at.mask, [&](auto i, const std::byte* row) TILEWRIGHT_INLINE_LAMBDA {
          Vec<float> cells = low(row);
          if constexpr (column_stride == 2) cells = split_pairs(cells, high(row + kStoredBytes<Stored>)).even;
          add_to_windows<decltype(i)::value, row_stride>(acc, cells, weights);
        });
  }
};

SlidingPlaneKernels::Run find_kernel(DType dtype, int64_t taps, int64_t row_stride, int64_t column_stride) {
  return with_float_type(dtype, [&]<class Stored>(Stored) -> SlidingPlaneKernels::Run {
    const auto is = [&](int64_t its_taps, int64_t its_row_stride, int64_t its_column_stride) {
      return taps == its_taps && row_stride == its_row_stride && column_stride == its_column_stride;
    };
    if constexpr (!std::is_same_v<Stored, double>) {
      if (is(1, 1, 1)) return PlaneKernel<Stored, 1, 1, 1>::run;
      if (is(1, 1, 2)) return PlaneKernel<Stored, 1, 1, 2>::run;
      if constexpr (kHasMaskedLoads<Stored>) {
        if (is(3, 1, 1)) return PlaneKernel<Stored, 3, 1, 1>::run;
        if (is(5, 1, 1)) return PlaneKernel<Stored, 5, 1, 1>::run;
        if (is(7, 1, 1)) return PlaneKernel<Stored, 7, 1, 1>::run;
        if (is(3, 2, 2)) return PlaneKernel<Stored, 3, 2, 2>::run;
        if (is(5, 2, 2)) return PlaneKernel<Stored, 5, 2, 2>::run;
      }
    }
    return nullptr;
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const SlidingPlaneKernels& SlidingPlaneKernels::compiled() {
  static constexpr SlidingPlaneKernels kTable{find_kernel, kRowAccumulators};
  return kTable;
}
template const SlidingPlaneKernels& SlidingPlaneKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
