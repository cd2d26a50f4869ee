// The activations, and the other functions that choose between their arguments. NaN stays NaN in all of them.
#pragma once

#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA::math {

template <class V>
TILEWRIGHT_INLINE V constant(double value) {
  return splat(static_cast<hn::TFromV<V>>(value));
}

template <class V>
TILEWRIGHT_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, max_or_second(b, a));
}

template <class V>
TILEWRIGHT_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, min_or_second(b, a));
}

/// For bounds that are not NaN.
template <class V>
TILEWRIGHT_INLINE V clamp(V x, V low, V high) {
  return min_or_second(high, max_or_second(low, x));
}

template <class V>
TILEWRIGHT_INLINE V relu(V x) {
  return max_or_second(constant<V>(0), x);
}

template <class V>
TILEWRIGHT_INLINE V leaky_relu(V x, V slope) {
  return hn::IfThenElse(x > constant<V>(0), x, x * slope);
}

template <class V, class F>
TILEWRIGHT_INLINE V each(V a, V b, F f) {
  using T = hn::TFromV<V>;
  T x[kLanes<T>], y[kLanes<T>];
  store(a, x), store(b, y);
  for (int i = 0; i < kLanes<T>; ++i) x[i] = static_cast<T>(f(x[i], y[i]));
  return load(x);
}
#define TILEWRIGHT_EACH(name, formula)                                              \
  template <class V>                                                                \
  TILEWRIGHT_INLINE V name(V a, V b = constant<V>(0)) {                             \
    return each(a, b, [](double x, [[maybe_unused]] double y) { return formula; }); \
  }
TILEWRIGHT_EACH(exp, __builtin_exp(x))
TILEWRIGHT_EACH(expm1, __builtin_expm1(x))
TILEWRIGHT_EACH(log, __builtin_log(x))
TILEWRIGHT_EACH(log1p, __builtin_log1p(x))
TILEWRIGHT_EACH(erf, __builtin_erf(x))
TILEWRIGHT_EACH(tanh, __builtin_tanh(x))
TILEWRIGHT_EACH(sin, __builtin_sin(x))
TILEWRIGHT_EACH(cos, __builtin_cos(x))
TILEWRIGHT_EACH(pow, __builtin_pow(x, y))
TILEWRIGHT_EACH(sigmoid, 1 / (1 + __builtin_exp(-x)))
TILEWRIGHT_EACH(silu, x* y < -745 ? 0 : x / (1 + __builtin_exp(-x * y)))
TILEWRIGHT_EACH(elu, x > 0 ? x : y * __builtin_expm1(x))
TILEWRIGHT_EACH(gelu, x < -40 ? 0 : x * 0.5 * __builtin_erfc(-x * 0.7071067811865476))
TILEWRIGHT_EACH(gelu_tanh, x < -40 ? 0 : x / (1 + __builtin_exp(-1.5957691216057308 * (x + 0.044715 * x * x * x))))
TILEWRIGHT_EACH(hardsigmoid, x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6)
TILEWRIGHT_EACH(hardswish, x < -3 ? 0 : x > 3 ? x : x * (x + 3) / 6)
TILEWRIGHT_EACH(softplus, x > 40 ? x : __builtin_log1p(__builtin_exp(x)))
TILEWRIGHT_EACH(mish, x < -760 ? 0 : x * __builtin_tanh(__builtin_log1p(__builtin_exp(x))))

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA::math
