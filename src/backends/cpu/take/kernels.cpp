#include "backends/cpu/take/kernels.h"

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Calls copy(from, to) for each cell. The tile is passed by value, since a store of bytes could otherwise be
/// changing it.
template <class Index, class Copy>
TILEWRIGHT_INLINE void for_each_run(const Gather tile, const std::byte* x, const std::byte* indices, std::byte* out,
                                    Copy copy) {
  const auto& [outer, middle, inner] = tile.cells;
  const auto last = static_cast<std::uint64_t>(tile.length - 1);
  const auto offset_of = [&](int64_t at) TILEWRIGHT_INLINE_LAMBDA {
    const int64_t index = *reinterpret_cast<const Index*>(indices + at);
    const auto place = static_cast<std::uint64_t>(index + (index >> 63 & tile.length));
    return static_cast<int64_t>(place < last ? place : last) * tile.step;
  };
  for (int64_t i = 0; i < outer.length; ++i) {
    for (int64_t j = 0; j < middle.length; ++j) {
      const auto start = [&](std::size_t operand) TILEWRIGHT_INLINE_LAMBDA {
        return i * outer.stride[operand] + j * middle.stride[operand];
      };
      int64_t from = start(kIn);
      int64_t to = start(kOut);
      int64_t at = start(kIndices);
      if (inner.stride[kIndices] == 0) {
        from += offset_of(at);
        for (int64_t left = inner.length; left > 0; --left, from += inner.stride[kIn], to += inner.stride[kOut])
          copy(x + from, out + to);
      } else {
        // An axis of the indices does not move in x.
        for (int64_t left = inner.length; left > 0; --left, at += inner.stride[kIndices], to += inner.stride[kOut])
          copy(x + (from + offset_of(at)), out + to);
      }
    }
  }
}

/// Looks at the runs' size once, outside the loops: `unit` is the largest that is still to be tried.
template <class Index, int64_t unit = kBlockBytes>
void gather(const Gather& tile, const std::byte* x, const std::byte* indices, std::byte* out) {
  const int64_t bytes = tile.run_bytes;
  if constexpr (unit == 0) {
    for_each_run<Index>(
        tile, x, indices, out, [bytes](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
          // Aligning the stores costs a few more of them, which only a long run earns back.
          bytes >= 8 * kLineBytes ? copy_by_lines<false>(from, to, bytes) : copy_bytes(from, to, bytes);
        });
  } else if (bytes == unit) {
    for_each_run<Index>(tile, x, indices, out, [](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
      std::memcpy(to, from, unit);
    });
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
