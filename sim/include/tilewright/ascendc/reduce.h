// Reductions: of a whole tensor, of each repeat, block or pair, and along the axes of a matrix.
#pragma once

#include "tilewright/ascendc/vector.h"

namespace AscendC {

namespace Pattern::Reduce {

struct AR {};  ///< One result for each row.
struct RA {};  ///< One for each column.

}  // namespace Pattern::Reduce

inline namespace TILEWRIGHT_DIALECT {

// NOLINTBEGIN(bugprone-macro-parentheses): this macro takes names.
#define TILEWRIGHT_REDUCTIONS(Name, kType)                                                                         \
  template <class T, bool kSetMask = true>                                                                         \
  void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& tmp,               \
                    int32_t count, bool with_index = false, TILEWRIGHT_HERE) {                                     \
    tw_sim::reduce_all(here("Reduce" #Name), kType, dst.place(), src.place(), tmp.place(), with_index,             \
                       tw_sim::first(count, kSetMask));                                                            \
  }                                                                                                                \
  template <class T>                                                                                               \
  void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& tmp,               \
                    tw_sim::Mask mask, int32_t repeats, int32_t repeat_stride, bool with_index = false,            \
                    TILEWRIGHT_HERE) {                                                                             \
    tw_sim::reduce_all(here("Reduce" #Name), kType, dst.place(), {src.place(), 1, repeat_stride}, tmp.place(),     \
                       with_index, mask.over(repeats));                                                            \
  }                                                                                                                \
  template <class T, bool kSetMask = true>                                                                         \
  void WholeReduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, tw_sim::Mask mask, int32_t repeats, \
                         int32_t dst_stride, int32_t block_stride, int32_t repeat_stride,                          \
                         ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TILEWRIGHT_HERE) {                    \
    tw_sim::reduce_groups(here("WholeReduce" #Name), kType, tw_sim::Group::repeat, dst.place(), dst_stride,        \
                          {src.place(), block_stride, repeat_stride}, order, mask.over(repeats, kSetMask));        \
  }                                                                                                                \
  template <class T, bool kSetMask = true>                                                                         \
  void BlockReduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeats, tw_sim::Mask mask, \
                         int32_t dst_stride, int32_t block_stride, int32_t repeat_stride, TILEWRIGHT_HERE) {       \
    tw_sim::reduce_groups(here("BlockReduce" #Name), kType, tw_sim::Group::block, dst.place(), dst_stride,         \
                          {src.place(), block_stride, repeat_stride}, ReduceOrder::ORDER_ONLY_VALUE,               \
                          mask.over(repeats, kSetMask));                                                           \
  }                                                                                                                \
  template <class T, class Axes, bool kReusesSource = false>                                                       \
  void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* shape,                   \
                    bool /*rows_are_padded*/, TILEWRIGHT_HERE) {                                                   \
    tw_sim::reduce_matrix(here("Reduce" #Name), kType, dst.place(), src.place(), shape[0], shape[1],               \
                          std::is_same_v<Axes, Pattern::Reduce::AR>);                                              \
  }                                                                                                                \
  template <class T, class Axes, bool kReusesSource = false>                                                       \
  void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& /*tmp*/,     \
                    const uint32_t* shape, bool rows_are_padded, TILEWRIGHT_HERE) {                                \
    Reduce##Name<T, Axes>(dst, src, shape, rows_are_padded, here);                                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

TILEWRIGHT_REDUCTIONS(Sum, ReduceType::SUM)
TILEWRIGHT_REDUCTIONS(Max, ReduceType::MAX)
TILEWRIGHT_REDUCTIONS(Min, ReduceType::MIN)

template <ReduceType kType, class T, bool kSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<T>& src, tw_sim::Mask mask, int32_t repeats,
                  int32_t dst_stride, int32_t block_stride, int32_t repeat_stride,
                  ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TILEWRIGHT_HERE) {
  tw_sim::reduce_groups(here("ReduceRepeat"), kType, tw_sim::Group::repeat, dst.place(), dst_stride,
                        {src.place(), block_stride, repeat_stride}, order, mask.over(repeats, kSetMask));
}

template <class T, bool kSetMask = true>
void PairReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeats, tw_sim::Mask mask,
                   int32_t dst_stride, int32_t block_stride, int32_t repeat_stride, TILEWRIGHT_HERE) {
  tw_sim::reduce_groups(here("PairReduceSum"), ReduceType::SUM, tw_sim::Group::pair, dst.place(), dst_stride,
                        {src.place(), block_stride, repeat_stride}, ReduceOrder::ORDER_ONLY_VALUE,
                        mask.over(repeats, kSetMask));
}

/// Waits for the last ReduceSum, and returns its result.
template <class T>
T GetAccVal(TILEWRIGHT_HERE) {
  return std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>(
      tw_sim::read_accumulator(here("GetAccVal"))));
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
