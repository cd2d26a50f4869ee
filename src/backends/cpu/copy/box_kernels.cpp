#include "backends/cpu/copy/box_kernels.h"

#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Body>
TILEWRIGHT_INLINE void along(const Axis axis, const std::byte* from, std::byte* to, Body body) {
  for (int64_t i = 0; i < axis.length; ++i) body(from + i * axis.stride[kIn], to + i * axis.stride[kOut]);
}

template <class Body>
TILEWRIGHT_INLINE void for_each_row(const Slab slab, const std::byte* from, std::byte* to, Body body) {
  along(slab.outer, from, to,
        [&](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA { along(slab.middle, in, out, body); });
}

template <class T>
void move_rows(const std::byte* from, std::byte* to, const Slab& slab) {
  const int64_t bytes = slab.inner.length * kSize<T>;
  for_each_row(slab, from, to,
               [=](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA { copy_bytes(in, out, bytes); });
}

template <class T>
void move_elements(const std::byte* from, std::byte* to, const Slab& slab) {
  const Axis inner = slab.inner;
  for_each_row(slab, from, to, [=](const std::byte* row_in, std::byte* row_out) TILEWRIGHT_INLINE_LAMBDA {
    along(inner, row_in, row_out,
          [](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA { std::memcpy(out, in, sizeof(T)); });
  });
}

/// Calls body(first) for pieces of `size` that cover [begin, end) of an axis. Its last piece overlaps the one
/// before.
template <int64_t size, class Body>
TILEWRIGHT_INLINE void for_each_piece(int64_t begin, int64_t end, int64_t length, Body body) {
  for (int64_t i = begin; i < end && i < length; i += size) body(i + size <= length ? i : length - size);
}

template <class T>
void move_every_second(const std::byte* from, std::byte* to, const Slab& slab) {
  const int64_t count = slab.inner.length;
  for_each_row(slab, from, to, [=](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const T* __restrict source = reinterpret_cast<const T*>(in);
    T* __restrict result = reinterpret_cast<T*>(out);
    for (int64_t i = 0; i < count; ++i) result[i] = source[2 * i];
  });
}

/// The compiler's loop leaves up to a vector to scalar code, for fear of reading beyond the last element.
template <int64_t width = kVectorBytes>
void move_every_second_word(const std::byte* from, std::byte* to, const Slab& slab) {
  using T = std::uint32_t;
  constexpr int64_t kWords = width / kSize<T>;
  const int64_t count = slab.inner.length;
  if constexpr (width > kBlockBytes) {
    if (count < kWords) return move_every_second_word<width / 2>(from, to, slab);
  } else {
    if (count < kWords) return move_every_second<T>(from, to, slab);
  }
  const Tag<T, width> tag;
  const auto twice = hn::ShiftLeft<1>(hn::Iota(tag, 0));
  const auto order = hn::IndicesFromVec(tag, hn::Min(twice, twice - hn::Set(tag, kWords - 1)));
  for_each_row(slab, from, to, [=](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    for_each_piece<kWords>(0, count, count, [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
      const std::byte* const first = in + 2 * i * kSize<T>;
      const auto mixed = hn::OddEven(bits_as<T>(load_bytes<width>(first + width - kSize<T>)),
                                     bits_as<T>(load_bytes<width>(first)));
      store_bytes(hn::TableLookupLanes(mixed, order), out + i * kSize<T>);
    });
  });
}

template <class T, int ways>
void zip(const std::byte* from, std::byte* to, const Slab& slab) {
  const int64_t count = slab.middle.length;
  const int64_t apart = slab.inner.stride[kIn] / kSize<T>;
  along(slab.outer, from, to, [=](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const T* __restrict source = reinterpret_cast<const T*>(in);
    T* __restrict result = reinterpret_cast<T*>(out);
    for (int64_t i = 0; i < count; ++i) {
      for (int way = 0; way < ways; ++way) result[i * ways + way] = source[way * apart + i];
    }
  });
}

template <class T, int ways>
void unzip(const std::byte* from, std::byte* to, const Slab& slab) {
  const int64_t count = slab.inner.length;
  const int64_t apart = slab.middle.stride[kOut] / kSize<T>;
  along(slab.outer, from, to, [=](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const T* __restrict source = reinterpret_cast<const T*>(in);
    T* __restrict result = reinterpret_cast<T*>(out);
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < count; ++i) {
      for (int way = 0; way < ways; ++way) result[way * apart + i] = source[i * ways + way];
    }
  });
}

/// One side is moved in vectors, and the other in their 16-byte blocks, a cache line's worth at a time.
template <class T, bool wide_stores, int64_t width = kVectorBytes>
void transpose_with(const std::byte* from, std::byte* to, const Slab& slab) {
  constexpr int64_t kSide = kBlockBytes / kSize<T>;
  constexpr int64_t kPerLine = kLineBytes / kSize<T>;
  const int64_t wide = (wide_stores ? slab.inner : slab.middle).length;
  const int64_t narrow = (wide_stores ? slab.middle : slab.inner).length;
  if constexpr (width > kBlockBytes) {
    if (wide * kSize<T> < width) return transpose_with<T, wide_stores, width / 2>(from, to, slab);
  }
  const int64_t in_step = slab.inner.stride[kIn];
  const int64_t out_step = slab.middle.stride[kOut];
  const auto square = [=](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    std::array<Vec<T, width>, kSide> rows;
    unrolled<kSide>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
      rows[r] = bits_as<T>(wide_stores ? gather_blocks<width>(in, kSide * in_step) : load_bytes<width>(in));
      in = unoptimised(in + in_step);
    });
    transpose_squares(rows);
    unrolled<kSide>([&](auto r) TILEWRIGHT_INLINE_LAMBDA {
      if constexpr (wide_stores) {
        store_bytes(rows[r], out);
      } else {
        scatter_blocks(bits_as<std::uint8_t>(rows[r]),
                       [&](int block) TILEWRIGHT_INLINE_LAMBDA { return out + block * kSide * out_step; });
      }
      out = unoptimised(out + out_step);
    });
  };
  for (int64_t line = 0; line < narrow; line += kPerLine) {
    along(slab.outer, from, to, [&](const std::byte* in, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
      for_each_piece<width / kSize<T>>(0, wide, wide, [&](int64_t w) TILEWRIGHT_INLINE_LAMBDA {
        for_each_piece<kSide>(line, line + kPerLine, narrow, [&](int64_t n) TILEWRIGHT_INLINE_LAMBDA {
          const int64_t inner = wide_stores ? w : n;
          const int64_t middle = wide_stores ? n : w;
          square(in + inner * in_step + middle * kSize<T>, out + middle * out_step + inner * kSize<T>);
        });
      });
    });
  }
}

/// Rows that are far apart tend to share a cache set, so those get the vectors: they are visited least often.
template <class T>
void transpose(const std::byte* from, std::byte* to, const Slab& slab) {
  const bool wide_stores = __builtin_llabs(slab.middle.stride[kOut]) > __builtin_llabs(slab.inner.stride[kIn]);
  wide_stores ? transpose_with<T, true>(from, to, slab) : transpose_with<T, false>(from, to, slab);
}

template <class T>
constexpr BoxKernels::Moves kMoves{move_rows<T>,
                                   kSize<T> == 4 ? move_every_second_word<> : move_every_second<T>,
                                   move_elements<T>,
                                   transpose<T>,
                                   {nullptr, nullptr, zip<T, 2>, zip<T, 3>, zip<T, 4>},
                                   {nullptr, nullptr, unzip<T, 2>, unzip<T, 3>, unzip<T, 4>}};

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const BoxKernels& BoxKernels::compiled() {
  static constexpr BoxKernels kTable{
      {kMoves<std::uint8_t>, kMoves<std::uint16_t>, kMoves<std::uint32_t>, kMoves<std::uint64_t>}};
  return kTable;
}
template const BoxKernels& BoxKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
