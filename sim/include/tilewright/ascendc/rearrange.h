// Calls that move elements to other lanes.
#pragma once

#include "tilewright/ascendc/vector.h"

namespace AscendC {

struct BrcbRepeatParams {
  BrcbRepeatParams() = default;
  constexpr BrcbRepeatParams(tw_sim::U16 dst_blk_stride, tw_sim::U16 dst_rep_stride)
      : dstBlkStride(dst_blk_stride), dstRepStride(dst_rep_stride) {}

  uint16_t dstBlkStride = 1;
  uint16_t dstRepStride = 8;
};

struct GatherMaskParams {
  GatherMaskParams() = default;
  constexpr GatherMaskParams(tw_sim::U8 src0_block_stride, tw_sim::U16 repeat_times, tw_sim::U16 src0_repeat_stride,
                             tw_sim::U8 src1_repeat_stride)
      : src0BlockStride(src0_block_stride),
        repeatTimes(repeat_times),
        src0RepeatStride(src0_repeat_stride),
        src1RepeatStride(src1_repeat_stride) {}

  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0;
  uint16_t src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
};

struct TransDataTo5HDParams {
  TransDataTo5HDParams() = default;
  constexpr TransDataTo5HDParams(bool dst_high_half, bool src_high_half, tw_sim::U8 repeat_times,
                                 tw_sim::U16 dst_rep_stride, tw_sim::U16 src_rep_stride)
      : dstHighHalf(dst_high_half),
        srcHighHalf(src_high_half),
        repeatTimes(repeat_times),
        dstRepStride(dst_rep_stride),
        srcRepStride(src_rep_stride) {}

  bool dstHighHalf = false;
  bool srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0;
  uint16_t srcRepStride = 0;
};

inline constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

inline namespace TILEWRIGHT_DIALECT {

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, tw_sim::U8 repeats, const BrcbRepeatParams& p,
          TILEWRIGHT_HERE) {
  tw_sim::spread_over_blocks(here("Brcb"), {dst.place(), p.dstBlkStride, p.dstRepStride}, src.place(), repeats);
}

// `offsets` and `base` count bytes.
template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::gather_or_scatter(here("Gather"), false, dst.place(), src.place(), offsets.place(), base,
                            tw_sim::first(count));
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, tw_sim::Mask mask, tw_sim::U8 repeats, tw_sim::U16 dst_stride, TILEWRIGHT_HERE) {
  tw_sim::gather_or_scatter(here("Gather"), false, {dst.place(), 1, dst_stride}, src.place(), offsets.place(), base,
                            mask.over(repeats));
}

template <class T>
void Scatter(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
             uint32_t base, uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::gather_or_scatter(here("Scatter"), true, src.place(), dst.place(), offsets.place(), base,
                            tw_sim::first(count));
}

template <class T, class U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern, bool counts,
                uint32_t mask, const GatherMaskParams& p, uint64_t& kept, TILEWRIGHT_HERE) {
  kept = tw_sim::compact(here("GatherMask"), dst.place(), {src.place(), p.src0BlockStride, p.src0RepeatStride},
                         {pattern.place(), 0, p.src1RepeatStride,
                          counts ? std::optional<int64_t>(mask) : std::nullopt, p.repeatTimes});
}

template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts, uint32_t mask,
                const GatherMaskParams& p, uint64_t& kept, TILEWRIGHT_HERE) {
  kept = tw_sim::compact(
      here("GatherMask"), dst.place(), {src.place(), p.src0BlockStride, p.src0RepeatStride},
      {std::nullopt, pattern, 0, counts ? std::optional<int64_t>(mask) : std::nullopt, p.repeatTimes});
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, TILEWRIGHT_HERE) {
  tw_sim::transpose_tile(here("Transpose"), dst.place(), src.place());
}

template <class T>
void TransDataTo5HD(const LocalTensor<T>* dst, const LocalTensor<T>* src, const TransDataTo5HDParams& p,
                    TILEWRIGHT_HERE) {
  tw_sim::BlockLists lists{{}, {}, p.dstHighHalf, p.srcHighHalf, p.repeatTimes, p.dstRepStride, p.srcRepStride};
  for (size_t i = 0; i < lists.dst.size(); ++i) {
    lists.dst[i] = dst[i].place();
    lists.src[i] = src[i].place();
  }
  tw_sim::transpose_blocks(here("TransDataTo5HD"), lists);
}

template <class T>
void TransDataTo5HD(const uint64_t* dst, const uint64_t* src, const TransDataTo5HDParams& p, TILEWRIGHT_HERE) {
  std::array<LocalTensor<T>, NCHW_CONV_ADDR_LIST_SIZE> to;
  std::array<LocalTensor<T>, NCHW_CONV_ADDR_LIST_SIZE> from;
  for (size_t i = 0; i < to.size(); ++i) {
    to[i] = LocalTensor<T>(tw_sim::place_at(here("TransDataTo5HD"), dst[i]));
    from[i] = LocalTensor<T>(tw_sim::place_at(here("TransDataTo5HD"), src[i]));
  }
  TransDataTo5HD(to.data(), from.data(), p, here);
}

/// Dense tensors of one or two axes, of which those of length 1 are repeated.
// NOLINTBEGIN(bugprone-macro-parentheses): it takes a name.
#define TILEWRIGHT_BROADCAST(Name)                                                                            \
  template <class T, int32_t kRank, int32_t kAxis, bool kReusesSource = false>                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dst_shape,                  \
            const uint32_t* src_shape, TILEWRIGHT_HERE) {                                                     \
    static_assert(kRank == 1 || kRank == 2, #Name ": only one or two axes are simulated");                    \
    tw_sim::broadcast_matrix(here(#Name), dst.place(), {kRank == 2 ? dst_shape[0] : 1, dst_shape[kRank - 1]}, \
                             src.place(), {kRank == 2 ? src_shape[0] : 1, src_shape[kRank - 1]});             \
  }                                                                                                           \
  template <class T, int32_t kRank, int32_t kAxis, bool kReusesSource = false>                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dst_shape,                  \
            const uint32_t* src_shape, const LocalTensor<uint8_t>& /*tmp*/, TILEWRIGHT_HERE) {                \
    Name<T, kRank, kAxis>(dst, src, dst_shape, src_shape, here);                                              \
  }

// NOLINTEND(bugprone-macro-parentheses)

TILEWRIGHT_BROADCAST(BroadCast)
TILEWRIGHT_BROADCAST(Broadcast)

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
