#include "backends/cpu/take/kernels.h"

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Where in x an index leads.
template <class Index>
TILEWRIGHT_INLINE int64_t offset_of(const std::byte* address, int64_t length, int64_t step) {
  const int64_t index = *reinterpret_cast<const Index*>(address);
  const auto place = static_cast<std::uint64_t>(index + (index >> 63 & length));
  const auto last = static_cast<std::uint64_t>(length - 1);
  return static_cast<int64_t>(place < last ? place : last) * step;
}

/// The same for some indices along the inner axis. Such an axis does not itself move in x.
template <class Index>
[[gnu::noinline]] void list_offsets(const Gather& tile, const std::byte* indices, int64_t count,
                                    int64_t* __restrict offsets) {
  const auto list = [&](int64_t stride) TILEWRIGHT_INLINE_LAMBDA {
    for (int64_t i = 0; i < count; ++i) offsets[i] = offset_of<Index>(indices + i * stride, tile.length, tile.step);
  };
  // With a constant stride the compiler vectorises the loop.
  const int64_t stride = tile.cells.inner.stride[kIndices];
  stride == kSize<Index> ? list(kSize<Index>) : list(stride);
}

/// Has `copy` move each row of cells. Turning an index into an offset costs more than moving an element, so rows
/// that have the same indices share a list of offsets. The tile is passed by value, since a store of bytes could
/// otherwise be changing it.
template <class Index, class Copy>
TILEWRIGHT_INLINE void for_each_run(const Gather tile, const std::byte* x, const std::byte* indices, std::byte* out,
                                    Copy copy) {
  constexpr int64_t kListed = 1024;
  std::array<int64_t, kListed> offsets;
  const auto& [outer, middle, inner] = tile.cells;
  const int64_t out_stride = inner.stride[kOut];
  for (int64_t first = 0; first < inner.length; first += kListed) {
    const int64_t count = inner.length - first < kListed ? inner.length - first : kListed;
    const std::byte* listed = nullptr;
    for (int64_t i = 0; i < outer.length; ++i) {
      for (int64_t j = 0; j < middle.length; ++j) {
        const auto start = [&](std::size_t operand) TILEWRIGHT_INLINE_LAMBDA {
          return i * outer.stride[operand] + j * middle.stride[operand] + first * inner.stride[operand];
        };
        const std::byte* const own = indices + start(kIndices);
        const std::byte* const from = x + start(kIn);
        std::byte* const to = out + start(kOut);
        if (inner.stride[kIndices] == 0) {
          const int64_t offset = offset_of<Index>(own, tile.length, tile.step);
          copy.each(
              count, [&](int64_t k) TILEWRIGHT_INLINE_LAMBDA { return from + (offset + k * inner.stride[kIn]); },
              to, out_stride);
          continue;
        }
        Prefetcher({from, tile.ahead.first, tile.ahead.count}).finish();
        if (own != listed) list_offsets<Index>(tile, listed = own, count, offsets.data());
        copy.each(count, [&](int64_t k) TILEWRIGHT_INLINE_LAMBDA { return from + offsets[k]; }, to, out_stride);
      }
    }
  }
}

/// Runs whose size is a constant.
template <int64_t bytes>
struct WordCopy {
  TILEWRIGHT_INLINE void each(int64_t count, auto source_of, std::byte* to, int64_t stride) const {
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) std::memcpy(to + k * stride, source_of(k), bytes);
  }
};

struct RunCopy {
  int64_t bytes;

  /// Measured on Zen 5. From 8 lines on, memcpy's aligned stores earn back its call. But a few thousand bytes do
  /// not earn back the string instruction that it then starts, if a plain loop can move them as whole lines.
  TILEWRIGHT_INLINE void each(int64_t count, auto source_of, std::byte* to, int64_t stride) const {
    if (bytes % kLineBytes == 0 && bytes >= 16 * kLineBytes && bytes <= 128 * kLineBytes) {
      for (int64_t k = 0; k < count; ++k) copy_by_lines<false>(source_of(k), to + k * stride, bytes);
    } else if (bytes >= 8 * kLineBytes) {
      for (int64_t k = 0; k < count; ++k) std::memcpy(to + k * stride, source_of(k), bytes);
    } else {
      for (int64_t k = 0; k < count; ++k) copy_bytes(source_of(k), to + k * stride, bytes);
    }
  }
};

/// Looks at the runs' size once, outside the loops: `unit` is the largest that is still to be tried.
template <class Index, int64_t unit = kBlockBytes>
void gather(const Gather& tile, const std::byte* x, const std::byte* indices, std::byte* out) {
  const int64_t bytes = tile.run_bytes;
  if constexpr (unit == 0) {
    for_each_run<Index>(tile, x, indices, out, RunCopy{bytes});
  } else if (bytes == unit) {
    for_each_run<Index>(tile, x, indices, out, WordCopy<unit>());
  } else {
    gather<Index, unit / 2>(tile, x, indices, out);
  }
}

template <class Index>
bool in_range(const std::byte* indices, int64_t count, int64_t stride, int64_t length) {
  const auto* const first = reinterpret_cast<const Index*>(indices);
  Index least = *first;
  Index most = *first;
  const auto scan = [&](int64_t step) TILEWRIGHT_INLINE_LAMBDA {
    for (int64_t i = 0; i < count; ++i) {
      const Index index = first[i * step];
      least = index < least ? index : least;
      most = index > most ? index : most;
    }
  };
  // With a constant step the compiler vectorises the loop.
  stride == kSize<Index> ? scan(1) : scan(stride / kSize<Index>);
  return least >= -length && most < length;
}

template <class Index>
constexpr TakeKernels::Loops kLoops{gather<Index>, in_range<Index>};

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const TakeKernels& TakeKernels::compiled() {
  static constexpr TakeKernels kTable{kLoops<std::int32_t>, kLoops<int64_t>};
  return kTable;
}
template const TakeKernels& TakeKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
