// Calls that work lane by lane. Each is a line here and a line in sim/calls/formulas.cpp, found by its name.
#pragma once

#include "tilewright/ascendc/vector.h"

namespace AscendC {

struct CopyRepeatParams {
  CopyRepeatParams() = default;
  constexpr CopyRepeatParams(tw_sim::U16 dst_stride, tw_sim::U16 src_stride, tw_sim::U16 dst_repeat_size,
                             tw_sim::U16 src_repeat_size)
      : dstStride(dst_stride),
        srcStride(src_stride),
        dstRepeatSize(dst_repeat_size),
        srcRepeatSize(src_repeat_size) {}

  uint16_t dstStride = 1;
  uint16_t srcStride = 1;
  uint16_t dstRepeatSize = 8;
  uint16_t srcRepeatSize = 8;
};

// The options of a count form, such as these on 950, change nothing: results are always correctly rounded.
enum class ExpAlgo : uint8_t {
  INTRINSIC,
  PRECISION_1ULP_FTZ_TRUE,
  PRECISION_1ULP_FTZ_FALSE,
  PRECISION_0ULP_FTZ_TRUE,
  PRECISION_0ULP_FTZ_FALSE
};
struct ExpConfig {
  ExpAlgo algo = ExpAlgo::INTRINSIC;
};
using LnAlgo = ExpAlgo;
using LnConfig = ExpConfig;
using DivAlgo = ExpAlgo;
using DivConfig = ExpConfig;
using SqrtAlgo = ExpAlgo;
using SqrtConfig = ExpConfig;
using RsqrtAlgo = ExpAlgo;
using RsqrtConfig = ExpConfig;
using ReciprocalAlgo = ExpAlgo;
using ReciprocalConfig = ExpConfig;

inline namespace TILEWRIGHT_DIALECT {

// NOLINTBEGIN(bugprone-macro-parentheses): these macros take names.

#define TILEWRIGHT_UNARY(Name)                                                                                  \
  template <class T, auto... kOptions>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count, TILEWRIGHT_HERE) {             \
    tw_sim::elementwise(here(#Name), dst.place(), src.place(), {}, tw_sim::first(count));                       \
  }                                                                                                             \
  template <class T, bool kSetMask = true>                                                                      \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, tw_sim::Mask mask, tw_sim::U8 repeats,        \
            const UnaryRepeatParams& p, TILEWRIGHT_HERE) {                                                      \
    tw_sim::elementwise(here(#Name), p.dst(dst.place()), p.src(src.place()), {}, mask.over(repeats, kSetMask)); \
  }

/// The sources have type U, which is T unless the pack declares it.
#define TILEWRIGHT_BINARY_FROM(Name, U, ...)                                                                \
  template <class T, __VA_ARGS__ __VA_OPT__(, ) auto... kOptions>                                           \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& a, const LocalTensor<U>& b, int32_t count,     \
            TILEWRIGHT_HERE) {                                                                              \
    tw_sim::elementwise(here(#Name), dst.place(), a.place(), b.place(), tw_sim::first(count));              \
  }                                                                                                         \
  template <class T, __VA_ARGS__ __VA_OPT__(, ) bool kSetMask = true>                                       \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& a, const LocalTensor<U>& b, tw_sim::Mask mask, \
            tw_sim::U8 repeats, const BinaryRepeatParams& p, TILEWRIGHT_HERE) {                             \
    tw_sim::elementwise(here(#Name), p.dst(dst.place()), p.src0(a.place()), p.src1(b.place()),              \
                        mask.over(repeats, kSetMask));                                                      \
  }

#define TILEWRIGHT_BINARY(Name) TILEWRIGHT_BINARY_FROM(Name, T)

#define TILEWRIGHT_WITH_SCALAR_FROM(Name, U, ...)                                                            \
  template <class T, __VA_ARGS__ __VA_OPT__(, ) bool kSetMask = true>                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, tw_sim::Like<U> scalar, int32_t count,     \
            TILEWRIGHT_HERE) {                                                                               \
    tw_sim::elementwise(here(#Name), dst.place(), src.place(), tw_sim::number(scalar),                       \
                        tw_sim::first(count, kSetMask));                                                     \
  }                                                                                                          \
  template <class T, __VA_ARGS__ __VA_OPT__(, ) bool kSetMask = true>                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, tw_sim::Like<U> scalar, tw_sim::Mask mask, \
            tw_sim::U8 repeats, const UnaryRepeatParams& p, TILEWRIGHT_HERE) {                               \
    tw_sim::elementwise(here(#Name), p.dst(dst.place()), p.src(src.place()), tw_sim::number(scalar),         \
                        mask.over(repeats, kSetMask));                                                       \
  }

#define TILEWRIGHT_WITH_SCALAR(Name) TILEWRIGHT_WITH_SCALAR_FROM(Name, T)

/// A library routine, with or without scratch memory and a count. The pack declares its sources, one named
/// `tensor`.
#define TILEWRIGHT_ROUTINE_OF(Name, first_operand, second_operand, ...)                                            \
  template <class T, auto... kOptions>                                                                             \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, uint32_t count, TILEWRIGHT_HERE) {                             \
    tw_sim::elementwise(here(#Name), dst.place(), first_operand, second_operand, tw_sim::first(count));            \
  }                                                                                                                \
  template <class T, auto... kOptions>                                                                             \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, TILEWRIGHT_HERE) {                                             \
    tw_sim::elementwise(here(#Name), dst.place(), first_operand, second_operand, tw_sim::first(tensor.GetSize())); \
  }                                                                                                                \
  template <class T, auto... kOptions>                                                                             \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, const LocalTensor<uint8_t>& tmp, uint32_t count,               \
            TILEWRIGHT_HERE) {                                                                                     \
    tw_sim::elementwise(here(#Name), dst.place(), first_operand, second_operand, tw_sim::first(count),             \
                        tmp.place());                                                                              \
  }                                                                                                                \
  template <class T, auto... kOptions>                                                                             \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, const LocalTensor<uint8_t>& tmp, TILEWRIGHT_HERE) {            \
    tw_sim::elementwise(here(#Name), dst.place(), first_operand, second_operand, tw_sim::first(tensor.GetSize()),  \
                        tmp.place());                                                                              \
  }

#define TILEWRIGHT_ROUTINE(Name) TILEWRIGHT_ROUTINE_OF(Name, tensor.place(), {}, const LocalTensor<T>& tensor)
#define TILEWRIGHT_BINARY_ROUTINE(Name)                                                    \
  TILEWRIGHT_ROUTINE_OF(Name, tensor.place(), other.place(), const LocalTensor<T>& tensor, \
                        const LocalTensor<T>& other)

TILEWRIGHT_UNARY(Abs)
TILEWRIGHT_UNARY(Exp)
TILEWRIGHT_UNARY(Ln)
TILEWRIGHT_UNARY(Sqrt)
TILEWRIGHT_UNARY(Rsqrt)
TILEWRIGHT_UNARY(Reciprocal)
TILEWRIGHT_UNARY(Relu)
TILEWRIGHT_UNARY(Not)

TILEWRIGHT_BINARY(Add)
TILEWRIGHT_BINARY(Sub)
TILEWRIGHT_BINARY(Mul)
TILEWRIGHT_BINARY(Div)
TILEWRIGHT_BINARY(Max)
TILEWRIGHT_BINARY(Min)
TILEWRIGHT_BINARY(And)
TILEWRIGHT_BINARY(Or)
TILEWRIGHT_BINARY(AddRelu)
TILEWRIGHT_BINARY(SubRelu)
TILEWRIGHT_BINARY(FusedMulAdd)
TILEWRIGHT_BINARY(FusedMulAddRelu)
TILEWRIGHT_BINARY_FROM(MulAddDst, U, class U = T)

TILEWRIGHT_WITH_SCALAR(Adds)
TILEWRIGHT_WITH_SCALAR(Muls)
TILEWRIGHT_WITH_SCALAR(Maxs)
TILEWRIGHT_WITH_SCALAR(Mins)
TILEWRIGHT_WITH_SCALAR(LeakyRelu)
TILEWRIGHT_WITH_SCALAR(ShiftLeft)
TILEWRIGHT_WITH_SCALAR(ShiftRight)
TILEWRIGHT_WITH_SCALAR_FROM(Axpy, U, class U = T)

TILEWRIGHT_ROUTINE(Sin)
TILEWRIGHT_ROUTINE(Cos)
TILEWRIGHT_ROUTINE(Tan)
TILEWRIGHT_ROUTINE(Asin)
TILEWRIGHT_ROUTINE(Acos)
TILEWRIGHT_ROUTINE(Atan)
TILEWRIGHT_ROUTINE(Sinh)
TILEWRIGHT_ROUTINE(Cosh)
TILEWRIGHT_ROUTINE(Tanh)
TILEWRIGHT_ROUTINE(Asinh)
TILEWRIGHT_ROUTINE(Acosh)
TILEWRIGHT_ROUTINE(Atanh)
TILEWRIGHT_ROUTINE(Log)
TILEWRIGHT_ROUTINE(Log2)
TILEWRIGHT_ROUTINE(Log10)
TILEWRIGHT_ROUTINE(Sigmoid)
TILEWRIGHT_ROUTINE(Silu)
TILEWRIGHT_ROUTINE(Erf)
TILEWRIGHT_ROUTINE(Erfc)
TILEWRIGHT_ROUTINE(Lgamma)
TILEWRIGHT_ROUTINE(Sign)
TILEWRIGHT_ROUTINE(Floor)
TILEWRIGHT_ROUTINE(Ceil)
TILEWRIGHT_ROUTINE(Trunc)
TILEWRIGHT_ROUTINE(Round)
TILEWRIGHT_ROUTINE(Frac)

TILEWRIGHT_BINARY_ROUTINE(Xor)
TILEWRIGHT_BINARY_ROUTINE(Fmod)
TILEWRIGHT_BINARY_ROUTINE(Power)
TILEWRIGHT_ROUTINE_OF(Power, tensor.place(), tw_sim::number(exponent), const LocalTensor<T>& tensor,
                      tw_sim::Like<T> exponent)
TILEWRIGHT_ROUTINE_OF(Power, tw_sim::number(base), tensor.place(), tw_sim::Like<T> base,
                      const LocalTensor<T>& tensor)

// NOLINTEND(bugprone-macro-parentheses)

template <class T>
void Duplicate(const LocalTensor<T>& dst, tw_sim::Like<T> scalar, int32_t count, TILEWRIGHT_HERE) {
  tw_sim::elementwise(here("Duplicate"), dst.place(), tw_sim::number(scalar), {}, tw_sim::first(count));
}

template <class T, bool kSetMask = true>
void Duplicate(const LocalTensor<T>& dst, tw_sim::Like<T> scalar, tw_sim::Mask mask, tw_sim::U8 repeats,
               tw_sim::U16 block_stride, tw_sim::U8 repeat_stride, TILEWRIGHT_HERE) {
  tw_sim::elementwise(here("Duplicate"), {dst.place(), block_stride, repeat_stride}, tw_sim::number(scalar), {},
                      mask.over(repeats, kSetMask));
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, tw_sim::Like<T> start, uint32_t count, TILEWRIGHT_HERE) {
  tw_sim::elementwise(here("CreateVecIndex"), dst.place(), tw_sim::number(start), {}, tw_sim::first(count));
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, tw_sim::Like<T> start, tw_sim::Mask mask, tw_sim::U8 repeats,
                    tw_sim::U16 block_stride, tw_sim::U8 repeat_stride, TILEWRIGHT_HERE) {
  tw_sim::elementwise(here("CreateVecIndex"), {dst.place(), block_stride, repeat_stride}, tw_sim::number(start), {},
                      mask.over(repeats));
}

template <class T>
void ArithProgression(const LocalTensor<T>& dst, tw_sim::Like<T> start, tw_sim::Like<T> step, int32_t count,
                      TILEWRIGHT_HERE) {
  tw_sim::elementwise(here("ArithProgression"), dst.place(), tw_sim::number(start), tw_sim::number(step),
                      tw_sim::first(count));
}

template <class T, bool kSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, tw_sim::Mask mask, tw_sim::U8 repeats,
          const CopyRepeatParams& p, TILEWRIGHT_HERE) {
  tw_sim::elementwise(here("Copy"), {dst.place(), p.dstStride, p.dstRepeatSize},
                      {src.place(), p.srcStride, p.srcRepeatSize}, {}, mask.over(repeats, kSetMask));
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
