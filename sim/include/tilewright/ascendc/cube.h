// The cube path: fractals into L1, from there into L0A and L0B, their product in L0C, and its way out.
#pragma once

#include "tilewright/ascendc/tensor.h"

namespace AscendC {

struct Nd2NzParams {
  Nd2NzParams() = default;
  constexpr Nd2NzParams(tw_sim::U16 nd_num, tw_sim::U16 n_value, tw_sim::U32 d_value,
                        tw_sim::U32 src_nd_matrix_stride, tw_sim::U32 src_d_value, tw_sim::U16 dst_nz_c0_stride,
                        tw_sim::U16 dst_nz_n_stride, tw_sim::U32 dst_nz_matrix_stride)
      : ndNum(nd_num),
        nValue(n_value),
        dValue(d_value),
        srcNdMatrixStride(src_nd_matrix_stride),
        srcDValue(src_d_value),
        dstNzC0Stride(dst_nz_c0_stride),
        dstNzNStride(dst_nz_n_stride),
        dstNzMatrixStride(dst_nz_matrix_stride) {}

  uint16_t ndNum = 0;
  uint16_t nValue = 0;
  uint32_t dValue = 0;
  uint32_t srcNdMatrixStride = 0;
  uint32_t srcDValue = 0;
  uint16_t dstNzC0Stride = 0;
  uint16_t dstNzNStride = 0;
  uint32_t dstNzMatrixStride = 0;
};

struct LoadData2DParams {
  LoadData2DParams() = default;
  constexpr LoadData2DParams(tw_sim::U16 start_index, tw_sim::U8 repeat_times, tw_sim::U16 src_stride,
                             tw_sim::U8 given_sid, tw_sim::U16 dst_gap, bool if_transpose, tw_sim::U8 addr_mode)
      : startIndex(start_index),
        repeatTimes(repeat_times),
        srcStride(src_stride),
        sid(given_sid),
        dstGap(dst_gap),
        ifTranspose(if_transpose),
        addrMode(addr_mode) {}

  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint8_t sid = 0;
  uint16_t dstGap = 0;
  bool ifTranspose = false;
  uint8_t addrMode = 0;
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2DParamsV2 {
  LoadData2DParamsV2() = default;
  constexpr LoadData2DParamsV2(tw_sim::U32 m_start_position, tw_sim::U32 k_start_position, tw_sim::U16 m_step,
                               tw_sim::U16 k_step, int32_t src_stride, tw_sim::U16 dst_stride, bool if_transpose,
                               tw_sim::U8 given_sid)
      : mStartPosition(m_start_position),
        kStartPosition(k_start_position),
        mStep(m_step),
        kStep(k_step),
        srcStride(src_stride),
        dstStride(dst_stride),
        ifTranspose(if_transpose),
        sid(given_sid) {}

  uint32_t mStartPosition = 0;
  uint32_t kStartPosition = 0;
  uint16_t mStep = 0;
  uint16_t kStep = 0;
  int32_t srcStride = 0;
  uint16_t dstStride = 0;
  bool ifTranspose = false;
  uint8_t sid = 0;
};

struct LoadData2dTransposeParams {
  LoadData2dTransposeParams() = default;
  constexpr LoadData2dTransposeParams(tw_sim::U16 start_index, tw_sim::U8 repeat_times, tw_sim::U16 src_stride,
                                      tw_sim::U16 dst_gap, tw_sim::U16 dst_frac_gap)
      : startIndex(start_index),
        repeatTimes(repeat_times),
        srcStride(src_stride),
        dstGap(dst_gap),
        dstFracGap(dst_frac_gap) {}

  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint16_t dstGap = 0;
  uint16_t dstFracGap = 0;
};

struct MmadParams {
  MmadParams() = default;
  constexpr MmadParams(tw_sim::U16 given_m, tw_sim::U16 given_n, tw_sim::U16 given_k, tw_sim::U8 unit_flag,
                       bool cmatrix_source, bool cmatrix_init_val)
      : m(given_m),
        n(given_n),
        k(given_k),
        unitFlag(unit_flag),
        cmatrixSource(cmatrix_source),
        cmatrixInitVal(cmatrix_init_val) {}

  uint16_t m = 0;
  uint16_t n = 0;
  uint16_t k = 0;
  uint8_t unitFlag = 0;
  bool cmatrixSource = false;
  bool cmatrixInitVal = true;
  bool kDirectionAlign = false;
  bool disableGemv = false;

  tw_sim::Product product() const {
    return {m, n, k, unitFlag, cmatrixInitVal, cmatrixSource, !disableGemv, kDirectionAlign};
  }
};

struct FixpipeConfig {
  CO2Layout format;
  bool isToUB = false;
};

inline constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ};
inline constexpr FixpipeConfig CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};
inline constexpr FixpipeConfig CFG_COLUMN_MAJOR{CO2Layout::COLUMN_MAJOR};

struct FixpipeParamsV220 {
  FixpipeParamsV220() = default;
  constexpr FixpipeParamsV220(tw_sim::U16 n_size, tw_sim::U16 m_size, tw_sim::U16 src_stride,
                              tw_sim::U32 dst_stride, bool relu_en, QuantMode_t quant_pre = NoQuant,
                              uint64_t deq_scalar = 0, tw_sim::U16 nd_num = 1, tw_sim::U16 src_nd_stride = 0,
                              tw_sim::U16 dst_nd_stride = 0, tw_sim::U8 unit_flag = 0)
      : nSize(n_size),
        mSize(m_size),
        srcStride(src_stride),
        dstStride(dst_stride),
        reluEn(relu_en),
        quantPre(quant_pre),
        deqScalar(deq_scalar),
        ndNum(nd_num),
        srcNdStride(src_nd_stride),
        dstNdStride(dst_nd_stride),
        unitFlag(unit_flag) {}

  uint16_t nSize = 0;
  uint16_t mSize = 0;
  uint16_t srcStride = 0;
  uint32_t dstStride = 0;
  bool reluEn = false;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  uint16_t ndNum = 1;
  uint16_t srcNdStride = 0;
  uint16_t dstNdStride = 0;
  uint8_t unitFlag = 0;
  bool isChannelSplit = false;

  /// In NZ, dstStride counts blocks. srcNdStride counts fractals.
  tw_sim::WriteBack write_back(CO2Layout layout, int element_bytes) const {
    const int64_t stride = layout == CO2Layout::NZ ? int64_t{dstStride} * 32 / element_bytes : dstStride;
    return {layout,      nSize,    mSize,         srcStride, stride,
            reluEn,      quantPre, deqScalar,     ndNum,     srcNdStride * 256,
            dstNdStride, unitFlag, isChannelSplit};
  }
};

struct Nz2NdParams {
  uint16_t ndNum = 1;
  uint16_t srcNdStride = 0;
  uint32_t dstNdStride = 0;
};

template <CO2Layout kLayout = CO2Layout::ROW_MAJOR>
struct FixpipeParamsArch3510 {
  FixpipeParamsArch3510() = default;
  constexpr FixpipeParamsArch3510(tw_sim::U16 n_size, tw_sim::U16 m_size, tw_sim::U16 src_stride,
                                  tw_sim::U32 dst_stride)
      : nSize(n_size), mSize(m_size), srcStride(src_stride), dstStride(dst_stride) {}

  uint16_t nSize = 0;
  uint16_t mSize = 0;
  uint16_t srcStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  bool reluEn = false;
  uint8_t unitFlag = 0;
  Nz2NdParams params;
  uint8_t dualDstCtl = 0;
  bool subBlockId = false;
  bool isChannelSplit = false;

  /// dstStride counts elements, and srcNdStride rows of a fractal.
  tw_sim::WriteBack write_back(CO2Layout layout, int /*element_bytes*/) const {
    return {layout,
            nSize,
            mSize,
            srcStride,
            dstStride,
            reluEn,
            quantPre,
            deqScalar,
            params.ndNum,
            params.srcNdStride * 16,
            params.dstNdStride,
            unitFlag,
            isChannelSplit,
            dualDstCtl,
            subBlockId};
  }
};

template <CO2Layout kLayout = CO2Layout::ROW_MAJOR>
using FixpipeParamsC310 = FixpipeParamsArch3510<kLayout>;

inline namespace TILEWRIGHT_DIALECT {

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& p, TILEWRIGHT_HERE) {
  tw_sim::copy_to_fractals(here("DataCopy"), dst.place(), src.place(),
                           {p.ndNum, p.nValue, p.dValue, p.srcNdMatrixStride, p.srcDValue, p.dstNzC0Stride,
                            p.dstNzNStride, p.dstNzMatrixStride});
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const tw_sim::View<T>& src, const LoadData2DParams& p, TILEWRIGHT_HERE) {
  tw_sim::load_fractals(
      here("LoadData"), dst.place(), src.place(),
      {p.startIndex, p.repeatTimes, p.addrMode == 0 ? p.srcStride : -p.srcStride, p.dstGap, 0, p.ifTranspose});
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParamsV2& p, TILEWRIGHT_HERE) {
  tw_sim::load_window(
      here("LoadData"), dst.place(), src.place(),
      {p.mStartPosition, p.kStartPosition, p.mStep, p.kStep, p.srcStride, p.dstStride, p.ifTranspose});
}

template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2dTransposeParams& p,
                           TILEWRIGHT_HERE) {
  tw_sim::load_fractals(here("LoadDataWithTranspose"), dst.place(), src.place(),
                        {p.startIndex, p.repeatTimes, p.srcStride, p.dstGap, p.dstFracGap, true, true});
}

template <class C, class A, class B>
void Mmad(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b, const MmadParams& p,
          TILEWRIGHT_HERE) {
  tw_sim::multiply(here("Mmad"), c.place(), a.place(), b.place(), std::nullopt, p.product());
}

template <class C, class A, class B, class Bias>
void Mmad(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b, const LocalTensor<Bias>& bias,
          const MmadParams& p, TILEWRIGHT_HERE) {
  tw_sim::multiply(here("Mmad"), c.place(), a.place(), b.place(), bias.place(), p.product());
}

template <class T, class U, FixpipeConfig kConfig = CFG_ROW_MAJOR, class Params = FixpipeParamsV220>
void Fixpipe(const tw_sim::View<T>& dst, const LocalTensor<U>& src, const Params& p, TILEWRIGHT_HERE) {
  tw_sim::write_back(here("Fixpipe"), dst.place(), src.place(), std::nullopt,
                     p.write_back(kConfig.format, sizeof(T)));
}

/// With a scale word for each column, in L1.
template <class T, class U, FixpipeConfig kConfig = CFG_ROW_MAJOR, class Params = FixpipeParamsV220>
void Fixpipe(const tw_sim::View<T>& dst, const LocalTensor<U>& src, const LocalTensor<uint64_t>& scales,
             const Params& p, TILEWRIGHT_HERE) {
  tw_sim::write_back(here("Fixpipe"), dst.place(), src.place(), scales.place(),
                     p.write_back(kConfig.format, sizeof(T)));
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
