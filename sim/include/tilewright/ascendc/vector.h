// What the calls of the vector unit share: strides, which run from start to start in blocks, and the mask register.
#pragma once

#include "tilewright/ascendc/tensor.h"

namespace AscendC {

struct UnaryRepeatParams {
  UnaryRepeatParams() = default;
  constexpr UnaryRepeatParams(tw_sim::U16 dst_blk_stride, tw_sim::U16 src_blk_stride, tw_sim::U8 dst_rep_stride,
                              tw_sim::U8 src_rep_stride)
      : dstBlkStride(dst_blk_stride),
        srcBlkStride(src_blk_stride),
        dstRepStride(dst_rep_stride),
        srcRepStride(src_rep_stride) {}

  uint16_t dstBlkStride = 1;
  uint16_t srcBlkStride = 1;
  uint8_t dstRepStride = 8;
  uint8_t srcRepStride = 8;

  tw_sim::Operand dst(const tw_sim::Place& place) const { return {place, dstBlkStride, dstRepStride}; }
  tw_sim::Operand src(const tw_sim::Place& place) const { return {place, srcBlkStride, srcRepStride}; }
};

struct BinaryRepeatParams {
  BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(tw_sim::U8 dst_blk_stride, tw_sim::U8 src0_blk_stride, tw_sim::U8 src1_blk_stride,
                               tw_sim::U8 dst_rep_stride, tw_sim::U8 src0_rep_stride, tw_sim::U8 src1_rep_stride)
      : dstBlkStride(dst_blk_stride),
        src0BlkStride(src0_blk_stride),
        src1BlkStride(src1_blk_stride),
        dstRepStride(dst_rep_stride),
        src0RepStride(src0_rep_stride),
        src1RepStride(src1_rep_stride) {}

  uint8_t dstBlkStride = 1;
  uint8_t src0BlkStride = 1;
  uint8_t src1BlkStride = 1;
  uint8_t dstRepStride = 8;
  uint8_t src0RepStride = 8;
  uint8_t src1RepStride = 8;

  tw_sim::Operand dst(const tw_sim::Place& place) const { return {place, dstBlkStride, dstRepStride}; }
  tw_sim::Operand src0(const tw_sim::Place& place) const { return {place, src0BlkStride, src0RepStride}; }
  tw_sim::Operand src1(const tw_sim::Place& place) const { return {place, src1BlkStride, src1RepStride}; }
};

enum class MaskMode : uint8_t { NORMAL, COUNTER };

inline constexpr uint64_t MASK_PLACEHOLDER = 0;
inline constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {};

inline namespace TILEWRIGHT_DIALECT {

inline void SetMaskCount(TILEWRIGHT_HERE) { tw_sim::set_counter_mode(here("SetMaskCount"), true); }
inline void SetMaskNorm(TILEWRIGHT_HERE) { tw_sim::set_counter_mode(here("SetMaskNorm"), false); }
inline void ResetMask(TILEWRIGHT_HERE) {
  tw_sim::set_mask(here("ResetMask"), tw_sim::Mask(tw_sim::kMostLanes).over(0));
}

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(int32_t length, TILEWRIGHT_HERE) {
  tw_sim::set_mask(here("SetVectorMask"), tw_sim::Mask(length).over(0));
}

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low, TILEWRIGHT_HERE) {
  tw_sim::set_mask(here("SetVectorMask"), {tw_sim::Lanes::Form::bits, low, high});
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
