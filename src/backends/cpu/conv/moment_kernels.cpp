#include "backends/cpu/conv/moment_kernels.h"

#include <array>

#include "backends/cpu/simd/simd.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Takes `vectors` vectors of `lanes` channels at a time, from `channel` on, and returns the first that is left.
template <std::size_t vectors, int64_t lanes>
TILEWRIGHT_INLINE int64_t add_columns(const std::byte* rows, int64_t pitch, int64_t count, int64_t channel,
                                      int64_t channels, ChannelSums all) {
  const hn::FixedTag<double, lanes> doubles;
  const hn::FixedTag<float, lanes> floats;
  constexpr int64_t kWidth = vectors * lanes;
  for (; channel + kWidth <= channels; channel += kWidth) {
    std::array<hn::Vec<hn::FixedTag<double, lanes>>, vectors> origins, sums, squares;
    unrolled<vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
      origins[v] = hn::LoadU(doubles, all.origins + channel + v * lanes);
      sums[v] = hn::LoadU(doubles, all.sums + channel + v * lanes);
      squares[v] = hn::LoadU(doubles, all.squares + channel + v * lanes);
    });
    for (int64_t row = 0; row < count; ++row) {
      const float* const values = reinterpret_cast<const float*>(rows + row * pitch) + channel;
      unrolled<vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        if constexpr (v * lanes * kSize<float> % kLineBytes == 0) prefetch(values + v * lanes, count * pitch);
        const auto d = hn::PromoteTo(doubles, hn::LoadU(floats, values + v * lanes)) - origins[v];
        sums[v] = sums[v] + d;
        squares[v] = hn::MulAdd(d, d, squares[v]);
      });
    }
    unrolled<vectors>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
      hn::StoreU(sums[v], doubles, all.sums + channel + v * lanes);
      hn::StoreU(squares[v], doubles, all.squares + channel + v * lanes);
    });
  }
  return channel;
}

void add_rows(const std::byte* rows, int64_t pitch, int64_t count, int64_t channels, ChannelSums sums) {
  int64_t channel = add_columns<4, kLanes<double>>(rows, pitch, count, 0, channels, sums);
  channel = add_columns<1, kLanes<double>>(rows, pitch, count, channel, channels, sums);
  add_columns<1, 1>(rows, pitch, count, channel, channels, sums);
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const MomentKernels& MomentKernels::compiled() {
  static constexpr MomentKernels kTable{cpu::add_rows};
  return kTable;
}
template const MomentKernels& MomentKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
