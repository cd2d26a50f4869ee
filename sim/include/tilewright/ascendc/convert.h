// Casts, comparisons and selection.
#pragma once

#include "tilewright/ascendc/vector.h"

namespace AscendC {

inline namespace TILEWRIGHT_DIALECT {

template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::cast(here("Cast"), dst.place(), src.place(), mode, tw_sim::first(count));
}

template <class T, class U, bool kSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, tw_sim::Mask mask,
          tw_sim::U8 repeats, const UnaryRepeatParams& p, TILEWRIGHT_HERE) {
  tw_sim::cast(here("Cast"), p.dst(dst.place()), p.src(src.place()), mode, mask.over(repeats, kSetMask));
}

/// For casts from int32 to half.
inline void SetDeqScale(half scale, TILEWRIGHT_HERE) {
  tw_sim::set_dequantisation_scale(here("SetDeqScale"), scale);
}

template <class T, class U>
void Compare(const LocalTensor<U>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::compare(here("Compare"), bits.place(), a.place(), b.place(), mode, tw_sim::first(count));
}

template <class T, class U, bool kSetMask = true>
void Compare(const LocalTensor<U>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             tw_sim::Mask mask, tw_sim::U8 repeats, const BinaryRepeatParams& p, TILEWRIGHT_HERE) {
  tw_sim::compare(here("Compare"), bits.place(), p.src0(a.place()), p.src1(b.place()), mode,
                  mask.over(repeats, kSetMask));
}

/// One repeat, into the compare register.
template <class T, bool kSetMask = true>
void Compare(const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode, tw_sim::Mask mask,
             const BinaryRepeatParams& p, TILEWRIGHT_HERE) {
  tw_sim::compare(here("Compare"), std::nullopt, p.src0(a.place()), p.src1(b.place()), mode,
                  mask.over(1, kSetMask));
}

#define TILEWRIGHT_COMPARE_SCALAR(Name)                                                                           \
  template <class T, class U, bool kSetMask = true>                                                               \
  void Name(const LocalTensor<U>& bits, const LocalTensor<T>& a, tw_sim::Like<T> b, CMPMODE mode, uint32_t count, \
            TILEWRIGHT_HERE) {                                                                                    \
    tw_sim::compare(here(#Name), bits.place(), a.place(), tw_sim::number(b), mode,                                \
                    tw_sim::first(count, kSetMask));                                                              \
  }                                                                                                               \
  template <class T, class U, bool kSetMask = true>                                                               \
  void Name(const LocalTensor<U>& bits, const LocalTensor<T>& a, tw_sim::Like<T> b, CMPMODE mode,                 \
            tw_sim::Mask mask, tw_sim::U8 repeats, const UnaryRepeatParams& p, TILEWRIGHT_HERE) {                 \
    tw_sim::compare(here(#Name), bits.place(), p.src(a.place()), tw_sim::number(b), mode,                         \
                    mask.over(repeats, kSetMask));                                                                \
  }

TILEWRIGHT_COMPARE_SCALAR(CompareScalar)
TILEWRIGHT_COMPARE_SCALAR(Compares)

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b,
            SELMODE mode, uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::select(here("Select"), dst.place(), bits.place(), a.place(), b.place(), mode, tw_sim::first(count));
}

template <class T, class U, bool kSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b,
            SELMODE mode, tw_sim::Mask mask, tw_sim::U8 repeats, const BinaryRepeatParams& p, TILEWRIGHT_HERE) {
  tw_sim::select(here("Select"), p.dst(dst.place()), bits.place(), p.src0(a.place()), p.src1(b.place()), mode,
                 mask.over(repeats, kSetMask));
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, tw_sim::Like<T> b,
            SELMODE mode, uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::select(here("Select"), dst.place(), bits.place(), a.place(), tw_sim::number(b), mode,
                 tw_sim::first(count));
}

template <class T, class U, bool kSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, tw_sim::Like<T> b,
            SELMODE mode, tw_sim::Mask mask, tw_sim::U8 repeats, const BinaryRepeatParams& p, TILEWRIGHT_HERE) {
  tw_sim::select(here("Select"), p.dst(dst.place()), bits.place(), p.src0(a.place()), tw_sim::number(b), mode,
                 mask.over(repeats, kSetMask));
}

/// By the compare register, and under the mask that is set.
template <class T, SELMODE kMode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, tw_sim::U8 repeats,
            const BinaryRepeatParams& p, TILEWRIGHT_HERE) {
  static_assert(kMode == SELMODE::VSEL_CMPMASK_SPR, "Select: without bits, only VSEL_CMPMASK_SPR is simulated");
  tw_sim::select(here("Select"), p.dst(dst.place()), std::nullopt, p.src0(a.place()), p.src1(b.place()), kMode,
                 tw_sim::Mask(0).over(repeats, false));
}

template <class T>
void GetCmpMask(const LocalTensor<T>& dst, TILEWRIGHT_HERE) {
  tw_sim::move_compare_register(here("GetCmpMask"), dst.place(), true);
}

template <class T>
void SetCmpMask(const LocalTensor<T>& src, TILEWRIGHT_HERE) {
  tw_sim::move_compare_register(here("SetCmpMask"), src.place(), false);
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
