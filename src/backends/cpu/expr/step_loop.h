// The loops that the primitives of an expression run in.
#pragma once

#include <type_traits>

#include "backends/cpu/expr/kernels.h"
#include "backends/cpu/simd/floats.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class Formula, class V, class... Vs>
constexpr std::size_t count_arguments() {
  if constexpr (std::is_invocable_v<Formula, V, Vs...>) {
    return 1 + sizeof...(Vs);
  } else {
    return count_arguments<Formula, V, V, Vs...>();
  }
}

template <class T, class Formula>
inline constexpr std::size_t kArity = count_arguments<Formula, Vec<T>>();

/// The formula of argument(0), argument(1) and so on.
template <class T, class Formula, class Argument>
TILEWRIGHT_INLINE Vec<T> evaluate(Argument argument) {
  return [&]<std::size_t... i>(std::index_sequence<i...>) TILEWRIGHT_INLINE_LAMBDA {
    return Formula()(argument(i)...);
  }(std::make_index_sequence<kArity<T, Formula>>());
}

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
    out[v] = evaluate<T, Formula>([&](std::size_t i) TILEWRIGHT_INLINE_LAMBDA { return in[i][v]; });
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

/// For a formula with many arguments, of which all but the first are usually the same in every row, as a norm's
/// factors are in channels-last. On a narrow row, finding each argument again would take longer than the
/// arithmetic.
template <class T, class Formula>
void shared_row_loop(const BlockIn* views, StepViews step, BlockShape shape, bool stream) {
  constexpr std::size_t kArguments = kArity<T, Formula>;
  constexpr int64_t kMostVectors = 8;
  const int64_t vectors = shape.columns / kLanes<T>;
  const BlockIn first = views[step.arguments[0]];
  const BlockIn result = views[step.result];
  bool suits = shape.columns % kLanes<T> == 0 && vectors <= kMostVectors && first.column_stride != 0;
  for (std::size_t i = 1; i < kArguments; ++i) suits &= views[step.arguments[i]].row_stride == 0;
  if (!suits) return step_loop < T, Formula, kSize<T> == 4 ? 4 : 1 > (views, step, shape, stream);

  std::array<std::array<Vec<T>, kArguments>, kMostVectors> shared;
  for (std::size_t i = 1; i < kArguments; ++i) {
    const BlockIn argument = views[step.arguments[i]];
    const auto* const data = reinterpret_cast<const T*>(argument.data);
    for (int64_t v = 0; v < vectors; ++v)
      shared[v][i] = argument.column_stride != 0 ? load(data + v * kLanes<T>) : splat_from<T>(data);
  }
  for (int64_t row = 0; row < shape.rows; ++row) {
    const auto* const in = reinterpret_cast<const T*>(first.data + row * first.row_stride);
    T* const out = reinterpret_cast<T*>(const_cast<std::byte*>(result.data) + row * result.row_stride);
    for (int64_t v = 0; v < vectors; ++v) {
      const Vec<T> x = load(in + v * kLanes<T>);
      store(evaluate<T, Formula>([&](std::size_t i) TILEWRIGHT_INLINE_LAMBDA { return i == 0 ? x : shared[v][i]; }),
            out + v * kLanes<T>, Whole{}, stream);
    }
  }
}

template <class T, class Formula>
StepLoop with_shared_rows(Formula /*formula*/) {
  return shared_row_loop<T, Formula>;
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
