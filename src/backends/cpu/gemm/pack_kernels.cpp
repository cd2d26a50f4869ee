#include "backends/cpu/gemm/pack_kernels.h"

#include <array>

#include "backends/cpu/gemm/vectors.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Short rows are too many for the hardware's prefetchers.
constexpr int64_t kRowsAhead = 8;

/// Transposes a square with as many rows as a vector has lanes: first within the 16-byte blocks, then the blocks.
template <class T>
TILEWRIGHT_INLINE void transpose_square(std::array<Vec<T>, kLanes<T>>& square) {
  constexpr int kSide = kBlockBytes / kSize<T>;
  constexpr int kBlocks = kVectorBytes / kBlockBytes;
  unrolled<kBlocks>([&](auto group) TILEWRIGHT_INLINE_LAMBDA {
    std::array<Vec<T>, kSide> rows;
    unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { rows[i] = square[group * kSide + i]; });
    transpose_squares(rows);
    unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { square[group * kSide + i] = rows[i]; });
  });
  if constexpr (kBlocks > 1) {
    unrolled<kBlocks / 2>([&](auto /*round*/) TILEWRIGHT_INLINE_LAMBDA {
      const auto before = square;
      unrolled<kLanes<T> / 2>([&](auto index) TILEWRIGHT_INLINE_LAMBDA {
        const int low = index / kSide * 2 * kSide + index % kSide;
        const auto halves = split_blocks(before[low], before[low + kSide]);
        square[index] = halves.even;
        square[index + kLanes<T> / 2] = halves.odd;
      });
    });
  }
}

template <class From, class To>
class Packer {
 public:
  static void pack(const BlockIn& from, int64_t rows, int64_t columns, std::byte* to, int64_t stride) {
    if (from.column_stride == kSize<From>) {
      copy_rows(from, rows, columns, to, stride);
    } else if (from.row_stride == kSize<From>) {
      transpose(from, rows, columns, to, stride);
    } else {
      gather(from, rows, columns, to, stride);
    }
  }

 private:
  using T = Wide<From>;
  static constexpr int64_t kSide = kLanes<T>;
  static constexpr Unragged<From> kSource{};
  static constexpr Unragged<To> kTarget{};

  static void copy_rows(BlockIn from, int64_t rows, int64_t columns, std::byte* to, int64_t stride) {
    const int64_t whole = columns / kSide * kSide;
    const Ragged<From> tail(columns - whole);
    const int64_t ahead = kRowsAhead * from.row_stride;
    for (; rows > 0; --rows, from.data += from.row_stride, to += stride) {
      for (int64_t column = 0; column < whole; column += kSide) {
        const std::byte* const source = from.data + column * kSize<From>;
        prefetch(source, ahead);
        if constexpr (std::is_same_v<From, To>) {
          store_bytes(load_bytes<kStoredBytes<From>>(source), to + column * kSize<To>);
        } else {
          kTarget.store(kSource.load(source), to + column * kSize<To>);
        }
      }
      if (whole < columns) kTarget.store(tail.load(from.data + whole * kSize<From>), to + whole * kSize<To>);
    }
  }

  static void transpose(BlockIn from, int64_t rows, int64_t columns, std::byte* to, int64_t stride) {
    // Whole rows of a panel are written in turn. Going down its columns would use only a few sets of the cache.
    constexpr int64_t kGroup = 4 * kSide;
    for (int64_t first = 0; first < columns; first += kGroup) {
      for (int64_t row = 0; row < rows; row += kSide) {
        for (int64_t column = first; column < columns && column < first + kGroup; column += kSide) {
          const std::byte* const source = from.data + row * kSize<From> + column * from.column_stride;
          std::byte* const target = to + row * stride + column * kSize<To>;
          if (row + kSide <= rows && column + kSide <= columns) {
            transpose_whole(source, from.column_stride, target, stride);
          } else {
            transpose_edge(source, from.column_stride, rows - row, columns - column, target, stride);
          }
        }
      }
    }
  }

  static TILEWRIGHT_INLINE void transpose_whole(const std::byte* from, int64_t column_stride, std::byte* to,
                                                int64_t stride) {
    std::array<Vec<T>, kSide> square;
    unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      square[i] = kSource.load(from);
      if constexpr (i + 1 < kSide) from = unoptimised(from + column_stride);
    });
    transpose_square<T>(square);
    unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      kTarget.store(square[i], to);
      if constexpr (i + 1 < kSide) to = unoptimised(to + stride);
    });
  }

  /// One square that has fewer rows or columns than a vector has lanes.
  [[gnu::noinline]] static void transpose_edge(const std::byte* from, int64_t column_stride, int64_t rows,
                                               int64_t columns, std::byte* to, int64_t stride) {
    if (rows > kSide) rows = kSide;
    const Ragged<From> part(rows);
    std::array<Vec<T>, kSide> square;
#pragma GCC unroll 1
    for (int64_t i = 0; i < kSide; ++i) square[i] = i < columns ? part.load(from + i * column_stride) : splat(T{0});
    transpose_square<T>(square);
#pragma GCC unroll 1
    for (int64_t i = 0; i < rows; ++i) kTarget.store(square[i], to + i * stride);
  }

  static void gather(BlockIn from, int64_t rows, int64_t columns, std::byte* to, int64_t stride) {
    for (; rows > 0; --rows, from.data += from.row_stride, to += stride) {
      for (int64_t column = 0; column < columns; column += kSide) {
        std::array<std::byte, kStoredBytes<From>> lanes{};
        for (int64_t i = 0; i < kSide && column + i < columns; ++i)
          std::memcpy(&lanes[i * kSize<From>], from.data + (column + i) * from.column_stride, kSize<From>);
        kTarget.store(kSource.load(lanes.data()), to + column * kSize<To>);
      }
    }
  }
};

PackKernels::Pack find_copying(DType dtype) {
  return with_float_type(dtype, []<class Stored>(Stored) { return &Packer<Stored, Stored>::pack; });
}

PackKernels::Pack find_widening(DType dtype) {
  return with_float_type(dtype, []<class Stored>(Stored) { return &Packer<Stored, Wide<Stored>>::pack; });
}

template <class To>
void narrow_rows(const BlockIn& given, int64_t rows, int64_t columns, std::byte* to, int64_t stride) {
  constexpr int64_t kSide = kLanes<float>;
  BlockIn from = given;
  const int64_t last = (columns - 1) / kSide * kSide;
  const Ragged<float> source(columns - last);
  const Ragged<To> target(columns - last);
  for (; rows > 0; --rows, from.data += from.row_stride, to += stride) {
    for (int64_t line = 0; line < columns * kSize<To>; line += kLineBytes) prefetch(to, kRowsAhead * stride + line);
    for (int64_t column = 0; column < last; column += kSide)
      Unragged<To>().store(Unragged<float>().load(from.data + column * kSize<float>), to + column * kSize<To>);
    target.store(source.load(from.data + last * kSize<float>), to + last * kSize<To>);
  }
}

PackKernels::Pack find_narrowing(DType dtype) { return dtype == DType::f16 ? narrow_rows<F16> : narrow_rows<BF16>; }

void pack_bf16_pairs(const BlockIn& given, int64_t rows, int64_t columns, std::byte* to, int64_t stride) {
  constexpr int64_t kSide = kLanes<float>;
  BlockIn from = given;
  if (from.row_stride == kSize<BF16> && from.column_stride != kSize<BF16>) {
    // The pairs already exist, and move as 32-bit numbers.
    Packer<float, float>::pack({from.data, kSize<float>, from.column_stride}, rows / 2, columns, to, stride);
    if (rows % 2 == 0) return;
    from.data += rows / 2 * kSize<float>;
    to += rows / 2 * stride;
    rows = 1;
  }
  // A widened bf16 lies in the upper half of its lane.
  const auto load_row = [&](int64_t row, int64_t column) TILEWRIGHT_INLINE_LAMBDA {
    if (row == rows) return splat(0.0F);
    const std::byte* const source = from.data + row * from.row_stride + column * from.column_stride;
    const int64_t count = columns - column < kSide ? columns - column : kSide;
    if (from.column_stride == kSize<BF16>) return Ragged<BF16>(count).load(source);
    std::array<std::byte, kStoredBytes<BF16>> lanes{};
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(&lanes[i * kSize<BF16>], source + i * from.column_stride, kSize<BF16>);
    return Unragged<BF16>().load(lanes.data());
  };
  for (int64_t row = 0; row < rows; row += 2, to += stride) {
    const auto store_pairs = [&](Vec<float> lower, Vec<float> upper, int64_t column) TILEWRIGHT_INLINE_LAMBDA {
      store_bytes(hn::ShiftRight<16>(bits_as<std::uint32_t>(lower)) | bits_as<std::uint32_t>(upper),
                  to + column * kSize<float>);
    };
    int64_t column = 0;
    if (from.column_stride == kSize<BF16> && row + 1 < rows) {
      for (; column + kSide <= columns; column += kSide) {
        const std::byte* const source = from.data + row * from.row_stride + column * kSize<BF16>;
        store_pairs(Unragged<BF16>().load(source), Unragged<BF16>().load(source + from.row_stride), column);
      }
    }
    for (; column < columns; column += kSide) store_pairs(load_row(row, column), load_row(row + 1, column), column);
  }
}

bool any_tiny_bf16(const std::byte* numbers, int64_t count) {
  // 2^-50. Products of larger numbers are multiples of 2^-114, and so are their sums.
  constexpr std::uint16_t kSmallest = (127 - 50) << 7;
  std::uint16_t least = 0xFFFF;
  for (int64_t i = 0; i < count; ++i) {
    // Zero wraps around.
    const auto below =
        static_cast<std::uint16_t>((reinterpret_cast<const std::uint16_t*>(numbers)[i] & 0x7FFF) - 1);
    least = below < least ? below : least;
  }
  return least < kSmallest - 1;
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const PackKernels& PackKernels::compiled() {
  static constexpr PackKernels kTable{find_copying, find_widening, find_narrowing, pack_bf16_pairs, any_tiny_bf16};
  return kTable;
}
template const PackKernels& PackKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
