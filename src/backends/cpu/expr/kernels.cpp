#include "backends/cpu/expr/kernels.h"

#include "backends/cpu/expr/step_loop.h"
#include "backends/cpu/simd/activations.h"
#include "backends/cpu/simd/trigonometry.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

using Op = Expr::Op;

template <class T, class Mask>
TILEWRIGHT_INLINE Vec<T> one_if(Mask mask) {
  return hn::IfThenElseZero(mask, splat<T>(1));
}

template <class T, class Mask>
TILEWRIGHT_INLINE Vec<T> one_unless(Mask mask) {
  return hn::IfThenZeroElse(mask, splat<T>(1));
}

template <class V>
TILEWRIGHT_INLINE auto is_zero(V x) {
  return x == hn::Zero(hn::DFromV<V>());
}

// A primitive's formula, in the vectors a, b and c.
#define TILEWRIGHT_OF_1(formula) [](Vec<T> a) TILEWRIGHT_INLINE_LAMBDA { return formula; }
#define TILEWRIGHT_OF_2(formula) [](Vec<T> a, Vec<T> b) TILEWRIGHT_INLINE_LAMBDA { return formula; }
#define TILEWRIGHT_OF_3(formula) [](Vec<T> a, Vec<T> b, Vec<T> c) TILEWRIGHT_INLINE_LAMBDA { return formula; }
// The same in the normalised value n, and any further vectors.
#define TILEWRIGHT_OF_NORMALISED(formula, ...)                                                               \
  [](Vec<T> a, Vec<T> b, Vec<T> c, Vec<T> d, Vec<T> e __VA_OPT__(, ) __VA_ARGS__) TILEWRIGHT_INLINE_LAMBDA { \
    const Vec<T> n = hn::MulAdd(hn::MulAdd(a, b, hn::Neg(c)), d, e);                                         \
    return formula;                                                                                          \
  }

template <class T>
StepLoop loop_of(Op op) {
  switch (op) {
    case Op::operand:
    case Op::constant:
    case Op::cast: break;
    case Op::neg: return light<T>(TILEWRIGHT_OF_1(hn::Neg(a)));
    case Op::abs: return light<T>(TILEWRIGHT_OF_1(hn::Abs(a)));
    case Op::sign: return light<T>(TILEWRIGHT_OF_1(one_if<T>(a > splat<T>(0)) - one_if<T>(a < splat<T>(0))));
    case Op::floor: return light<T>(TILEWRIGHT_OF_1(hn::Floor(a)));
    case Op::ceil: return light<T>(TILEWRIGHT_OF_1(hn::Ceil(a)));
    case Op::trunc: return light<T>(TILEWRIGHT_OF_1(hn::Trunc(a)));
    case Op::round: return light<T>(TILEWRIGHT_OF_1(hn::Round(a)));
    case Op::sqrt: return heavy<T>(TILEWRIGHT_OF_1(hn::Sqrt(a)));
    case Op::rsqrt: return heavy<T>(TILEWRIGHT_OF_1(splat<T>(1) / hn::Sqrt(a)));
    case Op::exp: return heavy<T>(TILEWRIGHT_OF_1(math::exp(a)));
    case Op::expm1: return heavy<T>(TILEWRIGHT_OF_1(math::expm1(a)));
    case Op::log: return heavy<T>(TILEWRIGHT_OF_1(math::log(a)));
    case Op::log1p: return heavy<T>(TILEWRIGHT_OF_1(math::log1p(a)));
    case Op::erf: return heavy<T>(TILEWRIGHT_OF_1(math::erf(a)));
    case Op::tanh: return heavy<T>(TILEWRIGHT_OF_1(math::tanh(a)));
    case Op::sigmoid: return heavy<T>(TILEWRIGHT_OF_1(math::sigmoid(a)));
    case Op::sin: return heavy<T>(TILEWRIGHT_OF_1(math::sin(a)));
    case Op::cos: return heavy<T>(TILEWRIGHT_OF_1(math::cos(a)));
    case Op::relu: return light<T>(TILEWRIGHT_OF_1(math::relu(a)));
    case Op::gelu: return heavy<T>(TILEWRIGHT_OF_1(math::gelu(a)));
    case Op::gelu_tanh: return heavy<T>(TILEWRIGHT_OF_1(math::gelu_tanh(a)));
    case Op::hardswish: return light<T>(TILEWRIGHT_OF_1(math::hardswish(a)));
    case Op::hardsigmoid: return light<T>(TILEWRIGHT_OF_1(math::hardsigmoid(a)));
    case Op::mish: return heavy<T>(TILEWRIGHT_OF_1(math::mish(a)));
    case Op::softplus: return heavy<T>(TILEWRIGHT_OF_1(math::softplus(a)));
    case Op::logical_not: return light<T>(TILEWRIGHT_OF_1(one_if<T>(is_zero(a))));
    case Op::add: return light<T>(TILEWRIGHT_OF_2(a + b));
    case Op::sub: return light<T>(TILEWRIGHT_OF_2(a - b));
    case Op::mul: return light<T>(TILEWRIGHT_OF_2(a * b));
    case Op::div: return heavy<T>(TILEWRIGHT_OF_2(a / b));
    case Op::minimum: return light<T>(TILEWRIGHT_OF_2(math::minimum(a, b)));
    case Op::maximum: return light<T>(TILEWRIGHT_OF_2(math::maximum(a, b)));
    case Op::pow: return heavy<T>(TILEWRIGHT_OF_2(math::pow(a, b)));
    case Op::lt: return light<T>(TILEWRIGHT_OF_2(one_if<T>(a < b)));
    case Op::le: return light<T>(TILEWRIGHT_OF_2(one_if<T>(a <= b)));
    case Op::gt: return light<T>(TILEWRIGHT_OF_2(one_if<T>(a > b)));
    case Op::ge: return light<T>(TILEWRIGHT_OF_2(one_if<T>(a >= b)));
    case Op::eq: return light<T>(TILEWRIGHT_OF_2(one_if<T>(a == b)));
    case Op::ne: return light<T>(TILEWRIGHT_OF_2(one_unless<T>(a == b)));
    case Op::logical_and: return light<T>(TILEWRIGHT_OF_2(one_unless<T>(hn::Or(is_zero(a), is_zero(b)))));
    case Op::logical_or: return light<T>(TILEWRIGHT_OF_2(one_unless<T>(hn::And(is_zero(a), is_zero(b)))));
    case Op::silu: return heavy<T>(TILEWRIGHT_OF_2(math::silu(a, b)));
    case Op::leaky_relu: return light<T>(TILEWRIGHT_OF_2(math::leaky_relu(a, b)));
    case Op::elu: return heavy<T>(TILEWRIGHT_OF_2(math::elu(a, b)));
    case Op::where: return light<T>(TILEWRIGHT_OF_3(hn::IfThenElse(is_zero(a), c, b)));
    case Op::clamp: return light<T>(TILEWRIGHT_OF_3(math::minimum(math::maximum(a, b), c)));
  }
  return nullptr;
}

template <class T>
StepLoop loop_of(Fused fused) {
  switch (fused) {
    case Fused::copy: return light<T>(TILEWRIGHT_OF_1(a));
    case Fused::mul_add: return light<T>(TILEWRIGHT_OF_3(hn::MulAdd(a, b, c)));
    case Fused::mul_sub: return light<T>(TILEWRIGHT_OF_3(hn::MulAdd(a, b, hn::Neg(c))));
    case Fused::neg_mul_add: return light<T>(TILEWRIGHT_OF_3(hn::NegMulAdd(a, b, c)));
    case Fused::add_add: return light<T>(TILEWRIGHT_OF_3(a + b + c));
    case Fused::mul_mul: return light<T>(TILEWRIGHT_OF_3(a * b * c));
    case Fused::add_mul: return light<T>(TILEWRIGHT_OF_3((a + b) * c));
    case Fused::sub_mul: return light<T>(TILEWRIGHT_OF_3((a - b) * c));
    case Fused::add_relu: return light<T>(TILEWRIGHT_OF_2(math::relu(a + b)));
    case Fused::mul_add_relu: return light<T>(TILEWRIGHT_OF_3(math::relu(hn::MulAdd(a, b, c))));
    case Fused::add_add_relu: return light<T>(TILEWRIGHT_OF_3(math::relu(a + b + c)));
    case Fused::silu: return heavy<T>(TILEWRIGHT_OF_1(math::silu(a)));
    case Fused::add_silu: return heavy<T>(TILEWRIGHT_OF_2(math::silu(a + b)));
    case Fused::add_gelu: return heavy<T>(TILEWRIGHT_OF_2(math::gelu(a + b)));
    case Fused::at_least: return light<T>(TILEWRIGHT_OF_2(max_or_second(b, a)));
    case Fused::at_most: return light<T>(TILEWRIGHT_OF_2(min_or_second(b, a)));
    case Fused::bounded: return light<T>(TILEWRIGHT_OF_3(math::clamp(a, b, c)));
    case Fused::normalise: return with_shared_rows<T>(TILEWRIGHT_OF_NORMALISED(n));
    case Fused::normalise_relu: return with_shared_rows<T>(TILEWRIGHT_OF_NORMALISED(math::relu(n)));
    case Fused::normalise_leaky_relu:
      return with_shared_rows<T>(TILEWRIGHT_OF_NORMALISED(math::leaky_relu(n, f), Vec<T> f));
    case Fused::normalise_silu: return with_shared_rows<T>(TILEWRIGHT_OF_NORMALISED(math::silu(n)));
  }
  return nullptr;
}

void transfer_lines(const Transfers& transfers, int64_t first, int64_t lines) {
  const int64_t begin = first * kLineBytes;
  const auto end_of = [&](int64_t bytes)
                          TILEWRIGHT_INLINE_LAMBDA { return HWY_MIN(bytes, begin + lines * kLineBytes); };
  for (std::size_t i = 0; i < transfers.fetch_count; ++i) {
    const auto [start, bytes] = transfers.fetches[i];
    for (int64_t at = begin; at < end_of(bytes); at += kLineBytes)
      __builtin_prefetch(reinterpret_cast<const void*>(start + at));
  }
  const std::byte* const from = transfers.from;
  std::byte* const to = transfers.to;
  for (int64_t at = begin, end = end_of(transfers.bytes); at < end; at += kVectorBytes)
    stream_bytes(load_bytes(from + at), to + at);
}

template <class Primitive>
StepLoop find_loop(Primitive primitive, DType dtype) {
  return dtype == DType::f64 ? loop_of<double>(primitive) : loop_of<float>(primitive);
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ExprKernels& ExprKernels::compiled() {
  static constexpr ExprKernels kTable{find_loop<Op>, find_loop<Fused>, transfer_lines, kVectorBytes};
  return kTable;
}
template const ExprKernels& ExprKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
