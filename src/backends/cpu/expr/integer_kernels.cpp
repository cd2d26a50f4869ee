#include "backends/cpu/expr/integer_kernels.h"

#include "backends/cpu/expr/step_loop.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

using Op = Expr::Op;

/// The step loop moves integers as the bits of such floats.
template <class I>
using Carrier = hwy::MakeFloat<I>;

template <class I, class Formula>
struct OnIntegers {
  template <class... V>
    requires std::is_invocable_v<Formula, decltype(bits_as<I>(V()))...>
  TILEWRIGHT_INLINE Vec<Carrier<I>> operator()(V... arguments) const {
    return bits_as<Carrier<I>>(Formula()(bits_as<I>(arguments)...));
  }
};

/// Integers are seldom the bulk of the work, so their loops are unrolled little, which saves compile time.
template <class I, class Formula>
StepLoop on_integers(Formula /*formula*/) {
  return step_loop<Carrier<I>, OnIntegers<I, Formula>, 2>;
}

template <class I, class Mask>
TILEWRIGHT_INLINE Vec<Carrier<I>> truth(Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(Tag<Carrier<I>>(), mask), splat<Carrier<I>>(1));
}

/// By squaring. A negative exponent gives the exact power, truncated, as in PyTorch.
template <class I>
TILEWRIGHT_INLINE Vec<I> power(Vec<I> base, Vec<I> exponent) {
  const Vec<I> zero = splat<I>(0);
  const Vec<I> one = splat<I>(1);
  const auto is_negative = exponent < zero;
  const auto is_unit = hn::Or(base == one, base == zero - one);
  Vec<I> result = hn::IfThenZeroElse(hn::AndNot(is_unit, is_negative), one);
  exponent = hn::IfThenElse(is_negative, exponent & one, exponent);
  for (; !hn::AllTrue(Tag<I>(), exponent == zero); exponent = hn::ShiftRight<1>(exponent)) {
    result = hn::IfThenElse((exponent & one) == one, result * base, result);
    base = base * base;
  }
  return result;
}

// A primitive's loop, from its formula in the vectors a, b and c.
#define TILEWRIGHT_OF_1(formula) on_integers<I>([](Vec<I> a) TILEWRIGHT_INLINE_LAMBDA { return formula; })
#define TILEWRIGHT_OF_2(formula) on_integers<I>([](Vec<I> a, Vec<I> b) TILEWRIGHT_INLINE_LAMBDA { return formula; })
#define TILEWRIGHT_OF_3(formula) \
  on_integers<I>([](Vec<I> a, Vec<I> b, Vec<I> c) TILEWRIGHT_INLINE_LAMBDA { return formula; })

/// Those whose bits do not depend on whether the integers are signed.
template <class I>
StepLoop modular_loop_of(Op op) {
  switch (op) {
    case Op::neg: return TILEWRIGHT_OF_1(splat<I>(0) - a);
    case Op::add: return TILEWRIGHT_OF_2(a + b);
    case Op::sub: return TILEWRIGHT_OF_2(a - b);
    case Op::mul: return TILEWRIGHT_OF_2(a * b);
    case Op::eq: return TILEWRIGHT_OF_2(truth<I>(a == b));
    case Op::ne: return TILEWRIGHT_OF_2(truth<I>(hn::Not(a == b)));
    // Without its sign, only a float that is zero has no bits set.
    case Op::where: return TILEWRIGHT_OF_3(hn::IfThenElse(hn::ShiftLeft<1>(a) == splat<I>(0), c, b));
    default: return TILEWRIGHT_OF_1(a);  // An integer is rounded already.
  }
}

template <class I>
StepLoop loop_of(Op op) {
  switch (op) {
    case Op::abs: return TILEWRIGHT_OF_1(hn::IfThenElse(a < splat<I>(0), splat<I>(0) - a, a));
    case Op::sign: return TILEWRIGHT_OF_1(hn::IfThenElse(a < splat<I>(0), splat<I>(-1), hn::Min(a, splat<I>(1))));
    case Op::relu: return TILEWRIGHT_OF_1(hn::Max(a, splat<I>(0)));
    case Op::minimum: return TILEWRIGHT_OF_2(hn::Min(a, b));
    case Op::maximum: return TILEWRIGHT_OF_2(hn::Max(a, b));
    case Op::pow: return TILEWRIGHT_OF_2(power<I>(a, b));
    case Op::lt: return TILEWRIGHT_OF_2(truth<I>(a < b));
    case Op::le: return TILEWRIGHT_OF_2(truth<I>(hn::Not(b < a)));
    case Op::gt: return TILEWRIGHT_OF_2(truth<I>(b < a));
    case Op::ge: return TILEWRIGHT_OF_2(truth<I>(hn::Not(a < b)));
    case Op::clamp: return TILEWRIGHT_OF_3(hn::Min(hn::Max(a, b), c));
    default: return modular_loop_of<std::make_signed_t<I>>(op);
  }
}

template <class I>
StepLoop loop_to_float() {
  return TILEWRIGHT_OF_1(hn::ConvertTo(Tag<Carrier<I>>(), a));
}

StepLoop find_loop(Op op, DType dtype) {
  if (dtype == DType::i32) return loop_of<std::int32_t>(op);
  return dtype == DType::i64 ? loop_of<std::int64_t>(op) : loop_of<std::uint64_t>(op);
}

StepLoop find_loop_to_float(DType dtype) {
  if (dtype == DType::i32) return loop_to_float<std::int32_t>();
  return dtype == DType::i64 ? loop_to_float<std::int64_t>() : loop_to_float<std::uint64_t>();
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const IntegerExprKernels& IntegerExprKernels::compiled() {
  static constexpr IntegerExprKernels kTable{find_loop, find_loop_to_float};
  return kTable;
}
template const IntegerExprKernels& IntegerExprKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
