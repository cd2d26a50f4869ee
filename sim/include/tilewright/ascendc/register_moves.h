// Between registers and raw pointers into UB. Offsets, steps and indices count elements.
#pragma once

#include "tilewright/ascendc/registers.h"

namespace tilewright::sim {

/// A LoadDist or a StoreDist is its Spread in one number.
constexpr std::uint8_t code_of(Spread::Kind kind, int width) {
  return static_cast<std::uint8_t>(kind * 16 + width);
}
constexpr Spread spread_of(auto dist) {
  return {static_cast<Spread::Kind>(static_cast<int>(dist) / 16), static_cast<int>(dist) % 16};
}

}  // namespace tilewright::sim

namespace AscendC::Reg {

#define TILEWRIGHT_SPREAD_AS(kind, width) tw_sim::code_of(tw_sim::Spread::kind, width)

enum class LoadDist : uint8_t {
  DIST_NORM = TILEWRIGHT_SPREAD_AS(plain, 0),
  DIST_BRC_B8 = TILEWRIGHT_SPREAD_AS(single, 1),
  DIST_BRC_B16 = TILEWRIGHT_SPREAD_AS(single, 2),
  DIST_BRC_B32 = TILEWRIGHT_SPREAD_AS(single, 4),
  DIST_UNPACK_B8 = TILEWRIGHT_SPREAD_AS(halves, 1),
  DIST_UNPACK_B16 = TILEWRIGHT_SPREAD_AS(halves, 2),
  DIST_UNPACK_B32 = TILEWRIGHT_SPREAD_AS(halves, 4),
  DIST_UNPACK4_B8 = TILEWRIGHT_SPREAD_AS(quarters, 1),
  DIST_DINTLV_B8 = TILEWRIGHT_SPREAD_AS(pairs, 1),
  DIST_DINTLV_B16 = TILEWRIGHT_SPREAD_AS(pairs, 2),
  DIST_DINTLV_B32 = TILEWRIGHT_SPREAD_AS(pairs, 4),
  DIST_E2B_B16 = TILEWRIGHT_SPREAD_AS(per_block, 2),
  DIST_E2B_B32 = TILEWRIGHT_SPREAD_AS(per_block, 4),
  DIST_BLK = TILEWRIGHT_SPREAD_AS(block, 1),
  DIST_US_B8 = TILEWRIGHT_SPREAD_AS(doubled, 1),
  DIST_US_B16 = TILEWRIGHT_SPREAD_AS(doubled, 2),
  DIST_DS_B8 = TILEWRIGHT_SPREAD_AS(every_other, 1),
  DIST_DS_B16 = TILEWRIGHT_SPREAD_AS(every_other, 2),
};

/// A packing store is named by its lanes, which are wider than its elements.
enum class StoreDist : uint8_t {
  DIST_NORM = TILEWRIGHT_SPREAD_AS(plain, 0),
  DIST_NORM_B8 = TILEWRIGHT_SPREAD_AS(plain, 1),
  DIST_NORM_B16 = TILEWRIGHT_SPREAD_AS(plain, 2),
  DIST_NORM_B32 = TILEWRIGHT_SPREAD_AS(plain, 4),
  DIST_FIRST_ELEMENT_B8 = TILEWRIGHT_SPREAD_AS(single, 1),
  DIST_FIRST_ELEMENT_B16 = TILEWRIGHT_SPREAD_AS(single, 2),
  DIST_FIRST_ELEMENT_B32 = TILEWRIGHT_SPREAD_AS(single, 4),
  DIST_PACK_B16 = TILEWRIGHT_SPREAD_AS(halves, 1),
  DIST_PACK_B32 = TILEWRIGHT_SPREAD_AS(halves, 2),
  DIST_PACK_B64 = TILEWRIGHT_SPREAD_AS(halves, 4),
  DIST_PACK4_B32 = TILEWRIGHT_SPREAD_AS(quarters, 1),
  DIST_INTLV_B8 = TILEWRIGHT_SPREAD_AS(pairs, 1),
  DIST_INTLV_B16 = TILEWRIGHT_SPREAD_AS(pairs, 2),
  DIST_INTLV_B32 = TILEWRIGHT_SPREAD_AS(pairs, 4),
};

#undef TILEWRIGHT_SPREAD_AS

enum class PostLiteral : uint8_t { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class DataCopyMode : uint8_t { DATA_BLOCK_COPY };
enum class MemType : uint8_t { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };

struct AddrReg {
  int64_t offset = 0;
};

/// Takes an index and a stride for each loop.
template <class T>
constexpr AddrReg CreateAddrReg(int64_t index, int64_t stride, std::integral auto... others) {
  if constexpr (sizeof...(others) == 0) {
    return {index * stride};
  } else {
    return {index * stride + CreateAddrReg<T>(others...).offset};
  }
}

// A load keeps nothing in its own.
using UnalignReg = tw_sim::Remainder;
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

inline namespace TILEWRIGHT_DIALECT {

// NOLINTBEGIN(bugprone-macro-parentheses): these macros take names.

#define TILEWRIGHT_ALIGNED_LOADS(Name)                                                                           \
  template <class = void, LoadDist kDist = LoadDist::DIST_NORM, class T>                                         \
  void Name(IsRegister auto& dst, const T* from, AddrReg by = {}, TILEWRIGHT_HERE) {                             \
    tw_sim::load_register(here(#Name), dst, {}, from + by.offset, tw_sim::spread_of(kDist));                     \
  }                                                                                                              \
  template <class, LoadDist kDist, IsRegister R, class T>                                                        \
  void Name(R& even, R& odd, const T* from, AddrReg by = {}, TILEWRIGHT_HERE) {                                  \
    tw_sim::load_register(here(#Name), even, odd, from + by.offset, tw_sim::spread_of(kDist));                   \
  }                                                                                                              \
  template <class, PostLiteral, LoadDist kDist = LoadDist::DIST_NORM, class T>                                   \
  void Name(IsRegister auto& dst, T*& from, int32_t step, TILEWRIGHT_HERE) {                                     \
    tw_sim::load_register(here(#Name), dst, {}, std::exchange(from, from + step), tw_sim::spread_of(kDist));     \
  }                                                                                                              \
  template <class, PostLiteral, LoadDist kDist, IsRegister R, class T>                                           \
  void Name(R& even, R& odd, T*& from, int32_t step, TILEWRIGHT_HERE) {                                          \
    tw_sim::load_register(here(#Name), even, odd, std::exchange(from, from + step), tw_sim::spread_of(kDist));   \
  }                                                                                                              \
  template <class, DataCopyMode, class T>                                                                        \
  void Name(IsRegister auto& dst, const T* from, uint32_t block_stride, const MaskReg& mask, TILEWRIGHT_HERE) {  \
    tw_sim::move_register_blocks(here(#Name), false, dst, from, block_stride, mask);                             \
  }                                                                                                              \
  template <class U, DataCopyMode kMode, PostLiteral, class T>                                                   \
  void Name(IsRegister auto& dst, T*& from, uint32_t block_stride, uint32_t repeat_stride, const MaskReg& mask,  \
            TILEWRIGHT_HERE) {                                                                                   \
    Name<U, kMode>(dst, std::exchange(from, from + repeat_stride * (32 / sizeof(T))), block_stride, mask, here); \
  }                                                                                                              \
  template <class = void, class T>                                                                               \
  void Name(MaskReg& dst, const T* from, AddrReg by = {}, TILEWRIGHT_HERE) {                                     \
    tw_sim::load_mask_register(here(#Name), dst, from + by.offset);                                              \
  }

#define TILEWRIGHT_ALIGNED_STORES(Name)                                                                       \
  template <class = void, StoreDist kDist = StoreDist::DIST_NORM, class T>                                    \
  void Name(T* to, const IsRegister auto& src, const MaskReg& mask, TILEWRIGHT_HERE) {                        \
    tw_sim::store_register(here(#Name), to, src, {}, tw_sim::spread_of(kDist), mask);                         \
  }                                                                                                           \
  template <class U = void, StoreDist kDist = StoreDist::DIST_NORM, class T>                                  \
  void Name(T* to, const IsRegister auto& src, AddrReg by, const MaskReg& mask, TILEWRIGHT_HERE) {            \
    Name<U, kDist>(to + by.offset, src, mask, here);                                                          \
  }                                                                                                           \
  template <class, StoreDist kDist, class T, IsRegister R>                                                    \
  void Name(T* to, const R& even, const R& odd, const MaskReg& mask, TILEWRIGHT_HERE) {                       \
    tw_sim::store_register(here(#Name), to, even, odd, tw_sim::spread_of(kDist), mask);                       \
  }                                                                                                           \
  template <class U, PostLiteral, StoreDist kDist = StoreDist::DIST_NORM, class T>                            \
  void Name(T*& to, const IsRegister auto& src, int32_t step, const MaskReg& mask, TILEWRIGHT_HERE) {         \
    Name<U, kDist>(std::exchange(to, to + step), src, mask, here);                                            \
  }                                                                                                           \
  template <class, DataCopyMode, class T>                                                                     \
  void Name(T* to, const IsRegister auto& src, uint32_t block_stride, const MaskReg& mask, TILEWRIGHT_HERE) { \
    tw_sim::move_register_blocks(here(#Name), true, src, to, block_stride, mask);                             \
  }                                                                                                           \
  template <class U, DataCopyMode kMode, PostLiteral, class T>                                                \
  void Name(T*& to, const IsRegister auto& src, uint32_t block_stride, uint32_t repeat_stride,                \
            const MaskReg& mask, TILEWRIGHT_HERE) {                                                           \
    Name<U, kMode>(std::exchange(to, to + repeat_stride * (32 / sizeof(T))), src, block_stride, mask, here);  \
  }                                                                                                           \
  template <class = void, class T>                                                                            \
  void Name(T* to, const MaskReg& src, AddrReg by = {}, TILEWRIGHT_HERE) {                                    \
    tw_sim::store_mask_register(here(#Name), to + by.offset, src);                                            \
  }

#define TILEWRIGHT_UNALIGNED(LoadPre, LoadName, StoreName, StorePost)                                      \
  template <class T>                                                                                       \
  void LoadPre(UnalignReg& /*state*/, const T* /*from*/) {}                                                \
  template <class = void, class T>                                                                         \
  void LoadName(IsRegister auto& dst, UnalignReg& /*state*/, const T* from, TILEWRIGHT_HERE) {             \
    tw_sim::load_register(here(#LoadName), dst, {}, from, {tw_sim::Spread::unaligned});                    \
  }                                                                                                        \
  template <class = void, PostLiteral = PostLiteral::POST_MODE_UPDATE, class T>                            \
  void LoadName(IsRegister auto& dst, UnalignReg& state, T*& from, uint32_t step, TILEWRIGHT_HERE) {       \
    LoadName(dst, state, std::exchange(from, from + step), here);                                          \
  }                                                                                                        \
  template <class = void, PostLiteral = PostLiteral::POST_MODE_UPDATE, class T>                            \
  void StoreName(T*& to, const IsRegister auto& src, UnalignReg& state, uint32_t count, TILEWRIGHT_HERE) { \
    tw_sim::store_unaligned(here(#StoreName), std::exchange(to, to + count), src, count, &state);          \
  }                                                                                                        \
  template <class = void, PostLiteral = PostLiteral::POST_MODE_UPDATE, class T>                            \
  void StorePost(T*& to, UnalignReg& state, int32_t step, TILEWRIGHT_HERE) {                               \
    tw_sim::flush_remainder(here(#StorePost), state);                                                      \
    to += step;                                                                                            \
  }

/// 8-bit data lies in the low halves of 16-bit lanes.
#define TILEWRIGHT_INDEXED(GatherName, ScatterName)                                                        \
  template <class = void, class = void, class = void, class T>                                             \
  void GatherName(IsRegister auto& dst, const T* base, const IsRegister auto& index, const MaskReg& mask,  \
                  TILEWRIGHT_HERE) {                                                                       \
    tw_sim::move_indexed(here(#GatherName), false, dst, base, sizeof(T), index, mask);                     \
  }                                                                                                        \
  template <class = void, class = void, class T>                                                           \
  void ScatterName(T* base, const IsRegister auto& src, const IsRegister auto& index, const MaskReg& mask, \
                   TILEWRIGHT_HERE) {                                                                      \
    tw_sim::move_indexed(here(#ScatterName), true, src, base, sizeof(T), index, mask);                     \
  }

// NOLINTEND(bugprone-macro-parentheses)

TILEWRIGHT_ALIGNED_LOADS(LoadAlign)
TILEWRIGHT_ALIGNED_STORES(StoreAlign)
TILEWRIGHT_UNALIGNED(LoadUnAlignPre, LoadUnAlign, StoreUnAlign, StoreUnAlignPost)
TILEWRIGHT_INDEXED(Gather, Scatter)

// The older spellings.
TILEWRIGHT_ALIGNED_LOADS(DataCopy)
TILEWRIGHT_ALIGNED_STORES(DataCopy)
TILEWRIGHT_UNALIGNED(DataCopyUnAlignPre, DataCopyUnAlign, DataCopyUnAlign, DataCopyUnAlignPost)
TILEWRIGHT_INDEXED(DataCopyGather, DataCopyScatter)

template <class = void, class T>
void Load(IsRegister auto& dst, const T* from, TILEWRIGHT_HERE) {
  tw_sim::load_register(here("Load"), dst, {}, from, {tw_sim::Spread::unaligned});
}

template <class = void, class T, IsRegister R>
void Store(T* to, const R& src, uint32_t count = R::kLanes, TILEWRIGHT_HERE) {
  tw_sim::store_unaligned(here("Store"), to, src, count, nullptr);
}

template <MemType kBefore, MemType kAfter>
void LocalMemBar(TILEWRIGHT_HERE) {
  tw_sim::order_register_accesses(here("LocalMemBar"),
                                  (kBefore == MemType::VEC_STORE || kBefore == MemType::VEC_ALL) &&
                                      (kAfter == MemType::VEC_LOAD || kAfter == MemType::VEC_ALL));
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC::Reg
