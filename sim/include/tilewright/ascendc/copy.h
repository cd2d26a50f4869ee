// Copies between memories. A "stride" of DataCopy is the gap from the end of one burst to the start of the next.
#pragma once

#include "tilewright/ascendc/tensor.h"

namespace tilewright::sim {

/// Kernels write 0 for a pad value of any type, in braces.
template <class T>
struct Converted {
  template <class Given>
  constexpr Converted(Given given) : value(static_cast<T>(given)) {}

  T value;
};

}  // namespace tilewright::sim

namespace AscendC {

struct DataCopyParams {
  DataCopyParams() = default;
  constexpr DataCopyParams(tw_sim::U16 count, tw_sim::U16 length, tw_sim::U16 source_gap,
                           tw_sim::U16 destination_gap)
      : blockCount(count), blockLen(length), srcStride(source_gap), dstStride(destination_gap) {}

  constexpr tw_sim::Bursts bursts() const { return {blockCount, blockLen, srcStride, dstStride}; }

  uint16_t blockCount = 1;
  uint16_t blockLen = 0;
  union {
    uint16_t srcStride = 0;
    uint16_t srcGap;
  };
  union {
    uint16_t dstStride = 0;
    uint16_t dstGap;
  };
};

struct DataCopyPadParams {
  DataCopyPadParams() = default;
  constexpr DataCopyPadParams(bool is_pad, tw_sim::U8 left_padding, tw_sim::U8 right_padding,
                              uint64_t padding_value)
      : isPad(is_pad), leftPadding(left_padding), rightPadding(right_padding), paddingValue(padding_value) {}

  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  uint64_t paddingValue = 0;
};

template <class T>
struct DataCopyPadExtParams {
  DataCopyPadExtParams() = default;
  constexpr DataCopyPadExtParams(bool is_pad, tw_sim::U8 left_padding, tw_sim::U8 right_padding,
                                 tw_sim::Converted<T> padding_value)
      : isPad(is_pad), leftPadding(left_padding), rightPadding(right_padding), paddingValue(padding_value.value) {}

  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  T paddingValue = {};
};

enum class PaddingMode : uint8_t { Normal, Compact };

/// Index 0 is the innermost, and everything counts elements.
template <uint8_t kRank>
struct NdDmaLoopInfo {
  uint64_t loopSrcStride[kRank] = {};
  uint32_t loopDstStride[kRank] = {};
  uint32_t loopSize[kRank] = {};
  uint8_t loopLpSize[kRank] = {};
  uint8_t loopRpSize[kRank] = {};
};

template <class T, uint8_t kRank>
struct NdDmaParams {
  NdDmaLoopInfo<kRank> loopInfo;
  T constantValue{};
};

struct NdDmaConfig {
  static constexpr uint16_t unsetPad = 0xFFFF;

  bool isNearestValueMode = false;
  uint16_t loopLpSize = unsetPad;
  uint16_t loopRpSize = unsetPad;
  bool ascOptimize = false;
};

template <uint8_t kRank>
using MultiCopyLoopInfo = NdDmaLoopInfo<kRank>;
template <class T, uint8_t kRank>
using MultiCopyParams = NdDmaParams<T, kRank>;
using MultiCopyConfig = NdDmaConfig;

/// The simulated engine has no cache to refresh.
inline void NdDmaDci() {}

inline namespace TILEWRIGHT_DIALECT {

struct DataCopyExtParams {
  using Gap = std::conditional_t<tw_sim::kArch == tw_sim::Arch::a910b, uint32_t, int64_t>;

  DataCopyExtParams() = default;
  constexpr DataCopyExtParams(tw_sim::U16 count, tw_sim::U32 length, tw_sim::Fit<Gap> source_gap,
                              tw_sim::Fit<Gap> destination_gap, uint32_t reserved)
      : blockCount(count), blockLen(length), srcStride(source_gap), dstStride(destination_gap), rsv(reserved) {}

  constexpr tw_sim::Bursts bursts() const { return {blockCount, blockLen, srcStride, dstStride}; }

  uint16_t blockCount = 1;
  uint32_t blockLen = 0;
  Gap srcStride = 0;
  Gap dstStride = 0;
  uint32_t rsv = 0;
};

template <class T>
void DataCopy(const tw_sim::View<T>& dst, const tw_sim::View<T>& src, tw_sim::U32 count, TILEWRIGHT_HERE) {
  tw_sim::copy_elements(here("DataCopy"), dst.place(), src.place(), count);
}

/// Only a bias changes its type on the way, from half to float.
template <class T, class U = T>
void DataCopy(const tw_sim::View<T>& dst, const tw_sim::View<U>& src, const DataCopyParams& params,
              TILEWRIGHT_HERE) {
  static_assert(std::is_same_v<T, U> || (std::is_same_v<T, float> && sizeof(U) == 2), "DataCopy: the types differ");
  tw_sim::copy_blocks(here("DataCopy"), dst.place(), src.place(), params.bursts());
}

template <class T, uint8_t kRank, NdDmaConfig kConfig = NdDmaConfig{}>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const NdDmaParams<T, kRank>& params,
              TILEWRIGHT_HERE) {
  static_assert(kRank >= 1 && kRank <= 5, "DataCopy: an N-d copy has 1 to 5 dimensions");
  const auto pad = [](uint16_t for_all, uint8_t own) { return for_all == NdDmaConfig::unsetPad ? own : for_all; };
  const NdDmaLoopInfo<kRank>& info = params.loopInfo;
  tw_sim::NdCopy copy{kRank, {}, {}};
  for (size_t i = 0; i < kRank; ++i) {
    copy.loops[i] = {static_cast<int64_t>(info.loopSrcStride[i]), info.loopDstStride[i], info.loopSize[i],
                     pad(kConfig.loopLpSize, info.loopLpSize[i]), pad(kConfig.loopRpSize, info.loopRpSize[i])};
  }
  if (!kConfig.isNearestValueMode) copy.constant = tw_sim::number(params.constantValue).bits;
  tw_sim::copy_nd(here("DataCopy"), dst.place(), src.place(), copy);
}

template <class T, PaddingMode kMode = PaddingMode::Normal>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>& pad, TILEWRIGHT_HERE) {
  tw_sim::copy_padded(here("DataCopyPad"), dst.place(), src.place(), params.bursts(),
                      {pad.isPad, pad.leftPadding, pad.rightPadding, tw_sim::number(pad.paddingValue).bits},
                      kMode == PaddingMode::Compact);
}

template <class T, PaddingMode kMode = PaddingMode::Normal>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
                 const DataCopyPadParams& pad, TILEWRIGHT_HERE) {
  tw_sim::copy_padded(here("DataCopyPad"), dst.place(), src.place(), params.bursts(),
                      {pad.isPad, pad.leftPadding, pad.rightPadding, pad.paddingValue},
                      kMode == PaddingMode::Compact);
}

template <class T, PaddingMode kMode = PaddingMode::Normal>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params,
                 TILEWRIGHT_HERE) {
  tw_sim::copy_padded(here("DataCopyPad"), dst.place(), src.place(), params.bursts(), {},
                      kMode == PaddingMode::Compact);
}

template <class T, PaddingMode kMode = PaddingMode::Normal>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params,
                 TILEWRIGHT_HERE) {
  tw_sim::copy_padded(here("DataCopyPad"), dst.place(), src.place(), params.bursts(), {},
                      kMode == PaddingMode::Compact);
}

template <class T, TPosition = TPosition::MAX>
void SetPadValue(T value, TILEWRIGHT_HERE) {
  tw_sim::set_pad_value(here("SetPadValue"), tw_sim::number(value).bits);
}

inline void SetLoopModePara(const LoopModeParams& loops, DataCopyMVType direction, TILEWRIGHT_HERE) {
  tw_sim::set_loop_mode(here("SetLoopModePara"), direction, loops);
}
inline void ResetLoopModePara(DataCopyMVType direction, TILEWRIGHT_HERE) {
  tw_sim::set_loop_mode(here("ResetLoopModePara"), direction, std::nullopt);
}

template <class T>
void SetAtomicAdd(TILEWRIGHT_HERE) {
  tw_sim::set_atomic(here("SetAtomicAdd"), ReduceType::SUM, tw_sim::kElement<T>);
}

template <class T>
void SetAtomicMax(TILEWRIGHT_HERE) {
  tw_sim::set_atomic(here("SetAtomicMax"), ReduceType::MAX, tw_sim::kElement<T>);
}

template <class T>
void SetAtomicMin(TILEWRIGHT_HERE) {
  tw_sim::set_atomic(here("SetAtomicMin"), ReduceType::MIN, tw_sim::kElement<T>);
}

inline void SetAtomicNone(TILEWRIGHT_HERE) { tw_sim::set_atomic(here("SetAtomicNone"), std::nullopt, {}); }
inline void DisableDmaAtomic(TILEWRIGHT_HERE) { SetAtomicNone(here); }

// These two have finished when they return.
template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, tw_sim::Like<T> value, TILEWRIGHT_HERE) {
  tw_sim::fill_global(here("InitGlobalMemory"), dst.place(), static_cast<int64_t>(count),
                      tw_sim::number(value).bits);
}

template <class T>
void InitOutput(const GlobalTensor<T>& dst, uint32_t count, tw_sim::Like<T> value = {}, TILEWRIGHT_HERE) {
  InitGlobalMemory(dst, count, value, here);
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
