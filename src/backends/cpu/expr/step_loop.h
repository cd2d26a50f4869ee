// The one loop that every primitive of an expression runs in.
#pragma once

#include <type_traits>

#include "backends/cpu/expr/kernels.h"
#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class T, class Formula>
inline constexpr std::size_t kArity = std::is_invocable_v<Formula, Vec<T>>           ? 1
                                      : std::is_invocable_v<Formula, Vec<T>, Vec<T>> ? 2
                                                                                     : 3;

/// One row of a step's argument: adjacent elements, or one that is repeated.
template <class T>
struct ArgumentRow {
  const T* data;
  bool varies;
  Vec<T> repeated;

  template <std::size_t count>
  TILEWRIGHT_INLINE void read(int64_t column, std::array<Vec<T>, count>& vectors) const {
    if (varies) {
      unrolled<count>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { vectors[v] = load(data + column + v * kLanes<T>); });
    } else {
      unrolled<count>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { vectors[v] = repeated; });
    }
  }
};

/// The formula on `count` vectors from that column on.
template <std::size_t count, class Formula, class T, std::size_t arity>
TILEWRIGHT_INLINE std::array<Vec<T>, count> evaluate_at(const std::array<ArgumentRow<T>, arity>& rows,
                                                        int64_t column) {
  std::array<std::array<Vec<T>, count>, arity> in;
  unrolled<arity>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { rows[i].read(column, in[i]); });
  std::array<Vec<T>, count> out;
  unrolled<count>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
    if constexpr (arity == 1) out[v] = Formula()(in[0][v]);
    if constexpr (arity == 2) out[v] = Formula()(in[0][v], in[1][v]);
    if constexpr (arity == 3) out[v] = Formula()(in[0][v], in[1][v], in[2][v]);
  });
  return out;
}

template <class T, class Formula, std::size_t unroll>
void step_loop(const BlockIn* views, StepViews step, BlockShape shape, bool stream) {
  constexpr std::size_t kArguments = kArity<T, Formula>;
  constexpr int64_t kStride = unroll * kLanes<T>;
  const BlockIn result = views[step.result];
  std::array<BlockIn, kArguments> arguments;
  bool is_one_run = result.row_stride == shape.columns * kSize<T>;
  unrolled<kArguments>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    arguments[i] = views[step.arguments[i]];
    is_one_run &= arguments[i].row_stride == shape.columns * arguments[i].column_stride;
  });
  if (is_one_run) shape = {1, shape.rows * shape.columns};

  for (int64_t row = 0; row < shape.rows; ++row) {
    std::array<ArgumentRow<T>, kArguments> in;
    unrolled<kArguments>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      const auto* const data = reinterpret_cast<const T*>(arguments[i].data + row * arguments[i].row_stride);
      in[i] = {data, arguments[i].column_stride != 0, splat_from<T>(data)};
    });
    T* const out = reinterpret_cast<T*>(const_cast<std::byte*>(result.data) + row * result.row_stride);
    // A ragged row ends in a whole vector that overlaps the one before. It is computed first, since the result may
    // overwrite an argument.
    const bool is_ragged = shape.columns % kLanes<T> != 0;
    const int64_t last_column = shape.columns - kLanes<T>;
    const Vec<T> last = is_ragged ? evaluate_at<1, Formula>(in, last_column)[0] : splat<T>(0);
    int64_t column = 0;
    for (; column + kStride <= shape.columns; column += kStride) {
      const auto vectors = evaluate_at<unroll, Formula>(in, column);
      unrolled<unroll>([&](auto v) TILEWRIGHT_INLINE_LAMBDA {
        store(vectors[v], out + column + v * kLanes<T>, Whole{}, stream);
      });
    }
    if constexpr (unroll > 1) {
      for (; column <= last_column; column += kLanes<T>)
        store(evaluate_at<1, Formula>(in, column)[0], out + column, Whole{}, stream);
    }
    if (is_ragged) store(last, out + last_column);
  }
}

/// For a formula of a few instructions, whose loop must be unrolled to keep up with the cache. In float64 it is
/// unrolled less, which saves compile time.
template <class T, class Formula>
StepLoop light(Formula /*formula*/) {
  return step_loop < T, Formula, kSize<T> == 4 ? 4 : 2 > ;
}

template <class T, class Formula>
StepLoop heavy(Formula /*formula*/) {
  return step_loop<T, Formula, 1>;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
